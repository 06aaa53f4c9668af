"""How well a model does on labelled images: overall, by class, and what it takes for what."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from scipy.stats import binomtest
from tabulate import tabulate
from torch import nn

from capsnet.data import Batch
from capsnet.models.running import infer
from capsnet.tasks.calibration import Calibration
from capsnet.tasks.class_metrics import ClassMetrics
from capsnet.tasks.metric_names import OVERALL, describe
from capsnet.tasks.metrics import ClassTotals

MOST_PRINTED = 20  # classes in a confusion matrix that still fits a terminal


@dataclass(frozen=True)
class Evaluation:
    class_names: Sequence[str]
    results: dict[str, float]  # what validation logs
    by_class: ClassMetrics
    noun: str = "images"

    @property
    def correct(self) -> int:
        return round(self.results["accuracy"] * self.results["count"])

    def metrics(self) -> dict[str, float]:
        """With Wilson's 95% interval, which unlike the normal one holds near an accuracy of 1."""
        low, high = binomtest(self.correct, self.results["count"]).proportion_ci(method="wilson")
        return self.results | {"accuracy_low": float(low), "accuracy_high": float(high)}

    @property
    def tables(self) -> dict[str, list[list]]:
        """Each has a header, and a row for each class. Multi-label has no confusions."""
        names, tables = self.class_names, {"classes": self.by_class.table(self.class_names)}
        if self.by_class.confusion is not None:
            rows = zip(names, self.by_class.confusion.tolist(), strict=True)
            tables["confusion"] = [
                ["true \\ answer", *names],
                *([name, *row] for name, row in rows),
            ]
        return tables

    def __str__(self) -> str:
        metrics = self.metrics()
        tables = [*self.tables.values()][: 1 + (len(self.class_names) <= MOST_PRINTED)]
        # Or a class named 007 would be printed as 7.
        parts = [
            tabulate(rows, header, floatfmt=".2%", missingval="-", disable_numparse=[0])
            for header, *rows in tables
        ]
        accuracy = (
            "Accuracy: {accuracy:.2%}, or {correct:,} of {count:,} {noun} "
            "(95% interval: {accuracy_low:.2%} to {accuracy_high:.2%})"
        ).format(**metrics, correct=self.correct, noun=self.noun)
        if "object_accuracy" in metrics:
            accuracy += f"\nCounting each object on its own: {metrics['object_accuracy']:.2%}"
        accuracy += f"\nMean over the classes: {describe(metrics)}"
        if overall := describe(metrics, names=OVERALL):
            accuracy += f"\nOverall: {overall}"
        if "ece" in metrics:
            accuracy += f"\nExpected calibration error: {metrics['ece']:.4f}"
        return "\n\n".join([*parts, accuracy])


def score(
    model: nn.Module,
    batches: Iterable[Batch],
    class_names: Sequence[str],
    calibration: Calibration | None = None,
    noun: str = "images",
) -> Evaluation:
    """Run a model in eval mode over every batch, on the device that holds the model."""
    totals = ClassTotals(sync_on_compute=False)
    totals.calibration = calibration
    for images, labels, _ in batches:
        totals.update(infer(model, [images]).scores, labels, {})
    results = totals.take()
    assert totals.by_class
    return Evaluation(class_names, results, totals.by_class, noun)
