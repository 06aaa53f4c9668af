"""What the labels mean. Their type says which task it is, so the code that trains need not ask."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from capsnet.core.labels import JOIN, is_multilabel
from capsnet.tasks.answers import answers_for, are_right, best_classes
from capsnet.tasks.calibration import Calibration
from capsnet.tasks.thresholds import Thresholds


class Task:
    """One class of J, as an int64 index [N]. If every image shows K objects, that is [N,K]."""

    name = "multiclass"
    monitor = "val/accuracy"  # by which the best weights are chosen
    calibration: Any = Calibration  # what validation fits, for the checkpoint to keep

    def classes_in(self, label: str) -> list[str]:
        """The classes that a manifest's label names."""
        return [label]

    def encode(self, labels: Iterable[str], names: Sequence[str]) -> Tensor:
        number = {name: index for index, name in enumerate(names)}
        return torch.tensor([number[label] for label in labels], dtype=torch.int64)

    def spell(self, labels: Tensor, names: Sequence[str]) -> list[str]:
        """The inverse of `encode`."""
        objects = torch.column_stack([labels]).tolist()
        return [" + ".join(str(names[label]) for label in each) for each in objects]

    def renumber(self, labels: Tensor, indices: Tensor, classes: int) -> Tensor:
        """The labels for a model in which class j has the number `indices[j]`."""
        return indices[labels]

    def strata(self, labels: Tensor) -> Tensor:
        """The one class [N] that each example counts as, where classes get their shares."""
        return torch.column_stack([labels])[:, 0]

    def decide(self, scores: Tensor, labels: Tensor, calibration: Any = None) -> Tensor:
        """The answers, in the form of labels [B,K]. A right one equals its label."""
        return answers_for(scores, labels)

    def found(self, scores: Tensor, labels: Tensor) -> Tensor:
        """Whether each label is among the answers, with less work than `decide`."""
        best = best_classes(scores, labels.shape[1])
        # An image with fewer objects than its batch repeats its first label, and has fewer answers.
        return are_right(labels, best.where(labels != labels[:, :1], best[:, :1]))


class MultiLabel(Task):
    """Any number of J classes, none included, as a bool [N,J]."""

    name = "multilabel"
    monitor = "val/macro_f1"  # where most have no label, never answering has a high accuracy
    calibration = Thresholds

    def classes_in(self, label: str) -> list[str]:
        return label.split(JOIN) if label else []

    def encode(self, labels: Iterable[str], names: Sequence[str]) -> Tensor:
        sets = [set(self.classes_in(label)) for label in labels]
        marks = [[name in each for name in names] for each in sets]
        return torch.tensor(marks, dtype=torch.bool).view(len(sets), len(names))

    def spell(self, labels: Tensor, names: Sequence[str]) -> list[str]:
        rows = (zip(names, marks, strict=True) for marks in labels.tolist())
        return [JOIN.join(str(name) for name, marked in row if marked) for row in rows]

    def renumber(self, labels: Tensor, indices: Tensor, classes: int) -> Tensor:
        return labels.new_zeros(len(labels), classes).index_copy_(1, indices, labels)

    def strata(self, labels: Tensor) -> Tensor:
        """Its rarest label, or J for none."""
        rarest = labels.sum(dim=0).where(labels, len(labels) + 1).argmin(dim=1)
        return rarest.where(labels.any(dim=1), labels.shape[1])

    def decide(self, scores: Tensor, labels: Tensor, calibration: Any = None) -> Tensor:
        return calibration.decide(scores) if calibration else scores >= 0.5

    def found(self, scores: Tensor, labels: Tensor) -> Tensor:
        return (self.decide(scores, labels) == labels).all(dim=1, keepdim=True)


class Segmentation(MultiLabel):
    """A class for each position, [B,*sides]. A split's labels say which classes a case has."""

    name = "segmentation"
    monitor = "val/dice"
    calibration: Any = None

    def found(self, scores: Tensor, labels: Tensor) -> Tensor:
        return labels.new_empty(len(labels), 0)  # right pixels would mostly count the background


MULTICLASS, MULTILABEL, SEGMENTATION = Task(), MultiLabel(), Segmentation()
TASKS = {each.name: each for each in (MULTICLASS, MULTILABEL, SEGMENTATION)}


def task_of(labels: Tensor) -> Task:
    return SEGMENTATION if labels.ndim > 2 else MULTILABEL if is_multilabel(labels) else MULTICLASS
