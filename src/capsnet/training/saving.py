"""Saving the best and the latest state of a run, and stopping where it can be resumed."""

import time
from pathlib import Path
from typing import Any

import torch
from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint, EarlyStopping, ModelCheckpoint
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.plugins import TorchCheckpointIO

from capsnet.checkpoint import write_checkpoint
from capsnet.errors import require_between
from capsnet.training.launch import signals


class AtomicCheckpointIO(TorchCheckpointIO):
    """Lightning's writer is not atomic across filesystems, and swallows a PermissionError."""

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: str | Path, storage_options: Any = None
    ) -> None:
        write_checkpoint(checkpoint, Path(path))


class BestCheckpoint(ModelCheckpoint):
    """Keeps the weights that did best on validation, as `best.ckpt`."""

    def __init__(self, dirpath: str, monitor: str = "val/accuracy", mode: str = "max") -> None:
        super().__init__(
            dirpath,
            filename="best",
            monitor=monitor,
            mode=mode,
            save_weights_only=True,
            save_on_train_epoch_end=False,
            enable_version_counter=False,
        )

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        # Lightning forgets the best score when the folder has moved, and then overwrites the file.
        super().load_state_dict(state_dict | {"dirpath": self.dirpath})


class LastCheckpoint(Checkpoint):
    """Writes `last.ckpt` at the start, after each epoch, every few minutes and on a signal."""

    def __init__(self, dirpath: str, every_minutes: float = 3.0) -> None:
        require_between(0, every_minutes=every_minutes)
        self.path = Path(dirpath) / "last.ckpt"
        self.interval = 60 * every_minutes

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        signals.listen()  # in place of Lightning's handler, which exits with 0 and does not save
        self.saved_at = time.monotonic()
        if trainer.ckpt_path is None:
            self._save(trainer)
        elif trainer.fit_loop.restarted_on_epoch_end:
            # With max_steps set, Lightning ends the saved epoch again, and would count it twice.
            _count_epochs(trainer, -1)
        if any(_has_ended(each, pl_module) for each in trainer.early_stopping_callbacks):
            trainer.should_stop = True  # Lightning does not store that it had decided to stop

    def on_test_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        signals.listen()

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        # A save here would lose half-summed gradients, or make a resume skip a validation.
        done = batch_idx + 1
        if (
            done % trainer.accumulate_grad_batches
            or done == trainer.num_training_batches
            or done % (trainer.val_check_batch or trainer.num_training_batches) == 0
            or trainer.global_step == trainer.max_steps
        ):
            return
        self._save_if(trainer, due=time.monotonic() - self.saved_at >= self.interval)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # An epoch that max_steps or max_time cut short is saved as unfinished.
        done = trainer.fit_loop.epoch_loop.batch_progress.current.completed
        cut = done < trainer.num_training_batches
        _count_epochs(trainer, -cut)
        self._save_if(trainer, due=True)
        _count_epochs(trainer, +cut)

    def _save_if(self, trainer: Trainer, due: bool) -> None:
        number = signals.received
        if trainer.world_size > 1:  # one rank may have the signal, and all must act on it
            wishes = torch.tensor([due, number], device=trainer.strategy.root_device)
            torch.distributed.all_reduce(wishes, torch.distributed.ReduceOp.MAX)
            due, number = wishes.tolist()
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


def passed_threshold(stopping: EarlyStopping, module: Any) -> bool:
    goal, last = stopping.stopping_threshold, module.results.get(stopping.monitor)
    if goal is None or last is None:
        return False
    return bool(stopping.monitor_op(torch.tensor(last), torch.tensor(goal)))


def _has_ended(stopping: EarlyStopping, module: Any) -> bool:
    return passed_threshold(stopping, module) or stopping.wait_count >= max(stopping.patience, 1)


def _count_epochs(trainer: Any, change: int) -> None:
    trainer.fit_loop.epoch_progress.current.processed += change
    trainer.fit_loop.epoch_progress.total.processed += change
