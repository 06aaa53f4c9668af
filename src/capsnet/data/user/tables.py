"""Images as rows of a table, or as arrays in an .npz file."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from capsnet.data.manifest import Manifest, digest_of
from capsnet.data.readers.arrays import as_picture
from capsnet.data.readers.cells import classes_in
from capsnet.data.readers.pixel_table import read_arrays
from capsnet.data.user.datamodule import UserDataModule
from capsnet.errors import InputError


class TableDataModule(UserDataModule):
    """A CSV, .xlsx or .npz file, or a folder of tables with the splits in their names."""

    def __init__(
        self,
        path: str | Path | None = None,
        *,
        shape: Sequence[int] | None = None,
        label_file: None = None,  # the config shares this key with data=folder
        **options: Any,
    ) -> None:
        super().__init__(path, **options)
        if label_file is not None:
            raise InputError("data.label_file is for data=folder. A table holds its own labels.")
        match shape:
            case None | [int(), int()] | [int(), int(), int()] if min(shape or [1]) > 0:
                self.shape = shape
            case _:
                raise InputError(f"data.shape must be like [20,30] or [28,28,3], not {shape!r}.")

    def find(self) -> Manifest:
        named_axes, parts, pixels = self.preparation.get("named_axes", True), [], dict[str, Any]()
        settings = self.encoding, self.label_column, self.division.key, named_axes
        scale = self.pixel_range or self.preparation.get("pixel_range")  # a trained model's
        places: list[Callable[[], str]] = []
        for each in read_arrays(self.path, *settings):
            if not (self.shape or self.model_shape):
                each.require_pictures()
            images = np.ascontiguousarray(each.images(self.shape, scale))
            pixels.update(zip(each.rows.source, images, strict=True))
            each.rows.digest[:] = [*map(digest_of, images)]
            places += [partial(each.place, row) for row in range(len(images))]
            parts.append(each.rows)
        self.fetch, rows = partial(_row, pixels), Manifest.join(parts)
        rows.label[:] = classes_in(rows.label.tolist(), lambda row: places[row](), self.keys())
        return rows


def _row(pixels: dict[str, np.ndarray], source: str, digest: int) -> Image.Image:
    return as_picture(pixels[source])
