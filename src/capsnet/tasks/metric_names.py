"""Metrics as commands print them. It loads without torch."""

from collections.abc import Mapping

CLASS_MEANS = {"macro_f1": "macro-F1", "balanced_accuracy": "balanced accuracy", "auroc": "AUROC"}
OVERALL = {"exact_match": "exact match", "micro_f1": "micro-F1", "kappa": "Cohen's kappa"}
OVERLAP = {"dice": "Dice", "iou": "IoU", "hd95": "HD95"}
STYLES = {"dice": ".4f", "iou": ".4f", "hd95": ".2f", "ece": ".3f"}  # the others are in per cent


def describe(metrics: Mapping[str, float], prefix: str = "", names: Mapping = CLASS_MEANS) -> str:
    """Those that `metrics` has, on one line."""
    found = {name: metrics[prefix + name] for name in names if prefix + name in metrics}
    return ", ".join(f"{names[name]} {x:{STYLES.get(name, '.2%')}}" for name, x in found.items())
