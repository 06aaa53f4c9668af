"""What follows the run's progress: the learning rate, and a loss that asks to."""

import logging
import math
from collections.abc import Callable
from typing import Any

from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import GradientAccumulationScheduler

from capsnet.errors import InputError

log = logging.getLogger(__name__)


class Schedule(Callback):
    """Sets the learning rate from the step alone, so a run that is made longer stretches it.

    It gives way to a scheduler from `configure_optimizers`, and leaves a parameter group alone once
    anything else has added it or changed its learning rate.
    """

    def __init__(self, fraction: Callable[[int, float], float]) -> None:
        self.fraction = fraction
        self.given: dict[int, float] = {}  # the learning rate that each group of ours was left with
        self.released: set[int] = set()
        self.groups: list[dict[str, Any]] = []

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.peaks = [group["lr"] for group in param_groups(trainer)]  # not yet a resume's

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.total, self.groups = planned_steps(trainer), param_groups(trainer)
        self.given = {
            index: self.groups[index]["lr"] if trainer.ckpt_path else peak
            for index, peak in enumerate(self.peaks)
            if index not in self.released
        }

    def on_train_batch_start(
        self, trainer: Trainer, pl_module: LightningModule, batch: Any, batch_idx: int
    ) -> None:
        if taken := self.given.keys() if trainer.lr_scheduler_configs else self._changed():
            if trainer.is_global_zero:
                log.warning(
                    "A scheduler or a callback sets the learning rate, so schedule= is off."
                )
            self.released |= taken
            self.given = {index: lr for index, lr in self.given.items() if index not in taken}
        for index in self.given:
            lr = self.peaks[index] * self.fraction(trainer.global_step, self.total)
            self.groups[index]["lr"] = self.given[index] = lr

    def state_dict(self) -> dict[str, Any]:
        released = self.released | self._changed()
        return {"released": sorted(released)} if released else {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.released = set(state_dict["released"])

    def _changed(self) -> set[int]:
        return {index for index, lr in self.given.items() if self.groups[index]["lr"] != lr}


class LossProgress(Callback):
    """Keeps the loss's `progress` attribute at the fraction of the run's steps that is done."""

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        self.total = planned_steps(trainer)
        if math.isinf(self.total):
            raise InputError("The loss follows the run's progress. Set max_epochs or max_steps.")
        pl_module.loss.progress = trainer.global_step / self.total

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, *_: Any, **__: Any) -> None:
        pl_module.loss.progress = trainer.global_step / self.total


def param_groups(trainer: Trainer) -> list[dict[str, Any]]:
    return [group for optimizer in trainer.optimizers for group in optimizer.param_groups]


def planned_steps(trainer: Any) -> float:
    """The optimiser steps of the whole run, or infinity."""
    steps, batches = trainer.estimated_stepping_batches, trainer.num_training_batches
    for each in trainer.callbacks:  # Lightning's estimate takes no account of this one
        if isinstance(each, GradientAccumulationScheduler) and math.isfinite(batches):
            sizes = map(each.get_accumulate_grad_batches, range(trainer.max_epochs))
            steps = min(steps, sum(math.ceil(batches / size) for size in sizes) or steps)
    return math.inf if steps < 0 else steps
