"""The data of the paper's affine test (section 5.2).

All three train and validate on upright digits at random places on 40×40. Their test sets differ.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.io import loadmat

from capsnet.data.sets.mnist import FramedDigitsDataModule
from capsnet.data.splits import Split, Splits
from capsnet.data.transforms import CHUNK, Augmentation, fixed_draws, to_bytes
from capsnet.errors import InputError

SIDE, MARGIN = 40, 6
FIX = "Use affNIST's test.mat or the files of its test_batches, unzipped."
PLACED = Augmentation(shift=MARGIN)
AFFINE = Augmentation(shift=MARGIN, rotate=20, stretch=0.2, shear=0.2, keep_in_frame=True)


class PlacedMNISTDataModule(FramedDigitsDataModule):
    """Tests on upright digits too."""

    augmentation = PLACED
    centred = False  # set before reading, this leaves each digit in the middle of its frame

    def read(self) -> Splits:
        digits = self.framed(MARGIN)
        if self.centred:
            return digits
        return replace(digits, val=moved(digits.val, PLACED), test=self.test(digits.test))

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


def read_affnist(path: Path) -> Split:
    """The images of a MATLAB file of Tijmen Tieleman's affNIST, or of all those in a folder."""
    files = [path] if path.is_file() else sorted(path.glob("[!.]*.[mM][aA][tT]"))
    if not files:
        raise InputError(f"There is no .mat file at {path}. {FIX}")
    images, labels = map(np.concatenate, zip(*map(_read_mat, files), strict=True))
    return Split(torch.from_numpy(images).contiguous(), torch.from_numpy(labels))


def _read_mat(path: Path) -> tuple[np.ndarray, np.ndarray]:
    with path.open("rb") as file:
        try:
            contents = loadmat(file, variable_names=["affNISTdata"], simplify_cells=True)
        except Exception as error:  # a damaged file fails in more ways than SciPy documents
            raise InputError(f"{path} is truncated or not a MATLAB file. {FIX}") from error
    match contents:
        case {"affNISTdata": {"image": np.ndarray() as pixels, "label_int": classes}}:
            labels = np.ravel(classes)
        case _:
            raise InputError(f"{path} has no struct affNISTdata with image and label_int. {FIX}")
    if pixels.ndim == 1:  # SciPy squeezes a file of one image
        pixels = pixels[:, None]
    if pixels.shape != (SIDE**2, len(labels)) or not len(labels):
        raise InputError(
            f"{path} has an image array of {list(pixels.shape)} for {len(labels):,} labels, where "
            f"{SIDE**2} rows and a column for each label belong. {FIX}"
        )
    if pixels.dtype != np.uint8:
        raise InputError(f"{path} has pixels of {pixels.dtype}, not bytes from 0 to 255. {FIX}")
    if labels.dtype.kind not in "uif" or not np.isin(labels, range(10)).all():
        raise InputError(f"{path} has a label that is not a digit from 0 to 9. {FIX}")
    return pixels.T.reshape(-1, 1, SIDE, SIDE), labels.astype(np.int64)
