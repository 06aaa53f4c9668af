"""What a run shows while it trains."""

import logging
from typing import Any

from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import TQDMProgressBar

log = logging.getLogger(__name__)


class ProgressBar(TQDMProgressBar):
    """Lightning's bar, with a line that stays, in the terminal and the log, for each validation."""

    def get_metrics(self, trainer: Trainer, pl_module: LightningModule) -> dict[str, Any]:
        return dict(trainer.progress_bar_metrics)  # without the logger's version

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        super().on_validation_end(trainer, pl_module)
        if self.is_enabled and not trainer.sanity_checking:
            metrics = trainer.callback_metrics
            with self.val_progress_bar.external_write_mode():
                log.info(
                    f"Epoch {trainer.current_epoch}, step {trainer.global_step}: validation "
                    f"accuracy {metrics['val/accuracy']:.2%}, loss {metrics['val/loss']:.4f}"
                )
