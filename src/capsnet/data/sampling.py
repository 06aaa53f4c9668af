"""Which images an epoch holds, and in what order."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from capsnet.errors import InputError, require_between, require_counts


@dataclass(frozen=True)
class Sampling:
    """By default an epoch is a shuffle of the training images.

    Args:
        balance: A class of n images is drawn in proportion to n^(1 − balance), so at 1 all classes
            are drawn equally often.
        min_epoch_size: An epoch goes through fewer images than this several times.
    """

    balance: float = 0
    min_epoch_size: int = 0

    def __post_init__(self) -> None:
        require_between(0, 1, balance=self.balance)
        require_counts(0, min_epoch_size=self.min_epoch_size)

    def epoch_size(self, count: int) -> int:
        return max(count, self.min_epoch_size)

    def repeats(self, count: int) -> bool:
        return bool(self.balance) or count < self.min_epoch_size

    def order(self, labels: Tensor, random: np.random.Generator) -> np.ndarray:
        """An epoch's rows. Each comes as often as its chance implies, rounded up or down."""
        shuffled = random.permutation(len(labels))
        if not self.repeats(len(labels)):
            return shuffled
        chances = np.ones(len(labels))
        if self.balance:
            if labels.numel() > len(labels):
                raise InputError("data.balance needs one label for each image. Set it to 0.")
            classes = labels.flatten().cpu().numpy()
            shuffled = shuffled[classes[shuffled].argsort(kind="stable")]  # so that sums are exact
            chances = np.bincount(classes)[classes[shuffled]] ** -float(self.balance)
        # Evenly spaced points on the chances, laid end to end.
        size, ends = self.epoch_size(len(labels)), chances.cumsum()
        points = (np.arange(size) + random.random()) * (ends[-1] / size)
        return random.permutation(shuffled[ends[:-1].searchsorted(points, side="right")])
