"""MultiMNIST (section 6.1): two digits of different classes, laid over each other on 36×36."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from capsnet.core.memory import require_memory
from capsnet.data.batches import Batch, TrainingBatches
from capsnet.data.sets.mnist import FramedDigitsDataModule
from capsnet.data.splits import Split, Splits
from capsnet.data.transforms import CHUNK, Augmentation, fixed_draws, to_bytes
from capsnet.errors import InputError, require_counts

SHIFT = 4
SPREAD = 2  # two shifted digits reach about this much further on each side than one


class Partners:
    """Picks for an image another of a different class, each such image being equally likely."""

    def __init__(self, labels: Tensor) -> None:
        self.labels, self.by_class = labels, labels.argsort(stable=True)
        self.sizes = labels.bincount()
        self.starts = self.sizes.cumsum(0) - self.sizes

    def __call__(self, rows: Tensor, draws: Tensor) -> Tensor:
        """The partner of each of rows [B], as decided by draws [B] in [0, 1)."""
        label = self.labels[rows]
        others = len(self.labels) - self.sizes[label]
        place = (draws * others).long().minimum(others - 1)
        return self.by_class[place + self.sizes[label] * (place >= self.starts[label])]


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


class MultiMNISTDataModule(FramedDigitsDataModule):
    """Both digits of a pair come from one split. Training makes new pairs in every epoch."""

    training_batches = PairBatches
    augmentation = Augmentation(SHIFT)

    def __init__(self, *arguments: Any, test_pairs: int = 2, **options: Any) -> None:
        super().__init__(*arguments, **options)
        require_counts(test_pairs=test_pairs)
        self.test_pairs = test_pairs

    def read(self) -> Splits:
        digits = self.framed(SHIFT)
        size = 3 * self.test_pairs * digits.test.images.numel()
        require_memory(size, f"data.test_pairs={self.test_pairs}", "Lower it.")
        return Splits(
            fixed_pairs(digits.train, 1),
            fixed_pairs(digits.val, 1),
            fixed_pairs(digits.test, self.test_pairs),
            digits.class_names,
            {"method": "handwriting", "margin": SHIFT - SPREAD, "objects": 2},
            source=digits.train,
        )


def fixed_pairs(digits: Split, each: int) -> Split:
    """`each` pairs for every digit. They are the same whatever the run's seed and augmentation."""
    if len(digits.labels.unique()) < 2:
        raise InputError("Pairs need two classes in every split. Raise data.val_size.")
    pairs = PairBatches(digits, CHUNK, Augmentation(SHIFT), seed=0, position=lambda: (0, 0))
    count, shape = each * len(digits), digits.images.shape[1:]
    draws = fixed_draws(count, pairs.draws)
    images, parts = (digits.images.new_empty(count, *lead, *shape) for lead in ([], [2]))
    labels = digits.labels.new_empty(count, 2)
    for rows in torch.arange(count).split(CHUNK):
        batch = pairs.make(rows % len(digits), draws[rows])
        images[rows], parts[rows] = to_bytes(batch.images), to_bytes(batch.targets)
        labels[rows] = batch.labels
    leading = torch.arange(count) % len(digits)
    both = torch.stack([leading, pairs.partners(leading, draws[:, 0])], dim=1)
    return Split(images, labels, parts, digits.hashes()[both, 0])
