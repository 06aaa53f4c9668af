"""A line of the log for each epoch."""

import logging
from typing import Any

from lightning import Callback, LightningModule, Trainer
from tqdm import tqdm

log = logging.getLogger(__name__)


class EpochLines(Callback):
    """Prints and logs a line for each validation, and for each epoch that has none."""

    def __init__(self) -> None:
        self.shown = False  # whether this epoch has had a line

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not trainer.sanity_checking:
            self._show(trainer, "val", "validation")

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.shown = False

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if not self.shown:
            self._show(trainer, "train", "training")

    def _show(self, trainer: Any, stage: str, word: str) -> None:
        self.shown, results = True, trainer.lightning_module.history.latest(trainer)
        line = f"Epoch {trainer.current_epoch}, step {trainer.global_step}"
        forms = {f"{stage}/accuracy": "accuracy {:.2%}", f"{stage}/loss": "loss {:.4f}"}
        forms[f"{stage}/dice"] = "Dice {:.4f}"
        if parts := [form.format(results[name]) for name, form in forms.items() if name in results]:
            line += f": {word} {', '.join(parts)}"
        if trainer.is_global_zero:
            with tqdm.external_write_mode():  # above the bar, if there is one
                log.info(line)
