"""What a model makes of a set of images, gathered once for all the figures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from capsnet.analysis.source import Source
from capsnet.data import Split
from capsnet.data.splits import Turn
from capsnet.models.running import can_decode, infer, like_weights
from capsnet.tasks.calibration import Calibration
from capsnet.tasks.metrics import answers_for

PHOTO = 64  # pixels a side, from which an image is a photo and its single pixels say nothing


def is_photo(images: Tensor) -> bool:
    return min(images.shape[-2:]) >= PHOTO


def leads(scores: Tensor, labels: Tensor) -> Tensor:
    """The lowest true score less the best other score, so negative for a mistake: [N]."""
    return scores.gather(1, labels).amin(dim=1) - scores.scatter(1, labels, 0).amax(dim=1)


@dataclass(frozen=True)
class Observations:
    """A model and its answers for N images. The tensors are on the CPU, wherever the model is."""

    model: Any
    class_names: Sequence[str]
    images: Tensor  # [N,C,H,W] in 0..1
    labels: Tensor  # [N], or [N,K] if an image shows K objects
    scores: Tensor  # [N,J]
    capsules: Tensor | None  # [N,J,E], if the model has any
    turns: Mapping[str, Turn] = field(default_factory=dict)  # by class name, if the data has any
    batch_size: int = 128  # what is known to fit on the device
    source: Source = field(default_factory=Source)
    calibration: Calibration | None = None  # of the model, if it has one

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
        return answers_for(self.scores, self.objects).view_as(self.labels)

    @property
    def leads(self) -> Tensor:
        return leads(self.scores, self.objects)

    @property
    def has_poses(self) -> bool:
        """A CNN's capsule is just its score."""
        return self.capsules is not None and self.capsules.ndim == 3 and self.capsules.shape[2] > 1

    @property
    def can_decode(self) -> bool:
        return self.capsules is not None and can_decode(self.model)

    @torch.no_grad()
    def decode(self, capsules: Tensor, labels: Tensor) -> Tensor:
        """Capsules [B,J,E] and one label each, [B] -> images [B,C,H,W]."""
        capsules = like_weights(capsules, self.model)
        return self.model.decode(capsules, labels[:, None].to(capsules.device))[:, 0].float().cpu()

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
        return rows if label is None else rows[(self.objects[rows] == label).any(dim=1)]


def observe(
    model: nn.Module,
    split: Split,
    class_names: Sequence[str],
    batch_size: int = 128,
    turns: Mapping[str, Turn] | None = None,
    source: Source | None = None,
    calibration: Calibration | None = None,
) -> Observations:
    """Run `model`, which should be in eval mode, on every image of `split`.

    The figures name the `source`, such as `Source("test")`.
    """
    images = split.images / 255
    scores, capsules = infer(model, images.split(batch_size))
    about = turns or {}, batch_size, source or Source(), calibration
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
