"""MNIST: the official files, and the sample that ships with the package."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torchvision import datasets

from capsnet.data.datamodule import ImageDataModule
from capsnet.data.sets.idx import read_idx_split
from capsnet.data.sets.raw import fetch
from capsnet.data.splits import Split, Splits
from capsnet.errors import InputError, require_counts

DIGITS = list("0123456789")
HANDWRITING = {"method": "handwriting"}


class MNISTDataModule(ImageDataModule):
    """The four IDX files in `data_dir/MNIST/raw`, which are downloaded if they are missing.

    Args:
        val_size: Training images to hold out for validation. By default a twelfth: 5,000.
        mirrors: Where to download from. By default, where torchvision does.
    """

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
        if val_size >= len(train):
            raise InputError(
                f"data.val_size={val_size} leaves none of the {len(train):,} training images."
            )
        return Splits(*train.hold_out(val_size), test, self.class_names, self.preparation)


class SampleDataModule(ImageDataModule):
    """5,000 digits from MNIST's training set, split by class into 3,500, 500 and 1,000."""

    def read(self) -> Splits:
        with np.load(Path(__file__).parents[1] / "mnist_sample.npz") as file:
            images, labels = torch.from_numpy(file["images"]), torch.from_numpy(file["labels"])
        rest, test = Split(images[:, None], labels.long()).hold_out(1000)
        return Splits(*rest.hold_out(500), test, DIGITS, HANDWRITING)
