"""Accuracy, loss terms and the metrics by class, summed over images and devices."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from capsnet.core.labels import is_multilabel
from capsnet.errors import InputError
from capsnet.tasks.answers import answers_for, are_right, best_classes
from capsnet.tasks.calibration import BINS, binned
from capsnet.tasks.class_metrics import ClassMetrics, LabelMetrics
from capsnet.tasks.task import MULTILABEL, task_of

COUNTS = ("count", "correct", "objects", "found")
LISTS = {"confusions": torch.int32, "scores": torch.float32, "labels": torch.int64}


def confusion(labels: Tensor, answers: Tensor, classes: int) -> Tensor:
    """Objects by true class and by answer: [J,J]. `bincount` would wait for the device."""
    cells = (labels * classes + answers).flatten()
    ones = torch.ones_like(cells, dtype=torch.int32)  # MPS cannot add 64 bits by index
    return ones.new_zeros(classes**2).index_add_(0, cells, ones).view(classes, classes)


class Totals(Metric):
    """The accuracy, the image count, and the mean per image of each of the loss's terms.

    An image is right when its K highest scores are its K labels. With K over 1, `object_accuracy`
    is the fraction of labels among them. Multi-label's threshold is 0.5 here.
    Updates never wait for the device.

    Args:
        names: The terms to expect. Any other joins them when it first comes.
        sync_on_compute: Sum over all ranks.
    """

    full_state_update = False
    count: Tensor
    correct: Tensor
    objects: Tensor
    found: Tensor
    sums: Tensor  # of each image's lowest and highest score, and then of the terms

    def __init__(self, names: Sequence[str] = (), sync_on_compute: bool = True) -> None:
        super().__init__(compute_with_cache=False, sync_on_compute=sync_on_compute)
        self.names = list(names)
        self.extremes: tuple[float, float] | None = None  # those two means, as last taken
        for name in COUNTS:
            self.add_state(name, torch.tensor(0), dist_reduce_fx="sum")
        self.add_state("sums", torch.zeros(2 + len(self.names)), dist_reduce_fx="sum")

    @torch.no_grad()
    def update(self, scores: Tensor, labels: Tensor, means: Mapping[str, Tensor]) -> None:
        """Add a batch's scores [B,J], labels [B,K] and mean terms. An empty batch adds nothing."""
        if not isinstance(means, Mapping):
            raise InputError('A loss must return its terms by name, as {"loss": tensor, ...}.')
        self.names += [name for name in means if name not in self.names]
        if missing := 2 + len(self.names) - len(self.sums):
            self.sums = pad(self.sums, [0, missing])
        if not len(labels):
            return
        found = task_of(labels).found(scores, labels)
        # Not in place, since a state may have been made in inference mode.
        self.correct = self.correct + found.all(dim=1).sum()
        self.found = self.found + found.sum()
        self.objects = self.objects + found.numel()
        self.count = self.count + len(labels)
        values = [scores.amin(dim=1).mean(), scores.amax(dim=1).mean()]
        for term in (means.get(name, 0) for name in self.names):
            values.append(term if isinstance(term, Tensor) else scores.new_full((), term))
        self.sums = self.sums + len(labels) * torch.stack(values).to(self.sums)

    def compute(self) -> dict[str, float]:
        if not (count := int(self.count)):
            return {}
        lowest, highest, *terms = (total / count for total in self.sums.tolist())
        self.extremes = lowest, highest
        results = {"accuracy": int(self.correct) / count, "count": count}
        if (objects := int(self.objects)) > count:
            results["object_accuracy"] = int(self.found) / objects
        return results | dict(zip(self.names, terms, strict=True))

    def take(self) -> dict[str, float]:
        """The results over all devices since the last call, if any. Every rank must call this."""
        self.update(torch.empty(0), torch.empty(0), {})  # this rank may have had no image
        results = self.compute()
        self.reset()
        return results


class ClassTotals(Totals):
    """Also `macro_f1`, `balanced_accuracy` and `auroc`, and what they are the means of.

    AUROC keeps every score until `take`. So it is left out for K over 1, where a test set can
    pair its images by the million. Given a `calibration`, there is also `ece`: the expected
    calibration error of the answers' probabilities. Multi-label is decided by its thresholds.
    """

    calibration: Any = None
    keeps_every_score = False
    classes: Tensor
    multilabel: Tensor
    excess: Tensor  # by bin, the answers' probabilities less the number that are right
    # These are flat, since a rank that has had no image does not know J.
    confusions: list[Tensor]
    scores: list[Tensor]
    labels: list[Tensor]

    def __init__(self, names: Sequence[str] = (), sync_on_compute: bool = True) -> None:
        super().__init__(names, sync_on_compute)
        self.by_class: ClassMetrics | None = None  # of the last `take` that had images
        for name in "classes", "multilabel":
            self.add_state(name, torch.tensor(0), dist_reduce_fx="max")
        self.add_state("excess", torch.zeros(BINS), dist_reduce_fx="sum")
        for name in LISTS:
            self.add_state(name, [], dist_reduce_fx="cat")

    @torch.no_grad()
    def update(self, scores: Tensor, labels: Tensor, means: Mapping[str, Tensor]) -> None:
        super().update(scores, labels, means)
        if not len(labels):
            return
        self.classes = torch.full_like(self.classes, scores.shape[1])
        self.multilabel = torch.full_like(self.multilabel, is_multilabel(labels))
        if not is_multilabel(labels):
            self._count(scores, labels)
        if labels.shape[1] == 1 or is_multilabel(labels) or self.keeps_every_score:
            # Copies, since a CUDA graph writes over its outputs.
            self.scores.append(scores.to(LISTS["scores"], copy=True).flatten())
            self.labels.append(labels.to(LISTS["labels"], copy=True).flatten())

    def _count(self, scores: Tensor, labels: Tensor) -> None:
        counts = confusion(labels, answers_for(scores, labels), scores.shape[1])
        self.confusions = [sum(self.confusions, counts.flatten())]
        if self.calibration:
            answers = best_classes(scores, labels.shape[1])
            chances = self.calibration.of_answers(scores, answers)
            excess = binned(chances, chances - are_right(answers, labels).float())
            self.excess = self.excess.float() + excess

    def compute(self) -> dict[str, float]:
        if not (classes := int(self.classes)):
            return {}
        confusions, scores, labels = (dim_zero_cat(getattr(self, name)).cpu() for name in LISTS)
        scores, results = scores.view(-1, classes), super().compute()
        labels = labels.view_as(scores).bool() if self.multilabel else labels
        calibration = self.calibration_for(scores, labels)
        if self.multilabel:
            answers = MULTILABEL.decide(scores, labels, calibration)
            self.by_class = LabelMetrics(answers, scores, labels)
            return results | self.by_class.means()
        rows = len(scores) if len(scores) == len(labels) else 0
        counts = confusions.view(-1, classes, classes).sum(dim=0)
        self.by_class = ClassMetrics(counts, scores[:rows], labels[:rows])
        if self.calibration:
            results["ece"] = self.excess.abs().sum().item() / int(self.objects)
        return results | self.by_class.means()

    def calibration_for(self, scores: Tensor, labels: Tensor) -> Any:
        return self.calibration

    def take(self) -> dict[str, float]:
        # Ranks must send the same dtypes, and torchmetrics sends floats for an empty list.
        for name, dtype in LISTS.items():
            getattr(self, name).append(self.count.new_empty(0, dtype=dtype))
        return super().take()


class ValidationTotals(ClassTotals):
    """Also fits a calibration in each `take` that has images, and adds it to `fitted`."""

    keeps_every_score = True

    def __init__(self, names: Sequence[str] = (), sync_on_compute: bool = True) -> None:
        super().__init__(names, sync_on_compute)
        self.fitted: list[Any] = []

    def calibration_for(self, scores: Tensor, labels: Tensor) -> Any:
        self.fitted.append(task_of(labels).calibration.fit(scores, labels.view(len(scores), -1)))
        return self.fitted[-1]


def totals_by_stage(names: Sequence[str]) -> dict[str, Totals]:
    """Training is logged every few batches, which is too few images for the metrics by class."""
    return {"train": Totals(names), "val": ValidationTotals(names), "test": ClassTotals(names)}
