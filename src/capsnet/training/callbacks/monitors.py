"""Which way is better, for a callback that watches a metric. Lightning assumes the lower."""

import logging
import re
from collections.abc import Iterable, Mapping
from typing import Any

log = logging.getLogger(__name__)

WATCHERS = (".EarlyStopping", ".ModelCheckpoint", ".BestCheckpoint")
WORDS = {  # of a metric's name
    "min": "loss margin spread reconstruction error err entropy penalty mse rmse mae nll hd95",
    "max": "accuracy acc f1 auc auroc precision recall kappa match step dice iou",
}
MODES = {word: mode for mode, words in WORDS.items() for word in words.split()}


def mode_for(monitor: str, given: str | None = None, terms: Iterable[str] = ()) -> str:
    """`given`, or else what the metric's name implies. The loss's `terms` should all be low."""
    words = re.findall(r"hd95|[a-z]+\d?", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", monitor).lower())
    modes = [MODES[word] for word in words if word in MODES]
    modes = modes or ["min"] * (monitor.rpartition("/")[2] in terms)
    guess, is_clear = (modes or ["max"])[-1], len(set(modes)) == 1
    if given is None and not is_clear:
        log.warning(f"Taking the {guess} of {monitor} as the best. If it is not, set its mode.")
    if given in WORDS and given != guess and is_clear:
        log.warning(f"mode={given} looks for the worst {monitor}. Leave mode out to get the best.")
    return given or guess


def mode_of(callback: Mapping[str, Any], terms: Iterable[str]) -> dict[str, str]:
    """The `mode` setting for a callback's config, if it watches a metric."""
    takes_mode = "mode" in callback or str(callback.get("_target_")).endswith(WATCHERS)
    if not (callback.get("monitor") and takes_mode):
        return {}
    return {"mode": mode_for(str(callback["monitor"]), callback.get("mode"), terms)}
