"""How well a model does on labelled images: overall, by class, and what it takes for what."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from scipy.stats import binomtest
from tabulate import tabulate
from torch import Tensor, nn

from capsnet.data import Batch
from capsnet.models.running import infer
from capsnet.tasks.class_metrics import ClassMetrics, auroc_by_class
from capsnet.tasks.metric_names import describe_class_means
from capsnet.tasks.metrics import answers_for

MOST_PRINTED = 20  # classes in a confusion matrix that still fits a terminal


@dataclass(frozen=True)
class Evaluation:
    class_names: Sequence[str]
    count: int
    correct: int  # images whose K highest scores are their K labels
    confusion: Tensor  # [J,J]: objects, by true class and by answer
    scored: tuple[Tensor, Tensor] | None = None  # scores [B,J] and labels [B], if K is 1

    @property
    def accuracy(self) -> float:
        return self.correct / self.count

    @property
    def object_accuracy(self) -> float | None:
        """The fraction of objects that were found, if an image shows several."""
        objects = int(self.confusion.sum())
        return int(self.confusion.trace()) / objects if objects > self.count else None

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval, which unlike the normal one holds near an accuracy of 1."""
        low, high = binomtest(self.correct, self.count).proportion_ci(method="wilson")
        return float(low), float(high)

    @cached_property
    def by_class(self) -> ClassMetrics:
        sums = self.confusion.diag(), self.confusion.sum(dim=1), self.confusion.sum(dim=0)
        hits, present, answered = (each.tolist() for each in sums)
        if self.scored is None:
            return ClassMetrics(hits, present, answered, [None] * len(hits))
        return ClassMetrics(hits, present, answered, auroc_by_class(*self.scored))

    def metrics(self) -> dict[str, float]:
        low, high = self.interval
        each = {} if self.object_accuracy is None else {"object_accuracy": self.object_accuracy}
        return each | {
            "accuracy": self.accuracy,
            "accuracy_low": low,
            "accuracy_high": high,
            "count": self.count,
            **self.by_class.means(),
        }

    def class_table(self) -> list[list]:
        """A header, and a row for each class. A fraction of nothing is None."""
        return self.by_class.table(self.class_names)

    def confusion_table(self) -> list[list]:
        rows = zip(self.class_names, self.confusion.tolist(), strict=True)
        return [["true \\ answer", *self.class_names], *([name, *row] for name, row in rows)]

    def __str__(self) -> str:
        low, high = self.interval
        tables = [self.class_table()]
        if len(self.class_names) <= MOST_PRINTED:
            tables.append(self.confusion_table())
        # Or a class named 007 would be printed as 7.
        parts = [
            tabulate(rows, header, floatfmt=".2%", missingval="-", disable_numparse=[0])
            for header, *rows in tables
        ]
        accuracy = (
            f"Accuracy: {self.accuracy:.2%}, or {self.correct:,} of {self.count:,} images "
            f"(95% interval: {low:.2%} to {high:.2%})"
        )
        if self.object_accuracy is not None:
            accuracy += f"\nCounting each object on its own: {self.object_accuracy:.2%}"
        accuracy += f"\nMean over the classes: {describe_class_means(self.by_class.means())}"
        return "\n\n".join([*parts, accuracy])


def score(model: nn.Module, batches: Iterable[Batch], class_names: Sequence[str]) -> Evaluation:
    """Run a model in eval mode over every batch, on the device that holds the model."""
    count = correct = 0
    confusion = torch.zeros(len(class_names), len(class_names), dtype=torch.int64)
    all_scores, all_labels = [], []
    for images, labels, _ in batches:
        scores = infer(model, [images]).scores
        if labels.shape[1] == 1:  # as in `ClassTotals`
            all_scores.append(scores)
            all_labels.append(labels[:, 0])
        answers = answers_for(scores, labels)
        confusion.index_put_((labels, answers), torch.tensor(1), accumulate=True)
        count += len(labels)
        correct += int((answers == labels).all(dim=1).sum())
    scored = (torch.cat(all_scores), torch.cat(all_labels)) if all_scores else None
    return Evaluation(class_names, count, correct, confusion, scored)
