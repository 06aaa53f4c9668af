"""Laying two objects of different classes over each other."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from capsnet.data.batches import Batch, TrainingBatches


class Partners:
    """Picks for an image another of a different class, each such image being equally likely."""

    def __init__(self, labels: Tensor) -> None:
        self.labels, self.by_class = labels, labels.argsort(stable=True)
        self.sizes = labels.bincount()
        self.starts = self.sizes.cumsum(0) - self.sizes

    def __call__(self, rows: Tensor, draws: Tensor) -> Tensor:
        """The partner of each of rows [B], as decided by draws [B] in [0, 1)."""
        own = self.labels[rows]
        others = len(self.labels) - self.sizes[own]
        place = (draws * others).long().minimum(others - 1)
        return self.by_class[place + self.sizes[own] * (place >= self.starts[own])]


@dataclass
class PairBatches(TrainingBatches):
    """Each epoch gives every image a new partner, and augments the two apart."""

    @cached_property
    def partners(self) -> Partners:
        return Partners(self.split.labels)

    @property
    def draws(self) -> int:
        return 1 + 2 * self.augmentation.draws

    def make(self, rows: Tensor, draws: Tensor) -> Batch:
        both = self.split[torch.stack([rows, self.partners(rows, draws[:, 0])], dim=1)]
        each = draws[:, 1:].unflatten(1, (2, -1)).flatten(0, 1)
        parts = self.augmentation(both.images.flatten(0, 1) / 255, each).unflatten(0, (-1, 2))
        return Batch(parts.sum(dim=1).clamp(max=1), both.labels, parts)
