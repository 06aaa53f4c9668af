"""Saving the latest state of a run, and stopping where it can be resumed."""

import time
from pathlib import Path
from typing import Any

from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint
from lightning.pytorch.loggers import TensorBoardLogger

from capsnet.core import internals
from capsnet.errors import require_between
from capsnet.training.launch import signals
from capsnet.training.launch.ranks import agree


class LastCheckpoint(Checkpoint):
    """Writes `last.ckpt` at the start, after each epoch, every few minutes and on a signal."""

    def __init__(self, dirpath: str, every_minutes: float = 3.0) -> None:
        require_between(0, every_minutes=every_minutes)
        self.path = Path(dirpath) / "last.ckpt"
        self.interval = 60 * every_minutes

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.saved_at = time.monotonic()
        if trainer.ckpt_path is None:
            self._save(trainer)

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        due, number = agree(
            trainer, time.monotonic() - self.saved_at >= self.interval, signals.received
        )
        # A save here would lose half-summed gradients, or make a resume skip a validation.
        done = batch_idx + 1
        if not (
            done % trainer.accumulate_grad_batches
            or done == trainer.num_training_batches
            or done % (trainer.val_check_batch or trainer.num_training_batches) == 0
            or trainer.global_step == trainer.max_steps
        ):
            self._save_if(trainer, due, number)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # An epoch that max_steps or max_time cut short is saved as unfinished.
        cut = internals.batches_done(trainer) < trainer.num_training_batches
        internals.count_epochs(trainer, -cut)
        self._save_if(trainer, *agree(trainer, True, signals.received))
        internals.count_epochs(trainer, +cut)

    def _save_if(self, trainer: Trainer, due: int, number: int) -> None:
        if due or number:
            self._save(trainer)
        if number:
            raise signals.StoppedError(number)

    def _save(self, trainer: Trainer) -> None:
        for logger in trainer.loggers:  # a resume does not log these steps again
            if isinstance(logger, TensorBoardLogger):
                logger.experiment.flush()
        trainer.save_checkpoint(self.path, weights_only=False)
        self.saved_at = time.monotonic()
