"""MNIST: the official files, and the sample that ships with the package."""

import math
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchvision import datasets

from capsnet.data.datamodule import ImageDataModule
from capsnet.data.sets.raw import REPLACE, fetch, unzipped
from capsnet.data.splits import Split, Splits
from capsnet.errors import InputError, require_counts

UNSIGNED_BYTES = b"\0\0\x08"  # in IDX. Then the number of axes, and each as a big-endian uint32
DIGITS = list("0123456789")
HANDWRITING = {"method": "handwriting"}


class MNISTDataModule(ImageDataModule):
    """The four IDX files in `data_dir/MNIST/raw`, which are downloaded if they are missing."""

    source = datasets.MNIST  # gives the folder's name, the files, their checksums and the mirrors
    class_names = DIGITS
    preparation = HANDWRITING

    def __init__(
        self,
        data_dir: str | Path = "data",
        *,
        val_size: int | None = None,
        mirrors: Sequence[str] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        if val_size is not None:
            require_counts(val_size=val_size)
        self.folder = Path(data_dir).expanduser() / self.source.__name__ / "raw"
        self.val_size = val_size
        self.mirrors = self.source.mirrors if mirrors is None else mirrors

    def read(self) -> Splits:
        hint = "data=mnist_sample needs no files."
        files = fetch(self.folder, dict(self.source.resources), self.mirrors, hint)
        train = read_idx_split(files[0], files[1], len(self.class_names))
        test = read_idx_split(files[2], files[3], len(self.class_names))
        if train.images.shape[1:] != test.images.shape[1:]:
            raise InputError(
                f"{files[0]} holds images of {list(train.images.shape[2:])} and {files[2].name} "
                f"of {list(test.images.shape[2:])}. Use files from one data set."
            )
        val_size = self.val_size or max(len(train) // 12, 1)
        return Splits(*train.hold_out(val_size), test, self.class_names, self.preparation)


class SampleDataModule(ImageDataModule):
    """5,000 digits from MNIST's training set, split by class into 3,500, 500 and 1,000."""

    def read(self) -> Splits:
        with np.load(Path(__file__).parents[1] / "mnist_sample.npz") as file:
            images, labels = torch.from_numpy(file["images"]), torch.from_numpy(file["labels"])
        rest, test = Split(images[:, None], labels.long()).hold_out(1000)
        return Splits(*rest.hold_out(500), test, DIGITS, HANDWRITING)


def read_idx(path: Path, axes: int) -> Tensor:
    """Read a uint8 array that should have this many axes."""
    with unzipped(path) as file:
        raw = file.read()
    header = 4 + 4 * axes
    if len(raw) < header or raw[:4] != UNSIGNED_BYTES + bytes([axes]):
        raise InputError(
            f"{path} is not an IDX file of {'labels' if axes == 1 else 'images'}. {REPLACE}"
        )
    shape = struct.unpack(f">{axes}I", raw[4:header])
    if len(raw) - header != math.prod(shape):
        raise InputError(
            f"{path} is truncated or damaged: its header promises {math.prod(shape):,} values, "
            f"and it holds {len(raw) - header:,}. {REPLACE}"
        )
    return torch.tensor(np.frombuffer(raw, np.uint8, offset=header).reshape(shape))


def read_idx_split(images_path: Path, labels_path: Path, classes: int) -> Split:
    images, labels = read_idx(images_path, axes=3), read_idx(labels_path, axes=1).long()
    if len(images) != len(labels) or not len(labels):
        raise InputError(
            f"{images_path} holds {len(images):,} images and {labels_path.name} holds "
            f"{len(labels):,} labels. Replace them with a matching pair that is not empty."
        )
    if (highest := int(labels.max())) >= classes:
        raise InputError(
            f"{labels_path} holds the label {highest}, but this data set's labels are 0 to "
            f"{classes - 1}. Replace the file."
        )
    return Split(images[:, None], labels)
