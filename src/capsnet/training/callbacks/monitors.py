"""The metrics that callbacks watch: whether they exist, and which way is better."""

import difflib
import logging
import re
from collections.abc import Collection, Iterable
from typing import Any

from lightning import Callback

from capsnet.errors import InputError

log = logging.getLogger(__name__)

WORDS = {  # of a metric's name
    "min": "loss margin reconstruction error err entropy penalty mse rmse mae nll",
    "max": "accuracy acc f1 auc auroc precision recall",
}
MODES = {word: mode for mode, words in WORDS.items() for word in words.split()}
ALWAYS_LOGGED = ["val/accuracy", "val/object_accuracy", "val/count", "train/accuracy"]
ALWAYS_LOGGED += ["train/object_accuracy", "train/learning_rate", "train/images_per_second"]


def mode_for(monitor: str, given: str | None = None, terms: Collection[str] = ()) -> str:
    """`given`, or else what the metric's name implies. The loss's `terms` should all be low."""
    words = re.findall(r"[a-z]+\d?", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", monitor).lower())
    modes = [MODES[word] for word in words if word in MODES]
    modes = modes or ["min"] * (monitor.rpartition("/")[2] in terms)
    guess, is_clear = (modes or ["max"])[-1], len(set(modes)) == 1
    if given is None and not is_clear:
        log.warning(f"Taking the {guess} of {monitor} as the best. If it is not, set its mode.")
    if given in WORDS and given != guess and is_clear:
        log.warning(f"mode={given} looks for the worst {monitor}. Leave mode out to get the best.")
    return given or guess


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
