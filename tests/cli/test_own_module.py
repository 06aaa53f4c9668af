"""`module._target_=`: a subclass that goes its own way."""

import pytest
import torch

from capsnet.errors import InputError
from capsnet.models import CapsNet
from capsnet.runs.checkpoint import Checkpoint
from capsnet.runs.folder import RunFolder
from capsnet.training import CapsuleModule
from tests.commands import ROOT, TINY, refusal, run
from tests.experiment import Experiment


class Flipping(CapsuleModule):
    def forward(self, images):
        return self.model(images.flip(-1))


class Independent(CapsuleModule):
    def step(self, batch, stage):
        loss = self(batch.images).scores.mean()
        self.log(f"{stage}/accuracy", 0.5, batch_size=len(batch.images))
        return loss

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=5e-3)  # the config's, but not its Adam


class Habitual(CapsuleModule):
    def __init__(self, alpha=1.0, **parts):
        super().__init__(**parts)
        self.save_hyperparameters()

    def on_save_checkpoint(self, checkpoint):
        checkpoint["mine"] = self.hparams.alpha

    def on_load_checkpoint(self, checkpoint):
        assert checkpoint["mine"] == 2


def test_lightnings_habits_need_no_super(config):
    keys = *TINY, f"module._target_={__name__}.Habitual", "+module.alpha=2"
    Experiment.build(config(*keys)).fit()
    (resumed := Experiment.build(config(*keys, "resume=run", "trainer.max_epochs=2"))).fit()
    assert [step for step, _ in resumed.history.curves["val/loss"]] == [8, 16]
    assert Checkpoint.read(resumed.folder.last).contents["hyper_parameters"]["alpha"] == 2


def always_decoding(**settings):
    return CapsNet(**settings | {"decoder": [8]})


def test_its_metrics_are_kept_and_its_optimizer_is_announced(tmp_path):
    own = f"module._target_={__name__}.Independent", "hydra.run.dir=run"
    printed = run("train", *TINY, *own, cwd=tmp_path, env={"PYTHONPATH": str(ROOT)}).stdout
    assert "makes its own optimiser" in printed
    assert "validation accuracy 50.00%" in printed
    metrics = RunFolder(tmp_path / "run").read_metrics()
    assert [metrics[f"{stage}/accuracy"] for stage in ("train", "val", "test")] == [0.5] * 3


def test_the_configs_optimizer_is_not_announced(tiny_run):
    assert "optimiser" not in RunFolder(tiny_run).log.read_text()


def test_a_forward_that_the_checkpoint_would_lose_is_refused(config):
    with pytest.raises(InputError, match="in the model's forward"):
        Experiment.build(config(*TINY, f"module._target_={__name__}.Flipping"))


def test_a_decoder_that_nothing_trains_is_named(config, caplog):
    own = f"model._target_={__name__}.always_decoding"
    Experiment.build(config(*TINY, own, "loss.reconstruction_weight=0"))
    assert "does not train" in caplog.text


def test_a_monitor_that_nothing_logs_ends_in_a_short_error(tmp_path):
    keys = "callbacks=early_stopping", "callbacks.early_stopping.monitor=val_loss"
    assert "val/loss" in refusal("train", *TINY, *keys, cwd=tmp_path)
