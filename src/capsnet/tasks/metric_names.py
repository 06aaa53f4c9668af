"""The metrics that weigh every class alike, as commands print them. It loads without torch."""

from collections.abc import Mapping

CLASS_MEANS = {"macro_f1": "macro-F1", "balanced_accuracy": "balanced accuracy", "auroc": "AUROC"}
OVERALL = {"exact_match": "exact match", "micro_f1": "micro-F1", "kappa": "Cohen's kappa"}
OVERLAP = {"dice": "Dice {:.4f}", "iou": "IoU {:.4f}", "hd95": "HD95 {:.2f}"}


def describe_class_means(
    metrics: Mapping[str, float], prefix: str = "", names: Mapping[str, str] = CLASS_MEANS
) -> str:
    """Those that `metrics` has, on one line."""
    found = [(words, metrics.get(prefix + name)) for name, words in names.items()]
    return ", ".join(f"{words} {value:.2%}" for words, value in found if value is not None)


def describe_overlap(metrics: Mapping[str, float], prefix: str = "") -> str:
    """The same for the metrics of masks."""
    found = [(form, metrics.get(prefix + name)) for name, form in OVERLAP.items()]
    return ", ".join(form.format(value) for form, value in found if value is not None)
