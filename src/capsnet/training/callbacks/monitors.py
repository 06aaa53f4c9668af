"""The metrics that callbacks watch: whether they exist, and which way is better."""

import difflib
import logging
import re
from collections.abc import Collection, Iterable
from typing import Any

from lightning import Callback

from capsnet.errors import InputError

log = logging.getLogger(__name__)

LOWER_IS_BETTER = re.compile(r"loss|margin|reconstruction|err|entropy|penalty|mse|mae|nll", re.I)
HIGHER_IS_BETTER = re.compile(r"acc|f1|auc|auroc|precision|recall", re.I)
ALWAYS_LOGGED = ["val/accuracy", "val/object_accuracy", "val/count", "train/accuracy"]
ALWAYS_LOGGED += ["train/object_accuracy", "train/learning_rate", "train/images_per_second"]


def mode_for(monitor: str, given: str | None = None, terms: Collection[str] = ()) -> str:
    """`given`, or else what the metric's name implies. The loss's `terms` should all be low."""
    implied = None
    if HIGHER_IS_BETTER.search(monitor):
        implied = "max"
    if LOWER_IS_BETTER.search(monitor) or monitor.rpartition("/")[2] in terms:
        implied = "min"
    if given is None and implied is None:
        log.warning(f"Taking a higher {monitor} to be better. If not, set the callback's mode=min.")
    if given in ("min", "max") and implied not in (given, None):
        log.warning(f"mode={given} looks for the worst {monitor}. Leave mode out to get the best.")
    return given or implied or "max"


def require_monitored(callbacks: Iterable[Callback], terms: Collection[str]) -> None:
    """For a run in which nothing else logs. Lightning would train for an epoch first."""
    known = ALWAYS_LOGGED + [f"{stage}/{term}" for stage in ("val", "train") for term in terms]
    for callback in callbacks:
        monitor: Any = getattr(callback, "monitor", None)
        if monitor not in (None, "step", "epoch", *known) and getattr(callback, "strict", True):
            raise not_logged(callback, known)


def not_logged(callback: Any, known: Collection[str]) -> InputError:
    close = difflib.get_close_matches(str(callback.monitor), known, n=1, cutoff=0.7)
    return InputError(
        f"{type(callback).__name__} watches {callback.monitor}, which this run does not log. "
        f"Set its monitor={close[0] if close else 'val/loss'}, or one of {', '.join(known)}."
    )
