"""Keeping the weights that did best on validation."""

from typing import Any

from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from torch import Tensor

FOR_RESUMING = ["optimizer_states", "lr_schedulers", "callbacks"]
FOR_RESUMING += ["current_model_state", "averaging_state"]  # WeightAveraging's


class BestCheckpoint(ModelCheckpoint):
    """Writes `best.ckpt`, with the very weights that validation scored and no optimiser state.

    A callback such as `WeightAveraging` swaps other weights in for the time of a validation.
    Lightning's `save_weights_only` would store those that it swaps back.
    """

    def __init__(self, dirpath: str, monitor: str = "val/accuracy", mode: str = "max") -> None:
        super().__init__(
            dirpath,
            filename="best",
            monitor=monitor,
            mode=mode,
            save_on_train_epoch_end=False,
            enable_version_counter=False,
        )
        self.validated: dict[str, Tensor] = {}
        self.saving = False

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

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        # Lightning forgets the best score when the folder has moved, and then overwrites the file.
        super().load_state_dict(state_dict | {"dirpath": self.dirpath})
