"""What a user's own data sets share: their keys, their image size and their splits."""

import math
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from capsnet.data.capacity import require_memory
from capsnet.data.datamodule import ImageDataModule
from capsnet.data.splits import Outline, Split, Splits
from capsnet.data.user.depth import require_pixel_range
from capsnet.data.user.examples import Examples, class_names, complete, warn
from capsnet.data.user.folds import divide
from capsnet.errors import InputError, require_between, require_counts

DEFAULT_SIZE = (32, 32)
TEST_FRACTION = 0.15
KEPT_SIDES = range(17, 49)  # what two 9×9 convolutions can read, and routing can afford


class OwnDataModule(ImageDataModule):
    """A data set at `path` whose shape and classes are inferred.

    Args:
        image_size: One side, or [height, width]. By default, images keep a size that they all
            share if its sides are 17 to 48 pixels, and become 32×32 otherwise.
        channels: 1 for grey or 3 for colour. By default, what the images have.
        val_fraction, test_fraction: The fraction of each class to hold out for a missing split.
        pixel_range: The values of black and white, in a table or in pictures of more than 8 bits.
        label_column: In a CSV file, the label's name, or `first` or `last`.
        keep_classes: Labels and folders that are classes, although they look like none.
        folds, fold: For cross-validation: the number of folds, and the one that is held out.
    """

    def __init__(
        self,
        path: str | Path | None = None,
        *,
        image_size: int | Sequence[int] | None = None,
        channels: int | None = None,
        val_fraction: float = 0.1,
        test_fraction: float = TEST_FRACTION,
        pixel_range: Sequence[float] | None = None,
        label_column: str | None = None,
        keep_classes: Sequence[str] = (),
        folds: int | None = None,
        fold: int = 0,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        if path in (None, ""):
            raise InputError("Say where the data is with data.path=PATH.")
        self.path = Path(str(path)).expanduser()
        if not self.path.exists():
            raise InputError(f"There is nothing at {self.path}. Check data.path.")
        if channels not in (None, 1, 3):
            raise InputError(f"data.channels must be 1 or 3, not {channels!r}.")
        require_between(0.001, 0.45, val_fraction=val_fraction, test_fraction=test_fraction)
        require_pixel_range(pixel_range)
        _require_fold(folds, fold)
        self.folds, self.fold = folds, fold
        self.image_size = None if image_size is None else _height_and_width(image_size)
        self.channels = channels
        self.fractions = {"test": test_fraction, "val": val_fraction}
        self.pixel_range = pixel_range
        self.label_column = None if label_column is None else str(label_column)
        self.keep_classes = as_texts(keep_classes)
        self.named_axes = True

    def find(self) -> dict[str, Examples]:
        """The examples under `train`, and under `val` and `test` if the files have those splits."""
        raise NotImplementedError

    def load(self, parts: list[Examples]) -> list[Tensor]:
        """The images of each part as uint8 [N,C,H,W], all of one shape."""
        raise NotImplementedError

    def follow(
        self, class_names: Sequence[str], pixel_range: Sequence[float] | None, named_axes: bool
    ) -> None:
        """Read the files as they were read for a model: what it learnt as a class is one."""
        self.keep_classes = list(dict.fromkeys([*self.keep_classes, *class_names]))
        self.named_axes = named_axes

    def trained_range(self) -> Sequence[float] | None:
        """The values that `load` took for black and white, if prediction has to know them."""
        return self.pixel_range

    @cached_property
    def found(self) -> dict[str, Examples]:
        return self.find()

    def divided(self) -> dict[str, Examples]:
        """The examples of all three splits."""
        if self.folds and "test" not in self.found and self.fractions["test"] != TEST_FRACTION:
            raise InputError(
                "The fold is the test split, so data.test_fraction has no use here. Leave it out."
            )
        if self.folds or self.found["train"].groups is not None:
            return divide(self.found, self.fractions, self.folds, self.fold)
        return complete(self.found, self.fractions)

    def read(self) -> Splits:
        names, splits = class_names(self.found), self.divided()
        del self.found  # a table's pixels need not be held twice
        parts = [splits[split] for split in ("train", "val", "test")]
        index = {name: number for number, name in enumerate(names)}
        train, val, test = (
            Split(images, torch.tensor([index[name] for name in part.labels]))
            for images, part in zip(self.load(parts), parts, strict=True)
        )
        return Splits(train, val, test, names, self.preparation())

    def preparation(self) -> dict[str, Any]:
        """How a picture file becomes an image like those that have been loaded."""
        preparation: dict[str, Any] = {"method": "resize"}
        if pixel_range := self.trained_range():
            preparation["pixel_range"] = list(pixel_range)
        if not self.named_axes:
            preparation["named_axes"] = False
        return preparation

    def outline(self) -> Outline:
        if self.image_size is None or "splits" in vars(self):
            return super().outline()
        # Scaling every image to a size that is then refused could take minutes.
        shape = (self.channels or 3, *self.image_size)
        return Outline(shape, len(class_names(self.found)), sum(map(len, self.found.values())))

    def check_training(self, devices: int) -> None:
        if self.batch_size > (available := self.epoch_size):
            self.batch_size = 2 ** int(math.log2(available))  # which devices can share evenly
            warn(f"There are {available} training images, so a batch holds {self.batch_size}.")
        super().check_training(devices)

    def allocate(self, parts: list[Examples], shape: Sequence[int]) -> list[Tensor]:
        count = sum(map(len, parts))
        require_memory(
            count * math.prod(shape),
            f"Holding {count:,} images of {'×'.join(map(str, shape))}",
            "Lower data.image_size, or use data=photos, which reads picture files from disk.",
        )
        return [torch.empty(len(part), *shape, dtype=torch.uint8) for part in parts]


def as_texts(value: object) -> list[str]:
    """A key that takes one name, a list of them, or null."""
    if value is None:
        return []
    if isinstance(value, Sequence) and not isinstance(value, str):
        return [str(each) for each in value]
    return [str(value)]


def default_size(*sizes: tuple[int, int]) -> tuple[int, int]:
    keep = len(set(sizes)) == 1 and all(side in KEPT_SIDES for side in sizes[0])
    return sizes[0] if keep else DEFAULT_SIZE


def _require_fold(folds: int | None, fold: int) -> None:
    require_counts(0, fold=fold)
    if folds is None and fold:
        raise InputError(f"data.fold={fold} needs the number of folds, as in data.folds=5.")
    if folds is not None:
        require_counts(2, folds=folds)
        if fold >= folds:
            raise InputError(f"data.fold runs from 0 to {folds - 1}, so it cannot be {fold}.")


def _height_and_width(size: int | Sequence[int]) -> tuple[int, int]:
    match size:
        case [height, width] | (int(height) as width):
            require_counts(image_size=height)
            require_counts(image_size=width)
            return height, width
    raise InputError(f"data.image_size must be like 32 or [24,48], not {size!r}.")
