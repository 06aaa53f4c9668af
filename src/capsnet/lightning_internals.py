"""All that this package touches of Lightning's undocumented state. A test holds each in place."""

from collections.abc import Mapping
from subprocess import Popen
from typing import Any


def batches_done(trainer: Any) -> int:
    """Of the current epoch. After a resume, that includes those before the stop."""
    return trainer.fit_loop.epoch_loop.batch_progress.current.completed


def batches_ever(trainer: Any) -> int:
    return trainer.fit_loop.total_batch_idx + 1


def resumed_at_epoch_end(trainer: Any) -> bool:
    return trainer.fit_loop.restarted_on_epoch_end


def count_epochs(trainer: Any, change: int) -> None:
    """Change how many epochs the trainer, and its next checkpoint, take to be finished."""
    trainer.fit_loop.epoch_progress.current.processed += change
    trainer.fit_loop.epoch_progress.total.processed += change


def epochs_done(checkpoint: Mapping[str, Any]) -> int:
    return checkpoint["loops"]["fit_loop"]["epoch_progress"]["current"]["processed"]


def launched_ranks(trainer: Any) -> list[Popen]:
    return getattr(trainer.strategy.launcher, "procs", [])
