"""Keeping the weights that did best on validation."""

import logging
import math
from pathlib import Path
from typing import Any

from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from torch import Tensor

from capsnet.tasks.task import MULTICLASS, TASKS
from capsnet.training.callbacks.monitors import mode_for

log = logging.getLogger(__name__)

FOR_RESUMING = ["optimizer_states", "lr_schedulers", "callbacks"]
FOR_RESUMING += ["current_model_state", "averaging_state"]  # WeightAveraging's


class BestCheckpoint(ModelCheckpoint):
    """Writes `best.ckpt`, with the very weights that validation scored and no optimiser state.

    A callback such as `WeightAveraging` swaps other weights in for the time of a validation.
    Lightning's `save_weights_only` would store those that it swaps back.

    Args:
        monitor: By default the task's: `val/accuracy`, `val/macro_f1` or `val/dice`.
        mode: Whether the best is the `min` or the `max`. By default that follows from the metric's
            name. Of two that tie, the one with the lower validation loss wins.
    """

    def __init__(self, dirpath: str, monitor: str | None = None, mode: str | None = None) -> None:
        super().__init__(
            dirpath,
            filename="best",
            monitor=monitor or MULTICLASS.monitor,
            mode=mode or mode_for(monitor or MULTICLASS.monitor),
            save_on_train_epoch_end=False,
            enable_version_counter=False,
        )
        self.validated: dict[str, Tensor] = {}
        self.saving = False
        self.loss = math.inf  # of the best
        self.follows_task = monitor is None

    def setup(self, trainer: Trainer, pl_module: Any, stage: str) -> None:
        super().setup(trainer, pl_module, stage)
        if self.follows_task and (description := getattr(pl_module, "description", None)):
            self.monitor = TASKS[description.task].monitor

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        super().on_train_start(trainer, pl_module)
        path = Path(str(self.dirpath)) / "best.ckpt"
        # Its score, remembered by a resume, could keep any other from being written.
        if self.best_k_models and not trainer.strategy.broadcast(path.exists()):
            self.best_k_models = {}
            if trainer.is_global_zero:
                log.warning(f"{path} is missing, so the best is chosen among the epochs to come.")

    def check_monitor_top_k(self, trainer: Trainer, current: Tensor | None = None) -> bool:
        loss = float(trainer.callback_metrics.get("val/loss", math.inf))
        better = super().check_monitor_top_k(trainer, current)
        if not better and current is not None:
            tied = float(current) == float(self.kth_value)
            better = trainer.strategy.reduce_boolean_decision(tied and loss <= self.loss)
        if better:
            self.loss = loss
        return better

    def on_validation_batch_start(
        self, trainer: Trainer, pl_module: LightningModule, *_: Any, **__: Any
    ) -> None:
        if not self.validated:
            self.validated = {name: each.clone() for name, each in pl_module.state_dict().items()}

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.saving = True
        try:
            super().on_validation_end(trainer, pl_module)
        finally:
            self.saving, self.validated = False, {}

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: LightningModule, checkpoint: dict[str, Any]
    ) -> None:
        if self.saving:
            checkpoint["state_dict"] = self.validated
            for key in FOR_RESUMING:
                checkpoint.pop(key, None)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"loss": self.loss}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        # Lightning forgets the best score when the folder has moved, and then overwrites the file.
        super().load_state_dict(state_dict | {"dirpath": self.dirpath})
        self.loss = state_dict.get("loss", math.inf)
