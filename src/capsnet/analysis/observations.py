"""What a model makes of a set of images, gathered once for all the figures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor, nn

from capsnet.analysis.source import Source
from capsnet.core.inputs import InputSpec, as_input
from capsnet.core.labels import is_multilabel
from capsnet.data import Split
from capsnet.data.splits import Turn
from capsnet.inference.drawing import as_pictures
from capsnet.models.running import can_decode, infer, like_weights
from capsnet.tasks.task import task_of

PHOTO = 64  # pixels a side, from which an image is a photo and its single pixels say nothing


def is_photo(images: Tensor) -> bool:
    return min(images.shape[-2:]) >= PHOTO


def classes_of(labels: Tensor) -> list[int]:
    """The classes that one example's labels or answers name, whichever the task."""
    return (labels.view(-1).nonzero() if is_multilabel(labels) else labels).view(-1).tolist()


@dataclass(frozen=True)
class Observations:
    """A model and its answers for N images. The tensors are on the CPU, wherever the model is."""

    model: Any
    class_names: Sequence[str]
    images: Tensor  # as the model takes them: pictures [N,C,H,W] in 0..1, or arrays
    labels: Tensor  # [N], or [N,K] if an image shows K objects. Multi-label is a bool [N,J]
    scores: Tensor  # [N,J]
    capsules: Tensor | None  # [N,J,E], if the model has any
    turns: Mapping[str, Turn] = field(default_factory=dict)  # by class name, if the data has any
    batch_size: int = 128  # what is known to fit on the device
    source: Source = field(default_factory=Source)
    calibration: Any = None  # the model's `Calibration` or `Thresholds`, if it has any
    data: Any = None  # the DataModule that they are from, if a scene is to be mapped

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def origin(self) -> str:
        """Which images these are, in words."""
        return self.source.describe(len(self))

    @property
    def objects(self) -> Tensor:
        """The labels as [N,K], whatever K is."""
        return self.labels.view(len(self), -1)

    @property
    def predictions(self) -> Tensor:
        """The answer for each label, in the shape of `labels`."""
        answers = task_of(self.labels).decide(self.scores, self.objects, self.calibration)
        return answers.view_as(self.labels)

    @property
    def marks(self) -> Tensor:
        """Whether each class is among the labels: [N,J]."""
        none = torch.zeros_like(self.scores, dtype=torch.bool)
        return self.objects if is_multilabel(self.labels) else none.scatter(1, self.objects, True)

    @property
    def wrong(self) -> Tensor:
        return (self.predictions != self.labels).view(len(self), -1).any(dim=1)

    @property
    def leads(self) -> Tensor:
        """How far each image is from being a mistake, so negative for one: [N]."""
        scores, marks = self.scores, self.marks
        if is_multilabel(self.labels):
            over = scores - torch.tensor(self.calibration.thresholds if self.calibration else 0.5)
            return over.where(marks, -over).amin(dim=1)
        return scores.gather(1, self.objects).amin(dim=1) - scores.where(~marks, 0).amax(dim=1)

    @property
    def has_poses(self) -> bool:
        """A CNN's capsule is just its score."""
        return self.capsules is not None and self.capsules.ndim == 3 and self.capsules.shape[2] > 1

    @property
    def can_decode(self) -> bool:
        return self.capsules is not None and can_decode(self.model)

    def pictures(self, rows: Tensor | slice, width: int = 256) -> Tensor:
        return as_pictures(self.images[rows], self.source.input, width)

    @torch.no_grad()
    def decode(self, capsules: Tensor, labels: Tensor) -> Tensor:
        """Capsules [B,J,E] and one label each [B], or their sets [B,J] -> [B,C,*axes] in 0..1."""
        capsules = like_weights(capsules, self.model)
        drawn = self.model.decode(capsules, labels.reshape(len(labels), -1).to(capsules.device))
        return drawn[:, 0].float().cpu()

    def draw(self, rows: Tensor, labels: Tensor) -> Tensor:
        """Decode one capsule of each of those images."""
        assert self.capsules is not None
        return self.decode(self.capsules[rows], labels)

    def perturb(self, index: int, offsets: Tensor, label: int | None = None) -> Tensor:
        """Decode an image's capsule, by default the true one, plus each row of offsets [B,E]."""
        assert self.capsules is not None
        label = int(self.labels[index]) if label is None else label
        capsules = self.capsules[index].repeat(len(offsets), 1, 1)
        capsules[:, label] += offsets
        return self.decode(capsules, torch.full([len(offsets)], label))

    def typical(self, label: int | None = None) -> int:
        """The index of the image most like the mean of its class, by default a middling class."""
        rows = self._by_lead(label)
        rows = self._by_lead(int(self.labels[rows[len(rows) // 2]]))
        if is_photo(self.images):  # whose mean is a blur, so go by the score
            return int(rows[len(rows) // 2])
        images = self.images[rows].flatten(1)
        # By angle, since distance from a blurred mean favours faint images.
        return int(rows[torch.cosine_similarity(images, images.mean(0, keepdim=True)).argmax()])

    def contested(self, label: int | None = None) -> int:
        """The index of an image, of this class or any, that is harder than nine out of ten."""
        rows = self._by_lead(label)
        return int(rows[len(rows) // 10])

    def _by_lead(self, label: int | None) -> Tensor:
        rows = self.leads.argsort(stable=True)
        return rows if label is None else rows[self.marks[rows, label]]


def observe(
    model: nn.Module,
    split: Split,
    class_names: Sequence[str],
    batch_size: int = 128,
    turns: Mapping[str, Turn] | None = None,
    source: Source | None = None,
    calibration: Any = None,
) -> Observations:
    """Run `model`, which should be in eval mode, on every image of `split`.

    The figures name the `source`, such as `Source("test")`.
    """
    images, source = as_input(split.images[:]), source or Source()
    if split.images.dtype != torch.uint8 and source.input.is_picture:  # the source does not say
        reader = {"method": "array", "normalize": split.mean_and_std()}
        source = replace(source, input=InputSpec.stored(images.shape[1:], reader))
    scores, capsules = infer(model, images.split(batch_size))
    about = turns or {}, batch_size, source, calibration
    return Observations(model, class_names, images, split.labels, scores, capsules, *about)


def in_turns(labels: Tensor) -> Tensor:
    """The rows of labels [N], with the classes taking turns."""
    ordered, rows = labels.sort(stable=True)
    turn = torch.arange(len(rows)) - torch.searchsorted(ordered, ordered)
    return rows[turn.argsort(stable=True)]


def sample(count: int, limit: int) -> Tensor:
    """Up to `limit` of `count` rows, in order. Random, as a split may be sorted by class."""
    same_every_time = torch.Generator().manual_seed(0)
    return torch.randperm(count, generator=same_every_time)[:limit].sort().values
