"""A user's own data: a reader lists it, and its manifest is split once or taken from a run."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from capsnet.core.inputs import InputSpec
from capsnet.core.labels import JOIN
from capsnet.core.memory import require_memory
from capsnet.core.messages import warn
from capsnet.data.datamodule import ImageDataModule
from capsnet.data.manifest import SPLITS, UNUSED, Manifest
from capsnet.data.readers.cells import LabelKeys
from capsnet.data.readers.depth import DIM, common_range, require_pixel_range
from capsnet.data.readers.framing import Framing
from capsnet.data.readers.pictures import PictureFile
from capsnet.data.splits import Split, Splits
from capsnet.data.user.division import SplitSettings, class_names
from capsnet.data.user.examples import LazyImages
from capsnet.errors import InputError, require_counts, require_one_of
from capsnet.tasks.task import TASKS, Task

DEFAULT_SIZE = (32, 32)
KEPT_SIDES = range(17, 49)  # what two 9×9 convolutions can read, and routing can afford


class UserDataModule(ImageDataModule):
    """A data set at `path` whose shape and classes are inferred. A subclass reads one format."""

    fetch: Callable[[str, int], PictureFile]  # an example, from its source and its digest
    method = "resize"  # the `InputSpec`'s
    is_lazy = False  # whether a split's images are read only when they are indexed

    def __init__(
        self,
        path: str | Path | None = None,
        *,
        image_size: int | Sequence[int] | None = None,
        channels: int | None = None,
        val_fraction: float = SplitSettings.val_fraction,
        test_fraction: float = SplitSettings.test_fraction,
        groups: str | bool | None = None,
        folds: int | None = None,
        fold: int = 0,
        pixel_range: Sequence[float] | None = None,
        label_file: Any = None,
        label_column: Any = None,
        encoding: str | None = None,
        keep_classes: Sequence[str] = (),
        **options: Any,
    ) -> None:
        super().__init__(**options)
        if path in (None, ""):
            raise InputError("Say where the data is with data.path=PATH.")
        self.path = Path(str(path)).expanduser()
        if not self.path.exists():
            raise InputError(f"There is nothing at {self.path}. Check data.path.")
        require_one_of([None, 1, 3], "data.channels", channels)
        require_pixel_range(pixel_range)
        self.division = SplitSettings(val_fraction, test_fraction, groups, folds, fold)
        self.image_size = None if image_size is None else _height_and_width(image_size)
        self.channels, self.pixel_range, self.encoding = channels, pixel_range, encoding
        self.label_column = JOIN.join(as_texts(label_column)) or None
        self.label_files = [self._locate(name) for name in as_texts(label_file)]
        self.keep_classes = as_texts(keep_classes)
        self.preparation: dict[str, Any] = {"method": self.method}  # reading adds what it infers
        self.model_shape: Sequence[int] | None = None
        self.model_framing: Framing | None = None  # to score a model. What it refuses is skipped
        self._examples: LazyImages | None = None

    def find(self) -> Manifest:
        """Every example, with its label, its digest, and any split or group that it comes with."""
        raise NotImplementedError

    def keys(self) -> LabelKeys:
        found = self.label_files, self.label_column, self.encoding, self.keep_classes
        is_split = self.model_shape and self.method == "resize"  # by the run of a picture model
        subjects = self.division.groups is None and not is_split
        return LabelKeys(*found, self.task_name, self.division.key, subjects)

    @cached_property
    def task(self) -> Task:
        """Unless a key or a model names it, it is multi-label if any example has not one label."""
        labels = set(self.found.of(*SPLITS).label)
        is_several = any(not label or JOIN in label for label in labels)
        return TASKS[self.task_name or ("multilabel" if is_several else "multiclass")]

    def classes_of(self, rows: Manifest) -> set[str]:
        return {name for label in set(rows.label) for name in self.task.classes_in(label)}

    def divide(self, examples: Any) -> Manifest:
        noun = InputSpec.stored(examples.shape[1:], self.preparation).noun
        return self.division.apply(examples, self.task, self.inherited, self.notes, noun)

    def prepare_for(self, names: Sequence[str], shape: Sequence[int], preparation: dict) -> None:
        model = InputSpec.stored(shape, preparation)
        if model.kind != InputSpec.stored(shape, {"method": self.method}).kind:
            raise InputError(
                f"The model takes {model.noun}, which {type(self).__name__} does not read. "
                "Choose the kind of data= that it was trained on."
            )
        super().prepare_for(names, shape, preparation)
        self.keep_classes = list(dict.fromkeys([*self.keep_classes, *names]))
        # A subclass may change the images' shape after they are read.
        self.model_shape = shape if type(self).read is UserDataModule.read else None
        self.preparation, self.warnings = {**preparation}, []
        self.stored = self._examples = None
        for name in "windows", "found", "task", "manifest", "splits", "fingerprints":
            vars(self).pop(name, None)

    @cached_property
    def found(self) -> Manifest:
        return self.find()

    @cached_property
    def manifest(self) -> Manifest:
        used = self.found.split != UNUSED
        class_names(self.found[used], self.task, self.path)  # which refuses, before decoding
        rows = self.divide(self.examples(self.found[used]))
        return Manifest.join([*(rows.of(name) for name in (*SPLITS, UNUSED)), self.found[~used]])

    def read(self) -> Splits:
        names, parts = class_names(self.manifest, self.task, self.path), []
        names = self.preparation.get("names", names)  # masks have their own order
        whole = self.examples(self.manifest.of(*SPLITS))  # at once, for one shape and one scale
        for part in (whole.select(whole.rows.split == name) for name in SPLITS):
            images = part if self.is_lazy else part[:]
            labels = self.task.encode(part.rows.label, names)
            parts.append(Split(images, labels, digests=torch.from_numpy(part.rows.digest)))
        self._examples = None
        return Splits(parts[0], parts[1], parts[2], names, self.preparation)

    def examples(self, rows: Manifest) -> LazyImages:
        """The images of some rows. They are decoded again only if some have not been."""
        had = self._examples
        is_current = had is not None and self.model_framing in (None, had.framing)
        if not (had and is_current and {*had.rows.source, *had.failures} >= {*rows.source}):
            self._examples = had = self._decode(rows)
        refuse([] if self.model_framing else sorted(had.failures.values()))
        return had.of(rows)

    def framing(self, shape: Sequence[int]) -> Framing:
        self.preparation |= {"pixel_range": list(self.pixel_range)} if self.pixel_range else {}
        return Framing.stored(shape, self.preparation)

    def load(self, examples: LazyImages) -> LazyImages:
        job = f"Holding {len(examples):,} images of {'×'.join(map(str, examples.shape[1:]))}"
        fix = "Lower data.image_size, or use data=photos, which reads picture files from disk."
        require_memory(2 * examples.shape.numel(), job, fix)  # each, and then its split's tensor
        return examples.read_all(hold=True)

    def check_training(self, devices: int) -> None:
        if self.batch_size > (available := self.epoch_size):
            self.batch_size = 2 ** int(math.log2(available))  # which devices can share evenly
            warn(f"There are {available} training images, so a batch holds {self.batch_size}.")
        super().check_training(devices)

    def _locate(self, name: str) -> Path:
        folder = self.path if self.path.is_dir() else self.path.parent
        for path in filter(Path.is_file, [folder / name, Path(name).expanduser()]):
            return path
        raise InputError(f"There is no file {name} in {folder}. Check data.label_file.")

    def _decode(self, rows: Manifest) -> LazyImages:
        if self.model_framing:
            return self.load(LazyImages(rows, self.fetch, self.model_framing))
        # The first few suggest a shape, and the others may prove it wrong.
        few = LazyImages(rows[:8], self.fetch, self.framing((self.channels or 3, 1, 1)))
        framing = self.framing(self._shape_of(few.read_all(hold=False)))
        examples = self.load(LazyImages(rows, self.fetch, framing))
        whites = dict(zip(examples.rows.source, (r.white for r in examples.decoded), strict=True))
        if not framing.pixel_range and (scale := common_range(whites)):
            self.preparation["pixel_range"] = scale
        if (suited := self.framing(self._shape_of(examples))) != framing:
            examples = self.load(LazyImages(rows, self.fetch, suited))
        if (brightest := max((each.brightest for each in examples.decoded), default=255)) <= DIM:
            warn(
                f"The brightest pixel is {brightest} of 255. If these pictures use a part of their "
                "range, stretch them to all of it."
            )
        return examples

    def _shape_of(self, examples: LazyImages) -> tuple[int, ...]:
        sizes = {each.size for each in examples.decoded}
        is_kept = len(sizes) == 1 and all(side in KEPT_SIDES for side in min(sizes))
        is_grey = not any(np.ptp(each.thumbnail, axis=2).any() for each in examples.decoded)
        inferred = (1 if is_grey else 3, *(min(sizes) if is_kept else DEFAULT_SIZE))
        channels, *size = self.model_shape or inferred
        return self.channels or channels, *(self.image_size or size)


def refuse(faults: list[str]) -> None:
    if faults:
        more = len(faults) - 10
        raise InputError("\n".join(faults[:10] + [f"{more:,} more cannot be read."] * (more > 0)))


def as_texts(value: object) -> list[str]:
    """A key that takes one name, a list of them, or null."""
    if isinstance(value, Sequence) and not isinstance(value, str):
        return [str(each) for each in value]
    return [] if value is None else [str(value)]


def _height_and_width(size: int | Sequence[int]) -> tuple[int, int]:
    match size:
        case [height, width] | (int(height) as width):
            require_counts(image_size=height)
            require_counts(image_size=width)
            return height, width
    raise InputError(f"data.image_size must be like 32 or [24,48], not {size!r}.")
