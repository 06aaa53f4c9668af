"""Picture files that stand in for a tensor of images, and are read when rows are asked for."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from capsnet.data.capacity import host_memory
from capsnet.data.splits import LazyImages, fingerprint
from capsnet.data.user.workers import in_workers
from capsnet.errors import InputError

MOST_HELD = 2e9  # bytes of decoded pictures, above which they stream unless told otherwise
MOST_WORKERS = 8
CHUNK = 32  # files that a worker checks at a time


class Decoded(NamedTuple):
    image: Tensor  # uint8 [C,H,W]
    white: float | None = None  # in a file of more than 8 bits
    source: Any = None  # the picture that training crops are cut from


@dataclass
class PhotoFiles(LazyImages):
    """uint8 [N,C,H,W]. `check` reads every file once, and says which of them cannot be read."""

    paths: list[Path]
    decode: Callable[[Path], Decoded]
    image_shape: Sequence[int]
    workers: int = 0
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    held: Tensor | None = None
    sources: list[Any] | None = None
    digests: list[int] = field(default_factory=list)
    whites: dict[Path, float] = field(default_factory=dict)
    brightest: int = 0

    @property
    def shape(self) -> torch.Size:
        return torch.Size([len(self.paths), *self.image_shape])

    def check(self, hold: bool, workers: int) -> dict[int, str]:
        """Drop the files that cannot be read, and return what is wrong with each of their rows."""
        paths, self.paths, failures = self.paths, [], {}
        chunks = [paths[start : start + CHUNK] for start in range(0, len(paths), CHUNK)]
        held = np.empty((len(paths) * hold, *self.image_shape), np.uint8)
        results = in_workers(partial(_try_each, self.decode, hold), chunks, workers)
        each = (result for chunk in results for result in chunk)
        bar = tqdm(each, "Reading pictures", len(paths), leave=False, delay=2, disable=None)
        sources = []
        for row, (result, path) in enumerate(zip(bar, paths, strict=True)):
            if isinstance(result, str):
                failures[row] = result
                continue
            if hold:
                held[len(self.paths)] = result.pixels
                sources.append(result.source)
            if result.white is not None:
                self.whites[path] = result.white
            self.paths.append(path)
            self.digests.append(result.digest)
            self.brightest = max(self.brightest, result.brightest)
        if hold:
            self.held, self.sources = torch.from_numpy(held[: len(self.paths)]), sources
        return failures

    def take(self, selections: Sequence[Tensor | slice]) -> Iterator[Tensor]:
        workers = self.workers if self.held is None else 0
        return (each.to(self.device) for each in in_workers(self._read, selections, workers))

    def to(self, device: torch.device) -> "PhotoFiles":
        return replace(self, device=device)

    def fingerprints(self) -> Tensor:
        return torch.tensor(self.digests, dtype=torch.int64)

    def max(self) -> int:
        return self.brightest

    def _read(self, rows: Tensor | slice) -> Tensor:
        if self.held is not None:
            return self.held[rows]
        chosen = torch.arange(len(self.paths))[rows]
        images = torch.empty(chosen.numel(), *self.image_shape, dtype=torch.uint8)
        for image, row in zip(images, chosen.flatten().tolist(), strict=True):
            image.copy_(self.decode(self.paths[row]).image)
        return images.view(*chosen.shape, *self.image_shape)


class _Checked(NamedTuple):
    digest: int
    brightest: int
    white: float | None
    pixels: np.ndarray | None  # no tensor, each of which would take a file descriptor to send
    source: Any


def _try_each(
    decode: Callable[[Path], Decoded], hold: bool, paths: Sequence[Path]
) -> list[_Checked | str]:
    results: list[_Checked | str] = []
    for path in paths:
        try:
            image, white, source = decode(path)
        except InputError as error:
            results.append(str(error))
            continue
        pixels = image.contiguous().numpy()
        kept = (pixels, source) if hold else (None, None)
        results.append(_Checked(fingerprint(pixels), int(pixels.max()), white, *kept))
    return results


def fits_in_memory(size: float) -> bool:
    return size <= min(MOST_HELD, host_memory() / 8)


def default_workers() -> int:
    """As many as torch has threads, which follows the job's share of the cores."""
    return min(torch.get_num_threads(), MOST_WORKERS)
