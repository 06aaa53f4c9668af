"""Photos at their size: in proportion, cropped at random, and read from disk if they are many."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, cast

import torch
from torch import Tensor

from capsnet.data.batches import Batch, TrainingBatches
from capsnet.data.capacity import require_memory
from capsnet.data.splits import Outline
from capsnet.data.user.depth import WHITE
from capsnet.data.user.examples import Examples
from capsnet.data.user.folder import FolderDataModule, require_readable
from capsnet.data.user.framing import Framing, require_fit
from capsnet.data.user.photo_files import Decoded, PhotoFiles, default_workers, fits_in_memory
from capsnet.data.user.workers import in_workers
from capsnet.errors import InputError, require_between, require_counts, require_flags

FEW = 200  # files, which are read sooner than workers start


class PhotoDataModule(FolderDataModule):
    """The layouts of `FolderDataModule`, for pictures of more than a few dozen pixels a side.

    A split's `images` are read when they are indexed: `splits.val.images[:]` is the tensor.

    Args:
        fit: How a photo of other proportions fills the frame: `crop`, `pad` or `stretch`.
        crop: The smallest area of a random resized crop, as a fraction. 1 turns cropping off.
        stream: Read from disk in every epoch. By default, only if memory would be short.
        num_workers: The processes that read. By default there are none for photos in memory.
    """

    def __init__(
        self,
        path: str | Path | None = None,
        *,
        image_size: int | Sequence[int] = 160,
        channels: int = 3,
        fit: str = "crop",
        crop: float = 1.0,
        stream: bool | None = None,
        num_workers: int | None = None,
        **options: Any,
    ) -> None:
        super().__init__(path, image_size=image_size, channels=channels, **options)
        if self.image_size is None or self.channels is None:
            raise InputError("Photos need a data.image_size such as 160, and data.channels=3 or 1.")
        require_fit(fit)
        require_between(0.01, 1, crop=crop)
        require_counts(0, num_workers=num_workers or 0)
        require_flags(stream=False if stream is None else stream)
        self.image_shape = (self.channels, *self.image_size)
        self.fit, self.crop, self.stream, self.num_workers = fit, crop, stream, num_workers
        if crop < 1:
            self.training_batches = CroppedBatches

    def preparation(self) -> dict[str, Any]:
        fill = self.augmentation.fill
        fill = list(fill) if isinstance(fill, Sequence) else fill
        return super().preparation() | {"fit": self.fit, "fill": fill}

    def outline(self) -> Outline:
        return super().outline()._replace(on_device=False)

    def _load(
        self, parts: list[Examples], size: tuple[int, int], pixel_range: Sequence[float] | None
    ) -> tuple[list[Tensor], dict[Path, float]]:
        framing = Framing(self.image_shape, self.fit, self.augmentation.fill, pixel_range)
        count, pixels = sum(map(len, parts)), math.prod(self.image_shape)
        # A source takes about twice the bytes of a frame of its height: it is wider, and RGBX.
        needed = pixels * (count + (self.crop < 1) * len(parts[0]) * 2 * min(1 / self.crop, 4))
        stream = not fits_in_memory(needed) if self.stream is None else self.stream
        if not stream:
            require_memory(needed, f"Holding {count:,} photos", "Set data.stream=true.")
        workers = default_workers() if self.num_workers is None else self.num_workers
        unasked = self.num_workers is None
        files, failures = [], list[str]()
        for part in parts:
            decode = Decoder(framing, self.crop if part is parts[0] else 1)
            each = PhotoFiles([*part.images], decode, self.image_shape)
            failures += each.check(
                not stream, 0 if unasked and len(part) < FEW else workers
            ).values()
            each.workers = 0 if unasked and not stream else workers
            files.append(each)
        require_readable(failures)
        return cast(list[Tensor], files), {p: w for each in files for p, w in each.whites.items()}


@dataclass(frozen=True)
class Decoder:
    framing: Framing
    least_area: float = 1

    def __call__(self, path: Path) -> Decoded:
        picture = self.framing.open(path)
        source = self.framing.source(picture, self.least_area) if self.least_area < 1 else None
        return Decoded(self.framing.view(picture), picture.info.get(WHITE), source)


class CroppedBatches(TrainingBatches):
    """Each image is a random crop of its photo. One more draw seeds it, whoever cuts it."""

    @property
    def draws(self) -> int:
        return self.augmentation.draws + 1

    def __iter__(self) -> Iterator[Batch]:
        files, plan = cast(PhotoFiles, self.split.images), list(self.plan())
        tasks = [(rows.tolist(), (2**24 * draws[:, -1]).long().tolist()) for rows, draws in plan]
        crops = in_workers(partial(_cut, files), tasks, files.workers)
        for images, (rows, draws) in zip(crops, plan, strict=True):
            images = self.augmentation(images.to(files.device) / 255, draws[:, :-1])
            yield Batch.of(images, self.split.labels[rows])


def _cut(files: PhotoFiles, task: tuple[list[int], list[int]]) -> Tensor:
    decoder, crops = cast(Decoder, files.decode), []
    framing, least_area = decoder.framing, decoder.least_area
    for row, seed in zip(*task, strict=True):
        if files.sources:
            source = files.sources[row]
        else:
            source = framing.source(framing.open(files.paths[row]), least_area)
        crops.append(framing.crop(source, least_area, seed))
    return torch.stack(crops)
