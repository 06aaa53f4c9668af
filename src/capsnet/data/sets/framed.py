"""MNIST's digits in a larger frame: what the paper's sections 5.2 and 6 start from."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from capsnet.data.sets.mnist import MNISTDataModule, SampleDataModule
from capsnet.data.splits import Splits
from capsnet.errors import require_flags

CHUNK = 1000  # images that are held as floats at a time


class FramedDigitsDataModule(MNISTDataModule):
    """A base for data sets that are made from MNIST's digits, or with `sample` the bundled ones."""

    def __init__(self, *arguments: Any, sample: bool = False, **options: Any) -> None:
        super().__init__(*arguments, **options)
        require_flags(sample=sample)
        self.sample = sample

    def framed(self, margin: int) -> Splits:
        """The digits, centred, with `margin` more pixels of black on each side."""
        digits = SampleDataModule().read() if self.sample else MNISTDataModule.read(self)
        train, val, test = (
            part.changed(pad(part.images, [margin] * 4))
            for part in (digits.train, digits.val, digits.test)
        )
        preparation = {"method": "handwriting", "margin": margin}
        return Splits(train, val, test, digits.class_names, preparation)


def fixed_draws(count: int, width: int) -> Tensor:
    """Uniform numbers [count,width] in [0, 1) that no seed and no version of NumPy changes."""
    return torch.from_numpy(
        np.random.RandomState(0).randint(2**24, size=(count, width)) / 2**24
    ).float()
