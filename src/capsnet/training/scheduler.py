"""What follows the run's progress: the learning rate, and a loss that asks to."""

import math
from collections.abc import Callable
from typing import Any

from lightning import Trainer
from lightning.pytorch.callbacks import GradientAccumulationScheduler
from lightning.pytorch.utilities import rank_zero_warn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from capsnet.core.internals import trainer_of
from capsnet.errors import InputError


class StepScheduler(LRScheduler):
    """Sets the learning rate from the trainer's step alone, so a longer resume stretches it.

    It leaves a parameter group alone once a callback has added it or changed its learning rate.
    """

    def __init__(
        self, optimizer: Optimizer, fraction: Callable[[int, float], float], trainer: Trainer
    ) -> None:
        self.fraction, self.trainer, self.total = fraction, trainer, planned_steps(trainer)
        self.given: dict[int, Any] = {}  # the learning rate that each group was left with
        self.released: set[int] = set()
        super().__init__(optimizer)

    def step(self, epoch: int | None = None) -> None:
        step, groups = self.trainer.global_step, self.optimizer.param_groups
        for index, peak in enumerate(self.base_lrs):
            if (lr := groups[index]["lr"]) != self.given.pop(index, lr):
                rank_zero_warn("A callback sets the learning rate, so schedule= is off.")
                self.released.add(index)
            if index not in self.released and step < self.total:
                groups[index]["lr"] = self.given[index] = peak * self.fraction(step, self.total)
        self._last_lr = [group["lr"] for group in groups]

    def state_dict(self) -> dict[str, Any]:
        return {"released": sorted(self.released)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.given, self.released = {}, set(state_dict.get("released", ()))
        self.step()


def has_other_scheduler(trainer: Trainer) -> bool:
    return not all(isinstance(x.scheduler, StepScheduler) for x in trainer.lr_scheduler_configs)


def update_progress(module: Any) -> None:
    """Keep the loss's `progress`, if it has one, at the fraction of the steps that is done."""
    trainer = trainer_of(module)
    if hasattr(module.loss, "progress") and trainer and trainer.train_dataloader is not None:
        if math.isinf(total := planned_steps(trainer)):
            raise InputError("The loss follows the run's progress. Set max_epochs or max_steps.")
        module.loss.progress = trainer.global_step / max(total, 1)


def planned_steps(trainer: Any) -> float:
    """The optimiser steps of the whole run, or infinity."""
    if trainer.limit_train_batches == 0:
        return 0
    steps, batches = trainer.estimated_stepping_batches, trainer.num_training_batches
    for each in trainer.callbacks:  # Lightning's estimate takes no account of this one
        if isinstance(each, GradientAccumulationScheduler) and math.isfinite(batches):
            sizes = map(each.get_accumulate_grad_batches, range(trainer.max_epochs))
            whole = sum(math.ceil(batches / size) for size in sizes) or steps
            steps = whole if trainer.max_steps < 0 else min(whole, trainer.max_steps)
    return math.inf if steps < 0 else steps
