"""The rows of a manifest as a tensor of images, which are held or read when they are asked for."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from capsnet.core.devices import send
from capsnet.core.workers import Workers
from capsnet.data.copies import FULL_DETAIL, find_copies, thumbnail
from capsnet.data.manifest import Manifest, digest_of
from capsnet.data.readers.depth import WHITE
from capsnet.data.readers.framing import Framing
from capsnet.data.readers.pictures import PictureFile, opaque
from capsnet.data.splits import Lazy
from capsnet.errors import InputError

CHUNK = 32  # examples that a worker reads at a time

Reader = Callable[[], PictureFile]  # fetches one example


class Decoded(NamedTuple):
    """What one example turned out to hold."""

    fingerprint: int
    thumbnail: np.ndarray
    size: tuple[int, int]  # height and width
    white: float | None  # in a file of more than 8 bits
    brightest: int
    pixels: np.ndarray | None
    source: np.ndarray | None  # the picture that training crops are cut from


@dataclass
class LazyImages(Lazy):
    dtype = torch.uint8
    rows: Manifest
    fetch: Callable[[str, int], PictureFile]  # from a source and its digest
    framing: Framing
    workers: Workers = field(default_factory=Workers)
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    decoded: list[Decoded] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)

    @property
    def shape_of_one(self) -> Sequence[int]:
        return self.framing.image_shape

    def __getitem__(self, rows: Tensor | slice) -> Tensor:
        return next(self.take([rows]))

    def read_all(self, hold: bool) -> "LazyImages":
        """The rows that can be read, with what each holds."""

        def job_for(rows: range) -> Callable[[], list[Any]]:
            return partial(_try, self.framing, [self.reader(row) for row in rows], hold)

        chunks = [range(len(self))[start : start + CHUNK] for start in range(0, len(self), CHUNK)]
        each = (result for chunk in self.workers.run(job_for, chunks) for result in chunk)
        results = list(tqdm(each, "Reading images", len(self), leave=False, delay=2, disable=None))
        good = np.array([isinstance(each, Decoded) for each in results], dtype=bool)
        failures = {self.rows.source[row]: results[row] for row in np.flatnonzero(~good)}
        return replace(self, decoded=results, failures=failures).select(good)

    def of(self, rows: Manifest) -> "LazyImages":
        """Those of `rows` that could be read."""
        place = {source: row for row, source in enumerate(self.rows.source)}
        failures = {each: self.failures[each] for each in rows.source if each not in place}
        rows = rows[np.array([each in place for each in rows.source], dtype=bool)]
        decoded = [self.decoded[place[each]] for each in rows.source]
        return replace(self, rows=rows, decoded=decoded, failures=failures)

    def select(self, rows: Any) -> "LazyImages":
        rows = np.arange(len(self))[np.asarray(rows)]
        return replace(self, rows=self.rows[rows], decoded=[self.decoded[row] for row in rows])

    def take(self, selections: Sequence[Tensor | slice]) -> Iterator[Tensor]:
        every = torch.arange(len(self))
        tasks = [every[each.cpu() if isinstance(each, Tensor) else each] for each in selections]
        workers = self.workers if len(self) and self.decoded[0].pixels is None else Workers()
        for rows, images in zip(tasks, workers.run(self._job_for, tasks), strict=True):
            yield send(torch.from_numpy(images).view(*rows.shape, *self.shape[1:]), self.device)

    def to(self, device: torch.device) -> "LazyImages":
        return replace(self, device=device)

    def fingerprints(self) -> Tensor:
        return torch.tensor([each.fingerprint for each in self.decoded], dtype=torch.int64)

    def originals(self) -> list[int]:
        """A number for each row, which its identical, resaved and resized copies share."""
        first, same = np.unique(self.fingerprints(), return_index=True, return_inverse=True)[1:]
        distinct, scale = self.select(first), self.framing.pixel_range
        full = Framing((1, FULL_DETAIL, FULL_DETAIL), "stretch", 0, scale, self.framing.deep_colour)
        thumbnails = np.array([each.thumbnail for each in distinct.decoded])
        sides = np.array([min(each.size) for each in distinct.decoded])

        def picture(row: int) -> Any:
            return opaque(full.open(distinct.reader(row)()))

        return find_copies(thumbnails, sides, picture)[same].tolist()

    def reader(self, row: int) -> Reader:
        return partial(self.fetch, self.rows.source[row], self.rows.digest[row])

    def _job_for(self, rows: Tensor) -> Callable[[], np.ndarray]:
        held = [(row, self.decoded[row].pixels) for row in rows.flatten().tolist()]
        each = [self.reader(row) if pixels is None else pixels for row, pixels in held]
        return partial(_views, self.framing, each)


# Workers run these. They return arrays, since tensors would fill a container's small /dev/shm.


def _views(framing: Framing, examples: Sequence[Reader | np.ndarray]) -> np.ndarray:
    images = np.empty((len(examples), *framing.image_shape), np.uint8)
    for image, each in zip(images, examples, strict=True):
        image[:] = framing.read(each())[1].numpy() if callable(each) else each
    return images


def _try(framing: Framing, readers: Sequence[Reader], hold: bool) -> list[Any]:
    results: list[Decoded | str] = []
    for read in readers:
        try:
            picture, image = framing.read(read())
        except InputError as error:
            results.append(str(error))
            continue
        pixels, source = image.numpy().copy(), framing.source(picture) if hold else None
        facts = thumbnail(opaque(picture)), picture.size[::-1], picture.info.get(WHITE)
        held = pixels if hold else None, None if source is None else np.asarray(source)
        results.append(Decoded(digest_of(pixels), *facts, int(pixels.max()), *held))
    return results
