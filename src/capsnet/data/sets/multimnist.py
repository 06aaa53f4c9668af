"""MultiMNIST (section 6.1): two digits of different classes, laid over each other on 36×36."""

from typing import Any

import torch

from capsnet.core.memory import require_memory
from capsnet.data.sets.framed import CHUNK, FramedDigitsDataModule, fixed_draws
from capsnet.data.sets.pairs import PairBatches
from capsnet.data.splits import Split, Splits
from capsnet.data.transforms import Augmentation, to_bytes
from capsnet.errors import InputError, require_counts

SHIFT = 4
SPREAD = 2  # two shifted digits reach about this much further on each side than one


class MultiMNISTDataModule(FramedDigitsDataModule):
    """Both digits of a pair come from one split. Training makes new pairs in every epoch.

    Args:
        test_pairs: The fixed test pairs that each test digit leads. The paper has 1,000.
    """

    training_batches = PairBatches

    def __init__(
        self, *arguments: Any, test_pairs: int = 2, shift: int = SHIFT, **options: Any
    ) -> None:
        super().__init__(*arguments, shift=shift, **options)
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
