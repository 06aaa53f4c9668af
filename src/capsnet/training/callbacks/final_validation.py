"""Ending every run with a validation, so that its last steps can reach the best checkpoint."""

from typing import Any

from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint

from capsnet.core import internals
from capsnet.training.launch.ranks import agree


class FinalValidation(Checkpoint):
    """A `Checkpoint`, since Lightning calls those last, after whatever may ask it to stop.

    It comes before `LastCheckpoint`, which then stores the outcome.
    """

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        agree(trainer)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        agree(trainer)
        curves = pl_module.history.curves.items()
        validated = any(k.startswith("val/") and v[-1][0] == trainer.global_step for k, v in curves)
        if trainer.enable_validation and not validated and internals.is_ending(trainer):
            internals.validate_now(trainer)
