"""Putting right what Lightning loses or overwrites when it resumes a run."""

from collections.abc import Collection, Mapping
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.callbacks import EarlyStopping, GradientAccumulationScheduler

from capsnet import lightning_internals as internals
from capsnet.errors import InputError
from capsnet.training.callbacks.compatibility import is_finetuned
from capsnet.training.callbacks.record import Record
from capsnet.training.callbacks.schedule import param_groups


class ExactResume(Callback):
    """Comes first in the list, and only in a run that is resumed.

    Args:
        changed: The optimiser's settings that the config now sets otherwise.
    """

    def __init__(self, changed: Collection[str]) -> None:
        self.changed = changed

    def on_fit_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if "lr" in self.changed and trainer.lr_scheduler_configs:
            raise InputError(
                "The run's own scheduler holds its learning rate, so optimizer.lr cannot change. "
                "Keep it, or start a new run."
            )
        # The checkpoint's are about to replace these.
        groups = param_groups(trainer)
        self.settings = [{key: each[key] for key in self.changed if key in each} for each in groups]

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        groups = param_groups(trainer)
        for group, settings in zip(groups, self.settings, strict=False):  # a callback may add some
            group.update(settings)
        for optimizer in trainer.optimizers:  # if it is now fused, this moves its counts to the GPU
            optimizer.load_state_dict(optimizer.state_dict())
        if is_finetuned(trainer):  # the callback has frozen again what it had thawed
            for parameter in (each for group in groups for each in group["params"]):
                parameter.requires_grad_()
        if internals.resumed_at_epoch_end(trainer):
            # With max_steps set, Lightning ends the saved epoch again, and would count it twice.
            internals.count_epochs(trainer, -1)
        results = Record.of(trainer).results
        if any(stopped_early(each, results) for each in trainer.early_stopping_callbacks):
            trainer.should_stop = True  # Lightning does not store that it had decided to stop

    def on_train_batch_start(self, trainer: Any, *_: Any, **__: Any) -> None:
        for each in trainer.callbacks:  # it acts at an epoch's start, which a resume may be past
            if isinstance(each, GradientAccumulationScheduler):
                each.on_train_epoch_start(trainer)


def passed_threshold(stopping: EarlyStopping, results: Mapping[str, float]) -> bool:
    goal, last = stopping.stopping_threshold, results.get(stopping.monitor)
    if goal is None or last is None:
        return False
    return bool(stopping.monitor_op(torch.tensor(last), torch.tensor(goal)))


def stopped_early(stopping: EarlyStopping, results: Mapping[str, float]) -> bool:
    return passed_threshold(stopping, results) or stopping.wait_count >= max(stopping.patience, 1)
