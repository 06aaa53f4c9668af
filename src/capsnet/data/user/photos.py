"""Photos at their size: in proportion, cropped at random, and read from disk if they are many."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torchvision.transforms import RandomResizedCrop

from capsnet.core.devices import send
from capsnet.core.memory import host_memory, require_memory
from capsnet.core.workers import Workers
from capsnet.data.batches import Batch, TrainingBatches
from capsnet.data.readers.framing import BICUBIC, FITS, Framing
from capsnet.data.readers.pictures import fit_picture
from capsnet.data.splits import border_colour
from capsnet.data.user.examples import LazyImages, Reader
from capsnet.data.user.pictures import FolderDataModule
from capsnet.errors import (
    InputError,
    require_between,
    require_counts,
    require_flags,
    require_one_of,
)

FEW = 200  # files, which are read sooner than workers start
MOST_HELD = 2e9  # bytes of decoded pictures, above which they stream unless told otherwise
MOST_WORKERS = 8
RATIOS = 3 / 4, 4 / 3  # by which a random crop may distort, as in torchvision


class PhotoDataModule(FolderDataModule):
    """The layouts of `FolderDataModule`, for pictures of more than a few dozen pixels a side.

    A split's `images` are read when they are indexed: `splits.val.images[:]` is the tensor.
    """

    is_lazy = True

    def __init__(
        self,
        path: str | Path | None = None,
        *,
        image_size: int | Sequence[int] = 160,
        channels: int = 3,
        fit: str = "stretch",
        crop: float = 1.0,
        stream: bool | None = None,
        num_workers: int | None = None,
        **options: Any,
    ) -> None:
        super().__init__(path, image_size=image_size, channels=channels, **options)
        if self.image_size is None or self.channels is None:
            raise InputError("Photos need a data.image_size such as 160, and data.channels=3 or 1.")
        require_one_of(FITS, "data.fit", fit)
        require_between(0.01, 1, crop=crop)
        require_counts(0, num_workers=num_workers or 0)
        require_flags(stream=False if stream is None else stream)
        self.fit, self.crop, self.stream, self.num_workers = fit, crop, stream, num_workers
        if crop < 1:
            self.training_batches = CroppedBatches

    def framing(self, shape: Sequence[int]) -> Framing:
        if self.augmentation.fill is None:  # padding needs it before there is a split
            small = Framing((self.channels or 3, 32, 32), "stretch", 0, self.pixel_range)
            rows = self.found.of("train")
            some = LazyImages(rows[:: len(rows) // 64 + 1], self.fetch, small).read_all(hold=True)
            colour = border_colour(some[:]) if len(some) else 0
            self.augmentation = replace(self.augmentation, fill=colour)
        self.preparation |= {"fit": self.fit, "fill": np.array(self.augmentation.fill).tolist()}
        framing = super().framing(shape)
        return Cropping(**vars(framing), least_area=self.crop) if self.crop < 1 else framing

    def load(self, examples: LazyImages) -> LazyImages:
        area = 1 if self.model_framing else self.crop
        # A source may be wider than a frame of its height, so allow it twice the bytes.
        needed = examples.shape.numel() * (1 + (area < 1) * 2 * min(1 / area, 4))
        stream = needed > min(MOST_HELD, host_memory() / 8) if self.stream is None else self.stream
        if not stream:
            require_memory(needed, f"Holding {len(examples):,} photos", "Set data.stream=true.")
        most, asked = min(torch.get_num_threads(), MOST_WORKERS), self.num_workers
        worthwhile = stream or len(examples) >= FEW
        examples.workers = Workers(most * worthwhile if asked is None else asked)
        examples = examples.read_all(hold=not stream)
        return examples if stream or area < 1 else replace(examples, workers=Workers())


@dataclass(frozen=True)
class Cropping(Framing):
    """A framing whose training images are torchvision's random resized crops."""

    least_area: float = 1

    def source(self, picture: Image.Image) -> Image.Image:
        """The picture to cut crops from, with no more detail than the smallest of them shows."""
        picture, zoom = self._in_colours(picture), min(self.least_area**-0.5, 2)
        size = round(zoom * self.size[0]), round(zoom * self.size[1])
        if self.fit != "crop":
            return self._covering(picture, size)
        scale = min(max(size[0] / picture.width, size[1] / picture.height), 1)
        return picture.resize([math.ceil(scale * side) for side in picture.size], BICUBIC)

    def crop(self, source: Image.Image, seed: int) -> Tensor:
        """A crop of a `source`, as `seed` decides: uint8 [C,H,W]."""
        aspect = self.size[0] / self.size[1]
        # Areas count from the largest crop of the frame's proportions, whatever the picture's are.
        largest = min(aspect * source.height / source.width, source.width / source.height / aspect)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            top, left, height, width = RandomResizedCrop.get_params(
                source, [self.least_area * largest, largest], [aspect * each for each in RATIOS]
            )
        box = left, top, left + width, top + height
        return fit_picture(source.resize(self.size, BICUBIC, box), self.image_shape)


class CroppedBatches(TrainingBatches):
    """Each image is a random crop of its photo. One more draw seeds it, whoever cuts it."""

    @property
    def draws(self) -> int:
        return self.augmentation.draws + 1

    def __iter__(self) -> Iterator[Batch]:
        photos, plan = self.split.images, list(self.plan())
        crops = map(torch.from_numpy, photos.workers.run(partial(_job_for, photos), plan))
        for images, (rows, draws) in zip(crops, plan, strict=True):
            images, rows, draws = (send(each, photos.device) for each in (images, rows, draws))
            yield Batch.of(self.augmentation(images / 255, draws[:, :-1]), self.split.labels[rows])


def _job_for(photos: LazyImages, step: tuple[Tensor, Tensor]) -> Callable[[], np.ndarray]:
    rows, draws = step
    held = [(row, photos.decoded[row].source) for row in rows.tolist()]
    sources = [photos.reader(row) if source is None else source for row, source in held]
    return partial(_crops, cast(Cropping, photos.framing), sources, 2**24 * draws[:, -1].numpy())


def _crops(
    framing: Cropping, sources: Sequence[Reader | np.ndarray], seeds: np.ndarray
) -> np.ndarray:
    crops = []
    for each, seed in zip(sources, seeds, strict=True):
        source = framing.source(framing.open(each())) if callable(each) else Image.fromarray(each)
        crops.append(framing.crop(source, int(seed)))
    return np.stack(crops)
