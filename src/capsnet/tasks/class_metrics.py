"""Metrics that weigh every class alike, for training and evaluation. They equal scikit-learn's."""

import math
from collections.abc import Sequence

import torch
from scipy.stats import mannwhitneyu
from torch import Tensor

MEANS = {"macro_f1": "f1", "balanced_accuracy": "recall", "auroc": "auroc"}


class ClassMetrics:
    """From a confusion matrix, and for AUROC the scores [N,J] and labels [N]. Undefined is NaN."""

    def __init__(self, confusion: Tensor, scores: Tensor, labels: Tensor) -> None:
        self.confusion = confusion
        hits, present, answered = confusion.diag().double(), confusion.sum(1), confusion.sum(0)
        areas = [auroc(column, labels == j) for j, column in enumerate(scores.T)]
        self.columns = {
            "count": present,
            "recall": hits / present,
            "precision": hits / answered,
            "f1": 2 * hits / (present + answered),
            "auroc": torch.tensor(areas, dtype=torch.float64),
        }

    def means(self) -> dict[str, float]:
        """Each over the classes for which it is defined, and left out if there are none.

        So a class that is only ever a wrong answer lowers macro-F1, but not balanced accuracy as
        it does in torchmetrics' own average.
        """
        means = {name: float(self.columns[column].nanmean()) for name, column in MEANS.items()}
        return {name: mean for name, mean in means.items() if not math.isnan(mean)}

    def table(self, class_names: Sequence[str]) -> list[list]:
        """A header, and a row for each class. A score past the named classes goes by its index."""
        names = [*class_names, *map(str, range(len(class_names), len(self.confusion)))]
        columns = [[None if x.isnan() else x.item() for x in c] for c in self.columns.values()]
        return [["class", *self.columns], *map(list, zip(names, *columns, strict=False))]


def auroc(scores: Tensor, is_class: Tensor) -> float:
    """One class against the rest: the Mann-Whitney U, as a fraction of all the pairs."""
    if is_class.all() or not is_class.any():
        return math.nan
    # NaN ranks last. With no AUROC, early stopping would miss it before the run is seen to diverge.
    scores = scores.masked_fill(scores.isnan(), -math.inf).double()
    inside, outside = scores[is_class].numpy(), scores[~is_class].numpy()
    return mannwhitneyu(inside, outside, method="asymptotic").statistic / inside.size / outside.size
