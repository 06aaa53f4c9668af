"""Noticing that training has gone wrong."""

import logging
import math
from typing import Any

from lightning import Callback, Trainer

from capsnet.errors import DivergedError

log = logging.getLogger(__name__)

ADVICE = "Lower optimizer.lr, warm it up (schedule=one_cycle), or check the initial weights."
TRAILING = (
    "Validation scores the weight average, which does far worse than the weights in training. "
    "It starts out behind them: train on, or for a short run lower callbacks.ema.decay."
)


class HealthCheck(Callback):
    """Ends a run before NaN reaches a checkpoint, and says why validation may be poor."""

    def __init__(self) -> None:
        self.diagnosis: str | None = None

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, *_: Any, **__: Any) -> None:
        _require_finite(pl_module.history.exact.get("train/loss", 0), "The loss", trainer)

    def on_validation_end(self, trainer: Trainer, pl_module: Any) -> None:
        if trainer.sanity_checking:
            return
        loss = pl_module.history.exact.get("val/loss", 0)
        _require_finite(loss, "The validation loss", trainer)
        extremes = pl_module.totals["val"].extremes
        self.diagnosis = None
        if _average_trails(pl_module):
            self.diagnosis = TRAILING
        elif extremes and scores_are_apart(pl_module.loss):
            self.diagnosis = diagnose(*extremes)
        if self.diagnosis and trainer.is_global_zero:
            log.warning(self.diagnosis)

    def on_save_checkpoint(
        self, trainer: Trainer, pl_module: Any, checkpoint: dict[str, Any]
    ) -> None:
        for name, weight in pl_module.model.named_parameters():
            _require_finite(float(weight.detach().sum()), name, trainer)


def scores_are_apart(loss: Any) -> bool:
    """Whether the loss takes each class's score as it is, and not as a fraction of their sum."""
    return "margin" in loss.terms or "spread" in loss.terms


def diagnose(shortest: float, longest: float) -> str | None:
    """Say so if even an image's shortest class capsule is long, or even its longest is short."""
    if shortest > 0.9:
        return f"All class capsules have saturated: the shortest averages {shortest:.3f}. {ADVICE}"
    if longest < 0.02:
        return f"All class capsules have died: the longest averages {longest:.3f}. {ADVICE}"
    return None


def _average_trails(module: Any) -> bool:
    """Whether it does badly while the first steps still weigh in it. Later that is overfitting."""
    callbacks = module.description.config.get("callbacks", {}) if module.description else {}
    decay, results = (callbacks.get("ema") or {}).get("decay", 0), module.history.exact
    gap = results.get("train/accuracy", 0) - results.get("val/accuracy", 1)
    return gap > 0.4 and decay**module.global_step > 0.05


def _require_finite(value: float, what: str, trainer: Trainer) -> None:
    if not math.isfinite(value):
        raise DivergedError(
            f"{what} became NaN or infinite by step {trainer.global_step}. "
            f"The last good checkpoint is kept. {ADVICE}"
        )
