"""Each of Lightning's own callbacks, added through the config, does its job or is refused."""

import inspect
import logging

import pytest
import torch
from lightning import Callback
from lightning.pytorch import callbacks as lightning
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from capsnet import load
from capsnet.analysis.evaluation import score
from capsnet.errors import InputError
from capsnet.runs.checkpoint import Checkpoint
from tests.commands import TINY
from tests.experiment import Experiment

SHORT = [*TINY, "data.batch_size=16", "trainer.max_epochs=2", "trainer.limit_train_batches=4"]
SHORT += ["trainer.limit_val_batches=4", "trainer.log_every_n_steps=1"]
REFUSED = {
    "BackboneFinetuning": "",
    "BaseFinetuning": "",
    "BasePredictionWriter": "",
    "BatchSizeFinder": "",
    "LearningRateFinder": "",
    "ModelPruning": "pruning_fn: l1_unstructured",
    "ProgressBar": "",
    "StochasticWeightAveraging": "swa_lrs: 0.01",
}


def added(name, settings=""):
    target = f"_target_: lightning.pytorch.callbacks.{name}"
    return f"+callbacks.mine={{{', '.join(filter(None, [target, settings]))}}}"


@pytest.fixture
def fit(config):
    def fit(name, settings="", *overrides):
        experiment = Experiment.build(config(*SHORT, added(name, settings), *overrides))
        experiment.fit()
        batches = list(experiment.data.val_dataloader())[:4]
        kept = score(load(experiment.folder.best), batches, list("0123456789")).metrics()
        assert kept["accuracy"] == experiment.test_best(False)["val/accuracy"]
        return experiment

    return fit


def tags(experiment):
    return EventAccumulator(str(experiment.folder.tensorboard)).Reload().Tags()["scalars"]


def test_no_callback_of_lightning_is_left_out():
    source = inspect.getsource(inspect.getmodule(added))
    theirs = {name for name in lightning.__all__ if issubclass(getattr(lightning, name), Callback)}
    bases = {"Callback", "Checkpoint"}
    assert {name for name in theirs - bases if f'"{name}"' not in source} == set()


@pytest.mark.parametrize(("name", "settings"), REFUSED.items(), ids=REFUSED)
def test_one_that_cannot_work_is_refused_before_anything_is_written(
    config, tmp_path, name, settings
):
    with pytest.raises(InputError, match=name):
        Experiment.build(config(*SHORT, added(name, settings)))
    assert not list(tmp_path.glob("run/*"))


@pytest.mark.parametrize("name", ["WeightAveraging", "EMAWeightAveraging"])
def test_the_best_checkpoint_holds_the_average_that_validation_scored(fit, name):
    experiment = fit(name, "", "optimizer.lr=0.05", "trainer.max_epochs=1")
    last = Checkpoint.read(experiment.folder.last).contents
    best = Checkpoint.read(experiment.folder.best).contents["state_dict"]
    key = "model.classes.weight"
    assert torch.equal(best[key], last["state_dict"][key])
    assert not torch.allclose(best[key], last["current_model_state"][key])


def test_early_stopping(fit):
    stopping = "monitor: val/loss, min_delta: 9, patience: 1"
    assert fit("EarlyStopping", stopping, "trainer.max_epochs=9").trainer.global_step == 8


def test_a_timer(fit):
    assert fit("Timer", "duration: {microseconds: 1}").trainer.global_step == 1


def test_gradient_accumulation(fit):
    experiment = fit("GradientAccumulationScheduler", "scheduling: {1: 2}")
    assert experiment.trainer.global_step == 4 + 2
    # One cycle over those six steps falls from its peak at step 1.2 to zero at step 6.
    assert experiment.history.curves["train/learning_rate"][-1][1] == pytest.approx(5e-3 / 4.8)


def test_a_second_model_checkpoint(fit, tmp_path):
    fit("ModelCheckpoint", f"dirpath: '{tmp_path}/all', save_top_k: -1")
    saved = [Checkpoint.read(path) for path in sorted((tmp_path / "all").iterdir())]
    assert [each.contents["global_step"] for each in saved] == [4, 8]


@pytest.mark.filterwarnings("ignore:`?.fit.ckpt_path=")  # Lightning looks for an earlier one
def test_a_checkpoint_on_an_exception(fit, tmp_path):
    hook = "on_validation_end: {_target_: builtins.abs, _partial_: true}"
    failing = f"{{_target_: lightning.pytorch.callbacks.LambdaCallback, {hook}}}"
    with pytest.raises(TypeError, match="abs"):
        fit("OnExceptionCheckpoint", f"dirpath: '{tmp_path}'", f"+callbacks.fail={failing}")
    assert Checkpoint.read(tmp_path / "on_exception.ckpt").contents["global_step"] == 4


def test_a_lambda_callback(fit, capsys):
    fit("LambdaCallback", "on_train_epoch_end: {_target_: builtins.print, _partial_: true}")
    assert capsys.readouterr().out.count("CapsuleModule(") == 2


@pytest.mark.filterwarnings("ignore:.*flops_per_batch")
@pytest.mark.parametrize(
    ("name", "settings", "tag"),
    [
        ("LearningRateMonitor", "", "lr-Adam"),
        ("DeviceStatsMonitor", "", "cpu_percent"),
        ("ThroughputMonitor", "batch_size_fn: {_target_: builtins.len, _partial_: true}", "/time"),
    ],
)
def test_a_monitor_logs(fit, name, settings, tag):
    assert any(tag in each for each in tags(fit(name, settings)))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("ModelSummary", "Trainable params"),
        ("RichModelSummary", "Trainable params"),
        ("TQDMProgressBar", "4/4"),
        ("RichProgressBar", "4/4"),
    ],
)
def test_a_display_shows(fit, capsys, caplog, name, text):
    if name.startswith("Rich"):
        pytest.importorskip("rich")
    caplog.handler.setLevel(logging.INFO)
    logging.getLogger("lightning.pytorch").addHandler(caplog.handler)
    try:
        fit(name)
    finally:
        logging.getLogger("lightning.pytorch").removeHandler(caplog.handler)
    assert text in "".join(capsys.readouterr()) + caplog.text


def test_spike_detection_stops_at_a_spike(fit):
    with pytest.raises(RuntimeError, match="spike"):
        fit("SpikeDetection", "window: 1, warmup: 1, mode: max, rtol: null")


def test_overfitting_repeats_the_same_batches(config):
    seen = []
    note = lightning.LambdaCallback(on_train_batch_start=lambda *args: seen.append(args[2].images))
    experiment = Experiment.build(config(*SHORT, "trainer.overfit_batches=2"))
    experiment.trainer.callbacks.append(note)
    experiment.fit()
    assert torch.equal(torch.cat(seen[:2]), torch.cat(seen[2:]))
    assert not torch.equal(*seen[:2])
