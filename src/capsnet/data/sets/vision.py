"""Public sets of colour images, with the addresses, checksums and readers of torchvision."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from torchvision import datasets
from torchvision.datasets.utils import check_integrity, extract_archive

from capsnet.data.datamodule import ImageDataModule
from capsnet.data.sets.files import REPLACE, fetch
from capsnet.data.splits import Split, Splits
from capsnet.data.transforms import trim
from capsnet.errors import InputError, require_counts


class TorchvisionDataModule(ImageDataModule):
    """A data set whose files sit directly in `data_dir`, and are downloaded if they are missing."""

    can_trim = True

    def __init__(
        self,
        data_dir: str | Path = "data",
        *,
        val_size: int = 5000,
        mirrors: Sequence[str] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        require_counts(val_size=val_size)
        self.folder = Path(data_dir).expanduser()
        self.val_size, self.mirrors = val_size, mirrors

    def fetch(self, url: str, md5: str) -> Path:
        """The official file. No other is opened, since a pickle or an archive can run code."""
        home, _, name = url.rpartition("/")
        mirrors = [home] if self.mirrors is None else self.mirrors
        (path,) = fetch(self.folder, {name: md5}, mirrors, f"It is at {url}")
        if not check_integrity(path, md5):
            raise InputError(f"{path} is not the official file: its checksum differs. {REPLACE}")
        return path

    def divide(self, train: Split, test: Split, class_names: list[str]) -> Splits:
        if 2 * (pixels := self.augmentation.trim) >= min(train.images.shape[2:]):
            raise InputError(f"data.trim={pixels} leaves nothing of an image. Lower it.")
        whole, val = train.hold_out(self.val_size)
        train, val, test = (s.changed(trim(s.images, pixels)) for s in (whole, val, test))
        preparation = {"method": "resize", "trim": pixels}
        return Splits(train, val, test, class_names, preparation, source=whole)


class CIFAR10DataModule(TorchvisionDataModule):
    """`cifar-10-python.tar.gz`, or the folder `cifar-10-batches-py` that it unpacks to."""

    source = datasets.CIFAR10  # compares each file's checksum before it unpickles it

    def read(self) -> Splits:
        with suppress(RuntimeError):  # torchvision's word for a missing or changed file
            return self._read_unpacked()
        archive = self.fetch(self.source.url, self.source.tgz_md5)
        with FileLock(self.folder / ".unpack.lock"):
            with suppress(RuntimeError):  # another process may have unpacked it by now
                return self._read_unpacked()
            extract_archive(archive)
        return self._read_unpacked()

    def _read_unpacked(self) -> Splits:
        parts = [self.source(self.folder, train=train) for train in (True, False)]
        images = (torch.from_numpy(each.data).permute(0, 3, 1, 2).contiguous() for each in parts)
        train, test = map(Split, images, (torch.tensor(each.targets) for each in parts))
        return self.divide(train, test, parts[0].classes)


class SVHNDataModule(TorchvisionDataModule):
    """House numbers, from `train_32x32.mat` and `test_32x32.mat`."""

    source = datasets.SVHN

    def read(self) -> Splits:
        return self.divide(self._read("train"), self._read("test"), list("0123456789"))

    def _read(self, split: str) -> Split:
        url, _, md5 = self.source.split_list[split]
        self.fetch(url, md5)
        part = self.source(self.folder, split)
        return Split(torch.from_numpy(part.data).contiguous(), torch.from_numpy(part.labels))
