"""`CapsuleModule` under a bare Trainer, with the habits of any Lightning user."""

import pytest
import torch
from lightning import Trainer, seed_everything
from lightning.pytorch import callbacks
from lightning.pytorch.tuner import Tuner
from torch.optim.lr_scheduler import StepLR
from torch.testing import assert_close
from torch.utils.data import DataLoader, TensorDataset

from capsnet import load
from capsnet.errors import InputError
from capsnet.losses import CapsuleLoss, margin_loss
from capsnet.training import CapsuleModule, schedules
from tests.analysis.examples import NoCapsules, small_capsnet

pytestmark = pytest.mark.filterwarnings("ignore:.*does not have many workers", "ignore:GPU avail")

IMAGES = torch.rand(10, 1, 20, 22, generator=torch.Generator().manual_seed(0))
LABELS = torch.arange(10) % 3


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PL_GLOBAL_SEED", "0")  # so that seed_everything's is undone


def loader(labels=LABELS):
    return DataLoader(TensorDataset(IMAGES, labels), batch_size=4)


def module(kind=CapsuleModule, **options):
    return kind(small_capsnet().train(), **options)


def trainer(*extras, **options):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    options = {"max_epochs": 1, "accelerator": "cpu", "log_every_n_steps": 1} | quiet | options
    return Trainer(callbacks=list(extras), **options)


def learning_rates(fitted):
    return [value for _, value in fitted.lightning_module.history.curves["train/learning_rate"]]


class Stepped(CapsuleModule):
    def configure_optimizers(self):
        optimizer = torch.optim.SGD(self.parameters(), lr=0.1)
        return [optimizer], [StepLR(optimizer, step_size=1, gamma=0.5)]


@pytest.mark.parametrize(("verb", "stage"), [("validate", "val"), ("test", "test")])
def test_scoring_needs_no_fit_and_weighs_a_short_last_batch_right(verb, stage):
    scored = module()
    (results,) = getattr(trainer(), verb)(scored, loader(), verbose=False)
    output = scored.eval()(IMAGES)
    answers = output.scores.argmax(dim=1)
    margin = margin_loss(output.scores, torch.eye(3)[LABELS])
    error = (scored.model.decode(output.capsules, answers[:, None])[:, 0] - IMAGES).square().sum()
    assert results[f"{stage}/accuracy"] == pytest.approx((answers == LABELS).float().mean())
    assert results[f"{stage}/loss"] == pytest.approx((margin + 0.0005 * error / 10).item())


@pytest.mark.parametrize("data", [loader(), DataLoader(IMAGES, batch_size=4)], ids=["pairs", "x"])
def test_predicting_gives_the_models_outputs(data):
    outputs = trainer().predict(predicting := module(), data)
    assert_close(torch.cat([each.scores for each in outputs]), predicting(IMAGES).scores)


def test_a_fit_is_saved_loaded_and_continued():
    start, fitted = module(), trainer()
    before = start.model.classes.weight.clone()
    fitted.fit(start, loader(), loader())
    assert not torch.equal(start.model.classes.weight, before)
    path = fitted.checkpoint_callback.best_model_path
    loaded = CapsuleModule.load_from_checkpoint(path, map_location="cpu", model=small_capsnet())
    assert_close(loaded.state_dict(), start.state_dict(), rtol=0, atol=0)
    assert_close(load(path).state_dict(), start.model.state_dict(), rtol=0, atol=0)
    (longer := trainer(max_epochs=2)).fit(module(), loader(), loader(), ckpt_path=path)
    assert len(learning_rates(longer)) == longer.global_step == 6


@pytest.mark.parametrize("schedule", [None, schedules.one_cycle])
def test_a_users_scheduler_sets_the_learning_rate_that_is_logged(schedule):
    used = []
    note = lambda _, __, optimizer: used.append(optimizer.param_groups[0]["lr"])  # noqa: E731
    fitted = trainer(callbacks.LambdaCallback(on_before_optimizer_step=note), max_epochs=3)
    fitted.fit(module(Stepped, schedule=schedule), loader(), loader())
    assert used == learning_rates(fitted) == [0.1] * 3 + [0.05] * 3 + [0.025] * 3


def test_seed_everything_decides_the_dropout_masks():
    def masks(seed):
        seen, dropping = [], module()
        dropping.model.stem.register_forward_hook(
            lambda *_: seen.append(torch.dropout(torch.ones(64), 0.5, True))
        )
        seed_everything(seed)
        trainer(enable_checkpointing=False).fit(dropping, loader(), loader())
        return torch.stack(seen)

    assert torch.equal(masks(1), masks(1))
    assert not torch.equal(masks(1), masks(2))


def test_finetuning_freezes_and_thaws():
    class Thaw(callbacks.BaseFinetuning):
        def freeze_before_training(self, module):
            self.freeze(module.model.stem)

        def finetune_function(self, module, epoch, optimizer):
            stems.append(module.model.stem.conv.weight.clone())
            if epoch == 1:
                self.unfreeze_and_add_param_group(module.model.stem, optimizer)

    stems = []
    trainer(Thaw(), max_epochs=3).fit(module(schedule=schedules.constant), loader(), loader())
    assert torch.equal(stems[0], stems[1])
    assert not torch.equal(stems[1], stems[2])


def test_the_learning_rate_that_the_tuner_finds_is_used():
    fitted, tuned = trainer(max_epochs=7), module(lr=1e-3)
    found = Tuner(fitted).lr_find(tuned, loader(), loader(), num_training=20, max_lr=0.1)
    fitted.fit(tuned, loader(), loader())
    assert learning_rates(fitted)[-1] == found.suggestion() != 1e-3


@pytest.mark.filterwarnings("ignore:SWA is currently only supported every epoch")
def test_stochastic_weight_averaging_leaves_the_mean_in_the_model():
    weights, averaged = [], module(schedule=schedules.one_cycle)
    note = lambda _, module: weights.append(module.model.classes.weight.clone())  # noqa: E731
    swa = callbacks.StochasticWeightAveraging(0.01, swa_epoch_start=2)
    fitted = trainer(swa, callbacks.LambdaCallback(on_train_epoch_start=note), max_epochs=4)
    fitted.fit(averaged, loader(), loader())
    assert_close(averaged.model.classes.weight, torch.stack(weights[1:]).mean(dim=0))


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (torch.eye(3).long()[LABELS], "one-hot or multi-hot"),
        (1 - torch.eye(3)[LABELS], "one-hot or multi-hot"),
        (LABELS.float(), "whole numbers"),
        (LABELS + 1, "from 1 to 3, but there are 3 classes"),
        (LABELS - 1, "from -1 to 1"),
        (LABELS.view(10, 1, 1), r"Expected labels \[B,K\]"),
    ],
)
def test_labels_of_the_wrong_form_are_refused(labels, message):
    with pytest.raises(InputError, match=message):
        trainer().test(module(), loader(labels))


def test_a_batch_or_an_output_of_the_wrong_form_is_refused():
    with pytest.raises(InputError, match="not a dict"):
        module().step({"x": IMAGES, "y": LABELS}, "train")
    with pytest.raises(InputError, match=r"must return .*Output"):
        CapsuleModule(torch.nn.Flatten()).step((IMAGES, LABELS), "train")
    with pytest.raises(InputError, match="lacks `terms`"):
        module(loss=torch.nn.CrossEntropyLoss())


def test_a_model_with_no_decoder_gets_the_margin_loss_alone():
    plain = CapsuleModule(NoCapsules((1, 20, 22), 3))
    expected = margin_loss(plain(IMAGES).scores, torch.eye(3)[LABELS])
    assert_close(plain.step((IMAGES, LABELS.int()), "train"), expected)


@pytest.mark.parametrize(("verb", "stage"), [("validate", "val"), ("test", "test")])
def test_each_loader_is_scored_apart(verb, stage):
    scored = module()
    answers = scored(IMAGES).scores.argmax(dim=1)
    loaders = [loader(answers), loader((answers + 1) % 3)]
    results, _ = getattr(trainer(), verb)(scored, loaders, verbose=False)
    assert [results[f"{stage}/accuracy/dataloader_idx_{n}"] for n in (0, 1)] == [1, 0]


def test_what_a_user_logs_wins_and_joins_the_results():
    class Logging(CapsuleModule):
        def step(self, batch, stage):
            self.log_dict({f"{stage}/loss": 100.0, f"{stage}/mine": 7.0})
            return super().step(batch, stage)

    (fitted := trainer(max_epochs=2)).fit(logging := module(Logging), loader(), loader())
    assert fitted.callback_metrics["train/loss"] == fitted.callback_metrics["val/loss"] == 100
    fitted.test(logging, loader(), verbose=False)
    results = logging.history.latest(fitted)
    for stage in "train", "val", "test":
        assert (results[f"{stage}/loss"], results[f"{stage}/mine"]) == (100, 7)
        assert f"{stage}/accuracy" in results


def test_the_module_returns_its_scheduler_and_needs_no_callback():
    (fitted := trainer(enable_checkpointing=False)).fit(
        module(schedule=lambda step, total: (total - step) / total, lr=0.3), loader(), loader()
    )
    assert (fitted.callbacks, len(fitted.lr_scheduler_configs)) == ([], 1)
    assert learning_rates(fitted) == pytest.approx([0.3, 0.2, 0.1])
    assert {"train/loss", "val/accuracy"} < fitted.callback_metrics.keys()


def test_a_callback_that_sets_the_learning_rate_keeps_it():
    def lower(trainer, _):
        trainer.optimizers[0].param_groups[0]["lr"] = 0.125

    fitted = trainer(callbacks.LambdaCallback(on_train_epoch_start=lower))
    with pytest.warns(UserWarning, match="schedule= is off"):
        fitted.fit(module(schedule=schedules.one_cycle), loader(), loader())
    assert learning_rates(fitted) == [0.125] * 3


def test_images_that_a_decoder_cannot_draw_are_named():
    with pytest.warns(UserWarning, match=r"not in 0\.\.1"):
        module().step(((IMAGES - 0.13) / 0.31, LABELS), "train")
    module(loss=CapsuleLoss(reconstruction_weight=0)).step((IMAGES - 0.5, LABELS), "train")
    with pytest.raises(InputError, match="Divide by 255"):
        module().step((IMAGES.byte(), LABELS), "train")


def test_an_optimizer_or_a_scheduler_in_place_of_a_function_is_refused():
    with pytest.raises(InputError, match="not be a SGD"):
        module(optimizer=torch.optim.SGD(small_capsnet().parameters()))
    with pytest.raises(InputError, match="from configure_optimizers"):
        module(schedule=StepLR)


def test_a_loss_may_report_a_number_but_must_name_its_terms():
    plain = module()
    hook = plain.loss.register_forward_hook(lambda _, __, terms: terms | {"margin_now": 0.25})
    plain.step((IMAGES, LABELS), "train")
    assert plain.totals["train"].take()["margin_now"] == 0.25
    hook.remove()
    plain.loss.register_forward_hook(lambda _, __, terms: terms["loss"])
    with pytest.raises(InputError, match="terms by name"):
        plain.step((IMAGES, LABELS), "train")


def test_one_hot_labels_for_fewer_classes_than_the_models_are_refused():
    with pytest.raises(InputError, match="look one-hot"):
        CapsuleModule(small_capsnet(classes=10)).step((IMAGES, torch.eye(3).long()[LABELS]), "val")
