"""Metrics that weigh every class alike, for training and evaluation. They equal scikit-learn's."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from scipy.stats import mannwhitneyu
from torch import Tensor

MEANS = {"macro_f1": "f1", "balanced_accuracy": "recall", "auroc": "auroc"}


class ClassMetrics:
    """From a confusion matrix, and for AUROC the scores [N,J] and labels [N]. Undefined is NaN."""

    confusion: Tensor | None

    def __init__(self, confusion: Tensor, scores: Tensor, labels: Tensor) -> None:
        self.confusion = confusion
        counts = confusion.numpy()  # MPS has no float64, so torch is kept from it altogether
        hits, present, answered = counts.diagonal(), counts.sum(1), counts.sum(0)
        self._tabulate(hits, present, answered, scores, (labels == j for j in range(len(hits))))
        chance = np.dot(present / present.sum(), answered / present.sum())
        kappa = (hits.sum() / present.sum() - chance) / (1 - chance) if chance < 1 else None
        self.overall = {} if kappa is None else {"kappa": float(kappa)}

    def _tabulate(
        self, hits: Any, present: Any, answered: Any, scores: Tensor, marks: Iterable[Tensor]
    ) -> None:
        with np.errstate(invalid="ignore"):
            self.columns = {
                "count": present,
                "recall": hits / present,
                "precision": hits / answered,
                "f1": 2 * hits / (present + answered),
                "auroc": np.array([*map(auroc, scores.T, marks)]),
            }

    def means(self) -> dict[str, float]:
        """Each over the classes for which it is defined, and left out if there are none.

        So a class that is only ever a wrong answer lowers macro-F1, but not balanced accuracy as
        it does in torchmetrics' own average.
        """
        defined = {
            name: (x := self.columns[column])[~np.isnan(x)] for name, column in MEANS.items()
        }
        return {name: float(x.mean()) for name, x in defined.items() if len(x)} | self.overall

    def table(self, class_names: Sequence[str]) -> list[list]:
        """A header, and a row for each class. A score past the named classes goes by its index."""
        names = [*class_names, *map(str, range(len(class_names), len(self.columns["count"])))]
        columns = [[None if np.isnan(x) else x.item() for x in c] for c in self.columns.values()]
        return [["class", *self.columns], *map(list, zip(names, *columns, strict=False))]


class LabelMetrics(ClassMetrics):
    """For multi-label: from the answers, the scores and the labels, each [N,J]."""

    def __init__(self, answers: Tensor, scores: Tensor, labels: Tensor) -> None:
        self.confusion = None
        hits, present, answered = (x.numpy().sum(0) for x in (answers & labels, labels, answers))
        self._tabulate(hits, present, answered, scores, labels.T)
        exact = float((answers == labels).all(dim=1).numpy().mean())
        self.overall = {"accuracy": exact, "exact_match": exact}
        if marked := present.sum() + answered.sum():
            self.overall["micro_f1"] = float(2 * hits.sum() / marked)

    def means(self) -> dict[str, float]:
        return {
            k.replace("balanced_accuracy", "macro_recall"): v for k, v in super().means().items()
        }


def auroc(scores: Tensor, is_class: Tensor) -> float:
    """One class against the rest: the Mann-Whitney U, as a fraction of all the pairs."""
    if is_class.all() or not is_class.any():
        return math.nan
    # NaN ranks last. With no AUROC, early stopping would miss it before the run is seen to diverge.
    scores = scores.masked_fill(scores.isnan(), -math.inf)
    inside, outside = (scores[rows].numpy().astype(float) for rows in (is_class, ~is_class))
    return mannwhitneyu(inside, outside, method="asymptotic").statistic / inside.size / outside.size
