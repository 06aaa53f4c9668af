"""Examples that are cut as needed from one large array: windows of series, patches of a scene."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from capsnet.core.devices import send
from capsnet.core.memory import require_memory
from capsnet.data.manifest import Manifest, digest_of
from capsnet.data.readers.record import Record
from capsnet.data.splits import Lazy
from capsnet.errors import InputError, listed

SPARE = 1.25  # a record of up to so many windows is one, and loses its ends


@dataclass(frozen=True)
class Windows(Lazy):
    by_row = "rows", "corners", "origins"
    rows: Manifest
    values: Tensor  # [*axes,C]
    corners: Tensor  # [N,axes]: where each window starts
    size: tuple[int, ...]
    origins: Tensor  # [N]: a hash of each one's whole recording, however that is cut

    @property
    def shape_of_one(self) -> Sequence[int]:
        return self.values.shape[-1], *self.size

    @property
    def nbytes(self) -> int:
        return self.values.nbytes

    def __getitem__(self, rows: Tensor | slice) -> Tensor:
        return self._all()[self.corners[rows].unbind(dim=-1)].contiguous()

    def views(self) -> Iterator[Tensor]:
        """Each window in turn. None is a copy."""
        return map(self._all().__getitem__, map(tuple, self.corners.tolist()))

    def take(self, selections: Sequence[Tensor | slice]) -> Iterator[Tensor]:
        device = self.corners.device
        return (
            self[send(rows, device) if isinstance(rows, Tensor) else rows] for rows in selections
        )

    def of(self, rows: Manifest) -> "Windows":
        place = {source: row for row, source in enumerate(self.rows.source)}
        return replace(self.select(np.array([place[x] for x in rows.source], int)), rows=rows)

    def to(self, device: torch.device) -> "Windows":
        return replace(self, values=self.values.to(device), corners=self.corners.to(device))

    def fingerprints(self) -> Tensor:
        return self.origins

    def _all(self) -> Tensor:
        """A view of the window at every corner: [*corners,C,*size]."""
        view = self.values
        for axis, side in enumerate(self.size):
            view = view.unfold(axis, side, 1)
        return view


def checked(records: Sequence[Record]) -> list[Record]:
    """As float32, without the NaN that pads a series at its end. Any other is refused."""
    result, bad = [], []
    for record in records:
        with np.errstate(over="ignore"):
            values = np.asarray(record.values, np.float32)
        if values.ndim == 2 and len(filled := np.flatnonzero(~np.isnan(values).all(axis=0))):
            values = values[:, : filled[-1] + 1]
        if not values.size:
            raise InputError(f"{record.source} holds no values. Remove it.")
        if not (finite := np.isfinite(values)).all():
            bad.append(f"{record.source} at {np.argwhere(~finite.all(axis=0))[0].tolist()}")
        result.append(replace(record, values=values))
    if bad:
        raise InputError(
            f"NaN or infinite values are in {listed(bad)}. Fill them in, or drop those."
        )
    return result


def cut(records: Sequence[Record], shape: Sequence[int], quiet: float = 0) -> Windows:
    """Each record as windows of `shape`. A short series repeats its last value to fill one.

    A window is left out unless it varies by more than `quiet` times the most in its record.
    """
    length, job = shape[1], f"Holding {len(records):,} examples of {list(shape)}"
    sizes = [max(math.prod(shape), each.values.size) for each in records]
    require_memory(12 * sum(sizes), job, "Lower data.window, or use fewer examples.")
    parts, rows, corners, origins, end = [], [], [], [], 0
    for record in records:
        values = record.values
        if values.shape != tuple(shape) and (values.ndim, len(values)) != (2, shape[0]):
            raise InputError(
                f"{record.source} has the shape {list(values.shape)}, channels first, where "
                f"{list(shape)} is expected. Only a series may differ, and only in its length."
            )
        starts = _starts(values, length, quiet)
        for start in starts:
            source = record.source + f"[{start}:{start + length}]" * (
                values.shape[1] > SPARE * length
            )
            digest = digest_of(np.ascontiguousarray(values[:, start : start + length]))
            rows.append((source, record.label, record.group or record.source, record.split, digest))
        origins += [digest_of(np.ascontiguousarray(values))] * len(starts)
        if (lacking := length - values.shape[1]) > 0:
            values = np.pad(values, [(0, 0), (0, lacking)], "edge")
        corners += [[end + start] + [0] * (values.ndim - 2) for start in starts]
        parts.append(np.moveaxis(values, 0, -1))
        end += values.shape[1]
    whole = torch.from_numpy(np.concatenate(parts))
    manifest = Manifest.of_columns(*zip(*rows, strict=True))
    return Windows(manifest, whole, torch.tensor(corners), tuple(shape[1:]), torch.tensor(origins))


def _starts(values: np.ndarray, length: int, quiet: float) -> list[int]:
    if (total := values.shape[1]) <= SPARE * length:
        return [max(total - length, 0) // 2]
    starts = np.linspace(0, total - length, math.ceil(total / length)).round().astype(int)
    # Flat windows would also be copies of each other, and tie all their recordings together.
    spreads = np.array(
        [np.ptp(values[:, start : start + length], axis=1).max() for start in starts]
    )
    return starts[spreads > quiet * spreads.max()].tolist() or [0]
