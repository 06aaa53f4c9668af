"""Macro-F1, balanced accuracy and AUROC are scikit-learn's, in training and in evaluation."""

import os
import warnings

import pytest
import torch
from lightning import Callback, Trainer
from sklearn import metrics as sklearn
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from capsnet.analysis.evaluation import score
from capsnet.data import Batch
from capsnet.errors import DivergedError
from capsnet.models import Output
from capsnet.runs.checkpoint import Checkpoint
from capsnet.runs.folder import RunFolder
from capsnet.tasks.metric_names import CLASS_MEANS
from capsnet.tasks.metrics import ClassTotals
from capsnet.training import CapsuleModule
from tests.commands import TINY, run, train_on_two_nodes
from tests.experiment import Experiment
from tests.like_nccl import IMPORTABLE

RANDOM = torch.Generator().manual_seed(0)
LABELS = torch.multinomial(torch.tensor([8.0, 4, 2, 1]), 90, replacement=True, generator=RANDOM)
SCORES = (torch.rand(90, 4, generator=RANDOM) + 0.3 * torch.eye(4)[LABELS]) / 1.3
CASES = {
    "lengths": (SCORES, LABELS),
    "over 1": (SCORES * 1.1, LABELS),
    "logits": (SCORES * 400 - 200, LABELS),
    "tiny": (SCORES * 1e-12 - 1e-13, LABELS),
    "ties": (SCORES.mul(3).round() / 3, LABELS),
    "all tied": (torch.full((90, 4), 0.5), LABELS),
    "bf16": (SCORES.bfloat16(), LABELS),
    "two classes": (SCORES[:, :2], LABELS % 2),
    "absent but answered": (SCORES, LABELS % 3),
    "absent": (SCORES * torch.tensor([1, 1, 1, 0]), LABELS % 3),
    "one class": (SCORES, LABELS * 0),
    "one image": (SCORES[:1], LABELS[:1]),
}
SHORT = [*TINY, "trainer.limit_train_batches=1", "trainer.limit_val_batches=1"]


class Echo(nn.Module):
    """Takes its input for its scores."""

    def __init__(self):
        super().__init__()
        self.unused = nn.Parameter(torch.zeros(1))

    def forward(self, scores):
        return Output(scores.flatten(1), scores)


def expected(scores, labels):
    scores, present = scores.float().numpy(), labels.unique().tolist()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of absent classes
        means = {
            "macro_f1": sklearn.f1_score(labels, scores.argmax(1), average="macro"),
            "balanced_accuracy": sklearn.balanced_accuracy_score(labels, scores.argmax(1)),
        }
    if len(present) > 1:
        areas = [sklearn.roc_auc_score(labels == j, scores[:, j]) for j in present]
        means["auroc"] = sum(areas) / len(areas)
    return pytest.approx(means, abs=1e-6)


def means(results, form="{}"):
    return {name: results[key] for name in CLASS_MEANS if (key := form.format(name)) in results}


@pytest.mark.parametrize(("scores", "labels"), CASES.values(), ids=CASES)
def test_the_means_are_scikit_learns(scores, labels):
    totals, names = ClassTotals([]), "abcd"[: scores.shape[1]]
    batches = list(map(Batch.of, scores.split(32), labels.split(32)))
    for batch in batches:
        totals.update(batch.images, batch.labels, {})
    evaluation = score(Echo(), batches, names)
    assert means(totals.take()) == expected(scores, labels)
    assert means(evaluation.metrics()) == expected(scores, labels)
    assert totals.by_class.table(names) == evaluation.tables["classes"]
    assert totals.take() == {}
    assert totals.by_class.table(names) == evaluation.tables["classes"]  # a hook may take twice


def test_an_update_reads_no_value_and_so_waits_for_no_device():
    ClassTotals([]).to("meta").update(SCORES.to("meta"), LABELS[:, None].to("meta"), {})


@pytest.mark.filterwarnings("ignore:.*does not have many workers", "ignore:GPU avail")
def test_each_loader_has_its_own():
    cases = [CASES["lengths"], CASES["one class"]]
    loaders = [DataLoader(TensorDataset(x[:, None, None], y), batch_size=32) for x, y in cases]
    trainer = Trainer(accelerator="cpu", logger=False, enable_progress_bar=False)
    trainer.test(CapsuleModule(Echo()), loaders, verbose=False)
    logged = {name: float(value) for name, value in trainer.callback_metrics.items()}
    for index, case in enumerate(cases):
        assert means(logged, f"test/{{}}/dataloader_idx_{index}") == expected(*case)


class UnevenShares(Callback):
    def on_fit_start(self, trainer, module):
        totals, pairs = ClassTotals([]), torch.stack([LABELS, (LABELS + 1) % 4], dim=1)
        for labels in LABELS[:, None], pairs:
            whole = score(Echo(), [Batch(SCORES, labels, None)], "abcd").tables["classes"]
            for cut in 0, 1, 45, 90:
                share = slice(cut, None) if trainer.global_rank else slice(cut)
                for scores, some in zip(
                    SCORES[share].split(32), labels[share].split(32), strict=True
                ):
                    totals.update(scores, some, {})
                assert (totals.take()["count"], totals.by_class.table("abcd")) == (90, whole)
        assert totals.take() == {}


def test_two_ranks_agree_with_one_whatever_their_shares(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", IMPORTABLE["PYTHONPATH"], prepend=os.pathsep)
    (tmp_path / "1").mkdir()
    shares = "+callbacks.shares._target_=tests.tasks.test_class_metrics.UnevenShares"
    options = [*SHORT, shares, "callbacks.best.monitor=val/auroc", "hydra.run.dir=run"]
    train_on_two_nodes(*options, folders=[tmp_path, tmp_path / "1"])
    assert RunFolder(tmp_path / "run").classes.exists()


@pytest.mark.parametrize("name", CLASS_MEANS)
def test_each_picks_the_best_checkpoint_and_stops_early(config, caplog, name):
    watching = [f"callbacks.{each}.monitor=val/{name}" for each in ("best", "early_stopping")]
    options = *SHORT, "data.batch_size=100", "trainer.max_epochs=2", "callbacks=early_stopping"
    experiment = Experiment.build(config(*options, *watching))
    experiment.fit()
    best = max(value for _, value in experiment.history.curves[f"val/{name}"])
    assert Checkpoint.read(experiment.folder.best).contents["results"][f"val/{name}"] == best
    assert experiment.trainer.early_stopping_callback.best_score == pytest.approx(best)
    assert "mode" not in caplog.text


class Spoil(Callback):
    def on_validation_start(self, trainer, module):
        module.model.classes.weight.data.fill_(torch.nan)


def test_nan_scores_end_the_run_as_diverged(config):
    stopping = "callbacks=early_stopping", "callbacks.early_stopping.monitor=val/auroc"
    spoil = f"+callbacks.spoil._target_={__name__}.Spoil"
    with pytest.raises(DivergedError, match="validation loss became NaN"):
        Experiment.build(config(*SHORT, *stopping, spoil)).fit()


def test_a_search_compares_the_monitor(tmp_path):
    search = "hparams_search=optuna", "hydra.sweeper.n_trials=1", "hydra.sweep.dir=sweep"
    printed = run("train", *TINY, *search, "callbacks.best.monitor=val/auroc", cwd=tmp_path).stdout
    auroc = RunFolder(tmp_path / "sweep/0").read_metrics()["val/auroc"]
    assert f"Best validation AUROC: {auroc:.2%}" in printed
