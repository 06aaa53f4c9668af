"""The file format of NORB, whose `.mat` files are not MATLAB's.

A header of little-endian int32 holds a magic number, the number of axes, and at least three sizes.
The values follow in row-major order.
"""

import math
import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from capsnet.data.sets.raw import REPLACE, unzipped
from capsnet.errors import InputError

BYTES, INTEGERS = 0x1E3D4C55, 0x1E3D4C54  # the magic numbers
# The magic number, the type of a value, and the shape of a row.
KINDS: dict[str, tuple[int, np.dtype, tuple[int, ...]]] = {
    "dat": (BYTES, np.dtype("u1"), (2, 96, 96)),
    "cat": (INTEGERS, np.dtype("<i4"), ()),
    "info": (INTEGERS, np.dtype("<i4"), (4,)),
}
CHUNK = 2**21  # bytes


def read_chunks(path: Path, kind: str) -> Iterator[Tensor]:
    """The rows of a file, a few at a time, so that no header decides how much memory is taken."""
    magic, dtype, row = KINDS[kind]
    axes, row_bytes = 1 + len(row), dtype.itemsize * math.prod(row)
    layout = struct.Struct(f"<{2 + max(axes, 3)}I")
    with unzipped(path) as file:
        header = file.read(layout.size)
        if len(header) < layout.size or layout.unpack(header)[:2] != (magic, axes):
            raise InputError(f"{path} is not a smallNORB {kind} file. {REPLACE}")
        count, *sizes = layout.unpack(header)[2 : 2 + axes]
        if tuple(sizes) != row or not count:
            wanted = ", ".join(map(str, ("N", *row)))
            raise InputError(
                f"{path} holds an array of {[count, *sizes]}, and a smallNORB {kind} file holds "
                f"[{wanted}] with N above 0. {REPLACE}"
            )
        damaged = f"{path} is truncated or damaged: its header promises {count:,} rows, and it"
        step = CHUNK // row_bytes
        for start in range(0, count, step):
            size = min(step, count - start) * row_bytes
            if len(raw := file.read(size)) < size:
                raise InputError(f"{damaged} holds {start + len(raw) // row_bytes:,}. {REPLACE}")
            yield torch.tensor(np.frombuffer(raw, dtype).reshape(-1, *row))
        if file.read(1):  # which also makes gzip compare its checksum
            raise InputError(f"{damaged} holds more. {REPLACE}")


def read_integers(path: Path, kind: str, columns: dict[str, range | tuple[int, ...]]) -> Tensor:
    """A `cat` or `info` file as int64 [N,columns]. `columns` gives each one's allowed values."""
    table = torch.cat(list(read_chunks(path, kind))).long().view(-1, len(columns))
    for (name, allowed), values in zip(columns.items(), table.T, strict=True):
        if len(wrong := values[~torch.isin(values, torch.tensor(allowed))]):
            raise InputError(
                f"{path} holds the {name} {int(wrong[0])}, which is not one of "
                f"{', '.join(map(str, allowed))}. {REPLACE}"
            )
    return table
