"""Metrics that weigh every class alike, for training and evaluation. They equal scikit-learn's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from torch import Tensor
from torchmetrics.functional.classification import binary_auroc


@dataclass(frozen=True)
class ClassMetrics:
    """Each field has a value for each class. A value that is undefined is None."""

    hits: list[int]
    present: list[int]
    answered: list[int]
    auroc: list[float | None]

    @property
    def recall(self) -> list[float | None]:
        return _fractions(self.hits, self.present)

    @property
    def precision(self) -> list[float | None]:
        return _fractions(self.hits, self.answered)

    @property
    def f1(self) -> list[float | None]:
        both = [a + b for a, b in zip(self.present, self.answered, strict=True)]
        return _fractions([2 * hits for hits in self.hits], both)

    def means(self) -> dict[str, float]:
        """Each over the classes for which it is defined, and left out if there are none.

        So a class that is only ever a wrong answer lowers macro-F1, but not balanced accuracy as
        it does in torchmetrics' own average.
        """
        columns = {"macro_f1": self.f1, "balanced_accuracy": self.recall, "auroc": self.auroc}
        defined = {name: [x for x in each if x is not None] for name, each in columns.items()}
        return {name: fmean(values) for name, values in defined.items() if values}

    def table(self, class_names: Sequence[str]) -> list[list]:
        """A header, and a row for each class. A score past the named classes goes by its index."""
        names = [*class_names, *map(str, range(len(class_names), len(self.hits)))]
        rows = zip(
            names, self.present, self.recall, self.precision, self.f1, self.auroc, strict=False
        )
        return [["class", "count", "recall", "precision", "f1", "auroc"], *map(list, rows)]


def auroc_by_class(scores: Tensor, labels: Tensor) -> list[float | None]:
    """Each class against the rest, from scores [B,J] and labels [B]."""
    return [_auroc(column, labels == j) for j, column in enumerate(scores.T)]


def _auroc(scores: Tensor, is_class: Tensor) -> float | None:
    if is_class.all() or not is_class.any():
        return None
    # NaN ranks last. With no AUROC, early stopping would miss it before the run is seen to diverge.
    scores = scores.masked_fill(scores.isnan(), -math.inf)
    # Only the order counts. torchmetrics takes scores outside 0..1 through a sigmoid, which
    # rounds different ones into ties.
    ranks = scores.unique(return_inverse=True)[1]
    fractions = ranks.float() / 2 ** len(ranks).bit_length()  # exact up to 16 million images
    return float(binary_auroc(fractions, is_class.long(), validate_args=False))


def _fractions(parts: Sequence[int], wholes: Sequence[int]) -> list[float | None]:
    return [part / whole if whole else None for part, whole in zip(parts, wholes, strict=True)]
