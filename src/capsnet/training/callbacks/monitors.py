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
    "min": "loss margin spread reconstruction error err entropy penalty mse rmse mae nll",
    "max": "accuracy acc f1 auc auroc precision recall",
}
MODES = {word: mode for mode, words in WORDS.items() for word in words.split()}


def mode_for(monitor: str, given: str | None = None, terms: Iterable[str] = ()) -> str:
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


def require_monitored_terms(callbacks: Iterable[Callback], terms: Collection[str]) -> None:
    """Any other name waits for the first validation, since edited code may log anything."""
    for callback in callbacks:
        term = str(getattr(callback, "monitor", None)).removeprefix("val/")
        if term in ("margin", "spread", "reconstruction") and term not in terms:
            raise not_logged(callback, [f"val/{name}" for name in ("accuracy", *terms)])


def require_no_watcher(callbacks: Iterable[Callback]) -> None:
    """For data with no validation split, on which these would silently never act."""
    for callback in callbacks:
        monitor = str(getattr(callback, "monitor", None))
        if monitor.startswith("val/"):
            raise InputError(
                f"{type(callback).__name__} watches {monitor}, and the data has no validation "
                "images. Hold some out, or leave that callback out."
            )


def not_logged(callback: Any, known: Collection[str]) -> InputError:
    close = difflib.get_close_matches(str(callback.monitor), known, n=1, cutoff=0.7)
    return InputError(
        f"{type(callback).__name__} watches {callback.monitor}, which this run does not log. "
        f"Set its monitor={close[0] if close else 'val/loss'}, or one of {', '.join(known)}."
    )
