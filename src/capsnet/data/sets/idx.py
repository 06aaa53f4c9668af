"""IDX, the file format of MNIST and its look-alikes."""

import math
import struct
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from capsnet.data.sets.raw import REPLACE, unzipped
from capsnet.data.splits import Split
from capsnet.errors import InputError

UNSIGNED_BYTES = b"\0\0\x08"  # then the number of axes, then each axis as a big-endian uint32


def read_idx(path: Path, axes: int) -> Tensor:
    """Read a uint8 array that should have this many axes."""
    with unzipped(path) as file:
        raw = file.read()
    header = 4 + 4 * axes
    if len(raw) < header or raw[:4] != UNSIGNED_BYTES + bytes([axes]):
        raise InputError(
            f"{path} is not an IDX file of {'labels' if axes == 1 else 'images'}. {REPLACE}"
        )
    shape = struct.unpack(f">{axes}I", raw[4:header])
    if len(raw) - header != math.prod(shape):
        raise InputError(
            f"{path} is truncated or damaged: its header promises {math.prod(shape):,} values, "
            f"and it holds {len(raw) - header:,}. {REPLACE}"
        )
    return torch.tensor(np.frombuffer(raw, np.uint8, offset=header).reshape(shape))


def read_idx_split(images_path: Path, labels_path: Path, classes: int) -> Split:
    images, labels = read_idx(images_path, axes=3), read_idx(labels_path, axes=1).long()
    if len(images) != len(labels) or not len(labels):
        raise InputError(
            f"{images_path} holds {len(images):,} images and {labels_path.name} holds "
            f"{len(labels):,} labels. Replace them with a matching pair that is not empty."
        )
    if (highest := int(labels.max())) >= classes:
        raise InputError(
            f"{labels_path} holds the label {highest}, but this data set's labels are 0 to "
            f"{classes - 1}. Replace the file."
        )
    return Split(images[:, None], labels)
