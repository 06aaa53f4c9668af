"""Images as rows of a CSV file, or as arrays in an .npz file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from PIL import Image
from torch import Tensor

from capsnet.data.user.arrays import Table
from capsnet.data.user.csv_table import read_csv
from capsnet.data.user.examples import Examples, by_split
from capsnet.data.user.npz_table import read_npz
from capsnet.data.user.own import OwnDataModule, default_size
from capsnet.data.user.pictures import fit_picture, visible_in
from capsnet.errors import InputError


class TableDataModule(OwnDataModule):
    """A CSV file, an .npz file, or a folder of CSV files with the splits in their names.

    Args:
        shape: The axes of one stored image, such as [20,30], [28,28,3] or [3,32,32].
    """

    def __init__(
        self,
        path: str | Path | None = None,
        *,
        shape: Sequence[int] | None = None,
        label_file: None = None,  # the config shares these keys with data=folder
        groups: None = None,
        **options: Any,
    ) -> None:
        super().__init__(path, **options)
        if label_file is not None:
            raise InputError("data.label_file is for data=folder. A table holds its own labels.")
        if groups is not None:
            raise InputError(
                "data.groups is for picture files. Divide the table by group yourself, into "
                "train.csv, val.csv and test.csv."
            )
        match shape:
            case None:
                pass
            case [int(), int()] | [int(), int(), int()] if min(shape) > 0:
                pass
            case _:
                raise InputError(f"data.shape must be like [20,30] or [28,28,3], not {shape!r}.")
        self.shape = shape

    def find(self) -> dict[str, Examples]:
        return {
            split: table.examples(self.shape, self.pixel_range, self.keep_classes)
            for split, table in self._tables().items()
        }

    def load(self, parts: list[Examples]) -> list[Tensor]:
        size = self.image_size or default_size(*(part.images.shape[1:3] for part in parts))
        channels = self.channels or min(max(part.images.shape[3] for part in parts), 3)
        images = self.allocate(parts, (channels, *size))
        for part, tensor in zip(parts, images, strict=True):
            if part.images.shape[1:] == (*size, channels):
                tensor.numpy()[:] = part.images.transpose(0, 3, 1, 2)
                continue
            for row, pixels in enumerate(part.images):  # as prediction would fit a picture of it
                picture = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
                tensor[row] = fit_picture(picture, tensor.shape[1:])
        return images

    def _tables(self) -> dict[str, Table]:
        if self.path.is_dir():
            files = by_split(f for f in visible_in(self.path) if f.suffix.lower() == ".csv")
            if "train" not in files:
                raise InputError(
                    f"{self.path} holds no CSV file with train in its name. Point data.path at a "
                    "file, or use data=folder for pictures."
                )
            return {split: self._read_csv(file) for split, file in files.items()}
        if self.path.suffix.lower() == ".npz":
            return read_npz(self.path)
        if self.path.suffix.lower() not in (".csv", ".tsv", ".txt", ""):
            raise InputError(
                f"{self.path} is not a .csv or .npz file. Unpack it, or save it as one."
            )
        return {"train": self._read_csv(self.path)}

    def _read_csv(self, path: Path) -> Table:
        return read_csv(path, self.label_column, self.named_axes)
