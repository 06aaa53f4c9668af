"""best.ckpt is the best, whichever metric is watched."""

import pytest
from lightning import Callback

from capsnet.errors import InputError
from capsnet.losses import CapsuleLoss
from capsnet.runs.checkpoint import Checkpoint
from capsnet.training import CapsuleModule
from capsnet.training.callbacks.monitors import mode_for
from tests.commands import TINY
from tests.experiment import Experiment

SHORT = [*TINY, "data.batch_size=8", "trainer.limit_train_batches=1", "trainer.limit_val_batches=1"]
SCRIPTED = f"+callbacks.script._target_={__name__}.Script"


class Script(Callback):
    """Logs these in place of what was measured, one for each epoch."""

    def on_validation_batch_end(self, trainer, module, *_):
        epoch = trainer.current_epoch
        module.log("val/accuracy", [0.5, 0.75, 0.75, 0.75, 0.25][epoch], batch_size=1)
        module.log("val/loss", [0.2, 0.4, 0.3, 0.5, 0.1][epoch], batch_size=1)


@pytest.mark.parametrize(
    ("settings", "epoch", "warned"),
    [
        ("monitor=val/accuracy", 2, False),  # of the three that tie, the one with the lowest loss
        ("monitor=val/loss", 4, False),
        ("monitor=step", 4, False),
        ("monitor=val/loss mode=max", 3, True),
    ],
)
def test_which_epoch_is_kept(config, caplog, settings, epoch, warned):
    best = [f"callbacks.best.{each}" for each in settings.split()]
    experiment = Experiment.build(config(*SHORT, SCRIPTED, "trainer.max_epochs=5", *best))
    experiment.fit()
    assert Checkpoint.read(experiment.folder.best).contents["epoch"] == epoch
    assert ("looks for the worst val/loss" in caplog.text) == warned


@pytest.mark.parametrize(
    ("overrides", "mode"),
    [
        ("callbacks=early_stopping", "max"),
        ("callbacks=early_stopping callbacks.early_stopping.monitor=val/margin", "min"),
        (
            "+callbacks.own={_target_:lightning.pytorch.callbacks.EarlyStopping,monitor:val/accuracy}",
            "max",
        ),
    ],
)
def test_early_stopping_knows_which_way_is_better(config, overrides, mode):
    trainer = Experiment.build(config(*SHORT, *overrides.split())).trainer
    assert trainer.early_stopping_callback.mode == mode


def test_the_papers_preset_leaves_no_mode_behind_for_another_monitor(config):
    paper = [*SHORT, "experiment=paper", "data=mnist_sample"]
    assert Experiment.build(config(*paper)).trainer.checkpoint_callback.mode == "min"
    other = config(*paper, "callbacks.best.monitor=val/accuracy")
    assert Experiment.build(other).trainer.checkpoint_callback.mode == "max"


def test_an_unknown_monitor_is_found_at_the_first_validation(config):
    stopping = ["callbacks=early_stopping", "callbacks.early_stopping.monitor=val/acuracy"]
    experiment = Experiment.build(config(*SHORT, *stopping))
    with pytest.raises(InputError, match=r"watches val/acuracy.*monitor=.*val/accuracy"):
        experiment.fit()


@pytest.mark.parametrize(
    ("monitor", "mode", "warned"),
    [
        ("val/cherry_accuracy", "max", False),
        ("val/valLoss", "min", False),
        ("val/top5_error", "min", False),
        ("val/macro_f1", "max", False),
        ("step", "max", False),
        ("val/sparsity", "min", False),
        ("val/margin_accuracy", "max", True),
        ("val/terrier", "max", True),
    ],
)
def test_a_name_is_read_by_its_words(caplog, monitor, mode, warned):
    assert (mode_for(monitor, terms=["loss", "sparsity"]), bool(caplog.text)) == (mode, warned)


def test_a_metric_that_is_edited_into_the_module_can_be_watched(config, monkeypatch):
    def logs(module, ours=CapsuleModule.on_validation_epoch_end):
        ours(module)
        module.log("val/f1", 0.5)

    monkeypatch.setattr(CapsuleModule, "on_validation_epoch_end", logs)
    experiment = Experiment.build(config(*SHORT, "callbacks.best.monitor=val/f1"))
    experiment.fit()
    assert experiment.trainer.checkpoint_callback.best_model_score == 0.5


class SparseLoss(CapsuleLoss):
    def __init__(self, **settings):
        super().__init__(**settings)
        self.terms = [*self.terms, "sparsity"]


def test_a_term_of_the_loss_should_be_low(config):
    keys = f"loss._target_={__name__}.SparseLoss", "callbacks.best.monitor=val/sparsity"
    assert Experiment.build(config(*SHORT, *keys)).trainer.checkpoint_callback.mode == "min"


class Overriding(CapsuleModule):
    def on_validation_epoch_end(self):
        self.log("val/f1", 0.5)

    def on_test_epoch_end(self):
        super().on_test_epoch_end()


def test_a_subclass_keeps_the_metrics_whether_or_not_its_hooks_call_ours(config):
    experiment = Experiment.build(config(*SHORT, f"module._target_={__name__}.Overriding"))
    experiment.fit()
    metrics = experiment.test_best()
    assert (metrics["val/f1"], metrics["val/count"], metrics["test/count"]) == (0.5, 8, 1000)
    assert experiment.module.totals["test"].by_class is not None
