"""The data of the paper's affine test (section 5.2).

All three train and validate on upright digits at random places on 40×40. Their test sets differ.
"""

import dataclasses
from pathlib import Path
from typing import Any

import torch

from capsnet.data.sets.affnist import read_affnist
from capsnet.data.sets.framed import CHUNK, FramedDigitsDataModule, fixed_draws
from capsnet.data.splits import Split, Splits
from capsnet.data.transforms import Augmentation, to_bytes
from capsnet.errors import InputError

MARGIN = 6
PLACED = Augmentation(shift=MARGIN)
AFFINE = Augmentation(shift=MARGIN, rotate=20, stretch=0.2, shear=0.2, keep_in_frame=True)


class PlacedMNISTDataModule(FramedDigitsDataModule):
    """Tests on upright digits too."""

    centred = False  # set before reading, this leaves each digit in the middle of its frame

    def __init__(self, *arguments: Any, shift: int = MARGIN, **options: Any) -> None:
        super().__init__(*arguments, shift=shift, **options)

    def read(self) -> Splits:
        digits = self.framed(MARGIN)
        if self.centred:
            return digits
        return dataclasses.replace(
            digits, val=moved(digits.val, PLACED), test=self.test(digits.test)
        )

    def test(self, digits: Split) -> Split:
        return moved(digits, PLACED)


class AffNISTStyleDataModule(PlacedMNISTDataModule):
    """Tests on MNIST's test digits, each rotated, stretched, sheared and placed once.

    This is not affNIST, and its figures are not comparable with affNIST's.
    """

    def test(self, digits: Split) -> Split:
        return moved(digits, AFFINE)


class AffNISTDataModule(PlacedMNISTDataModule):
    """Tests on affNIST's own files: `path` is a .mat file or a folder of them."""

    def __init__(self, *arguments: Any, path: str | Path | None = None, **options: Any) -> None:
        super().__init__(*arguments, **options)
        if not path:
            raise InputError(
                "data=affnist needs data.path: affNIST's test.mat, or its test_batches folder. "
                "data=affnist_style needs no such files."
            )
        self.path = Path(str(path)).expanduser()

    def test(self, digits: Split) -> Split:
        return read_affnist(self.path)


def moved(split: Split, augmentation: Augmentation) -> Split:
    """`split`, augmented once and always alike."""
    draws = fixed_draws(len(split), augmentation.draws)
    chunks = zip(split.images.split(CHUNK), draws.split(CHUNK), strict=True)
    return split.changed(torch.cat([to_bytes(augmentation(x / 255, u)) for x, u in chunks]))
