"""Putting right what Lightning loses or overwrites when it resumes a run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, Trainer
from lightning.pytorch.callbacks import EarlyStopping, GradientAccumulationScheduler

from capsnet.core import internals
from capsnet.errors import InputError
from capsnet.training.callbacks.finetune import is_finetuned
from capsnet.training.scheduler import has_other_scheduler


class ExactResume(Callback):
    """Does nothing in a new run."""

    def __init__(self) -> None:
        self.stored: dict[str, Any] | None = None

    def on_load_checkpoint(self, trainer: Any, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        self.stored = checkpoint
        here = Path(pl_module.description.config["paths"]["run_dir"]).resolve()
        if Path(trainer.ckpt_path).resolve().parents[1] != here:  # it chooses among its own epochs
            for key in list(states := checkpoint["callbacks"]):
                if key.startswith(("BestCheckpoint", "EarlyStopping")):
                    del states[key]

    def on_fit_start(self, trainer: Trainer, pl_module: Any) -> None:
        """The optimiser is about to take the stored settings. Keep the config's changes."""
        if self.stored is None:
            return
        old = self.stored["capsnet"]["config"]["optimizer"]
        new = pl_module.description.config["optimizer"]
        # Whether it is fused also follows from gradient clipping.
        changed = {key for key in old | new if old.get(key) != new.get(key)} | {"fused"}
        if "lr" in changed and has_other_scheduler(trainer):
            raise InputError(
                "The run's own scheduler holds its learning rate, so optimizer.lr cannot change. "
                "Keep it, or start a new run."
            )
        for optimizer, state in zip(
            trainer.optimizers, self.stored["optimizer_states"], strict=False
        ):
            for group, stored in zip(optimizer.param_groups, state["param_groups"], strict=False):
                stored.update({key: group[key] for key in changed if key in group})

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        if self.stored is None:
            return
        self.stored = None
        if is_finetuned(trainer):  # the callback has frozen again what it had thawed
            for group in (each for one in trainer.optimizers for each in one.param_groups):
                for parameter in group["params"]:
                    parameter.requires_grad_()
        if internals.resumed_at_epoch_end(trainer):
            # With max_steps set, Lightning ends the saved epoch again, and would count it twice.
            internals.count_epochs(trainer, -1)
        results = pl_module.history.results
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
