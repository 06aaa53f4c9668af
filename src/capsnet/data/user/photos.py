"""Photos at their size: in proportion, cropped at random, and read from disk if they are many."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from capsnet.core.memory import host_memory, require_memory
from capsnet.core.workers import in_workers
from capsnet.data.batches import Batch, TrainingBatches
from capsnet.data.readers.framing import Framing, require_fit
from capsnet.data.splits import border_colour
from capsnet.data.user.examples import LazyExamples
from capsnet.data.user.pictures import FolderDataModule
from capsnet.errors import InputError, require_between, require_counts, require_flags

FEW = 200  # files, which are read sooner than workers start
MOST_HELD = 2e9  # bytes of decoded pictures, above which they stream unless told otherwise
MOST_WORKERS = 8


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
        require_fit(fit)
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
            some = LazyExamples(rows[:: len(rows) // 64 + 1], self.fetch, small).read_all(hold=True)
            colour = border_colour(some[:]) if len(some) else 0
            self.augmentation = replace(self.augmentation, fill=colour)
        self.preparation |= {"fit": self.fit, "fill": np.array(self.augmentation.fill).tolist()}
        return super().framing(shape)

    def load(self, examples: LazyExamples) -> LazyExamples:
        examples.least_area = area = 1 if self.model_framing else self.crop
        # A source takes about twice the bytes of a frame of its height: it is wider, and RGBX.
        needed = examples.shape.numel() * (1 + (area < 1) * 2 * min(1 / area, 4))
        stream = needed > min(MOST_HELD, host_memory() / 8) if self.stream is None else self.stream
        if not stream:
            require_memory(needed, f"Holding {len(examples):,} photos", "Set data.stream=true.")
        most, asked = min(torch.get_num_threads(), MOST_WORKERS), self.num_workers
        examples.workers = most * stream if asked is None else asked
        at_first = most * (len(examples) >= FEW) if asked is None else asked
        return examples.read_all(not stream, at_first)


class CroppedBatches(TrainingBatches):
    """Each image is a random crop of its photo. One more draw seeds it, whoever cuts it."""

    @property
    def draws(self) -> int:
        return self.augmentation.draws + 1

    def __iter__(self) -> Iterator[Batch]:
        files, plan = self.split.images, list(self.plan())
        tasks = [torch.stack([r, (2**24 * d[:, -1]).long()], dim=1).tolist() for r, d in plan]
        crops = in_workers(files.crops, tasks, files.workers)
        for images, (rows, draws) in zip(crops, plan, strict=True):
            images = self.augmentation(images.to(files.device) / 255, draws[:, :-1])
            yield Batch.of(images, self.split.labels[rows])
