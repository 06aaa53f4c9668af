"""Tiny files in smallNORB's format."""

import gzip
import struct
from itertools import product

import numpy as np

STEMS = {
    "training": "smallnorb-5x46789x9x18x6x2x96x96-training",
    "testing": "smallnorb-5x01235x9x18x6x2x96x96-testing",
}
TOYS = {"training": (4, 9), "testing": (0,)}
VIEWS = [(0, 30), (0, 4), (0, 6), (2, 28), (3, 0), (8, 18)]  # elevation and azimuth


def encoded(array, shape=None):
    shape = array.shape if shape is None else shape
    magic = 0x1E3D4C55 if array.dtype == np.uint8 else 0x1E3D4C54
    sizes = [*shape, 1, 1][: max(len(shape), 3)]
    return struct.pack(f"<{2 + len(sizes)}i", magic, len(shape), *sizes) + array.tobytes()


def arrays(part):
    """Noise, of two classes, for each toy and view."""
    rows = list(product((1, 4), TOYS[part], VIEWS))
    random = np.random.default_rng(len(rows))
    return {
        "dat": random.integers(100, 200, (len(rows), 2, 96, 96), dtype=np.uint8),
        "cat": np.array([label for label, _, _ in rows], "<i4"),
        "info": np.array([(toy, *view, 5) for _, toy, view in rows], "<i4"),
    }


def path(data_dir, part, kind):
    return data_dir / "smallNORB/raw" / f"{STEMS[part]}-{kind}.mat.gz"


def write(data_dir):
    (data_dir / "smallNORB/raw").mkdir(parents=True)
    for part in STEMS:
        for kind, array in arrays(part).items():
            path(data_dir, part, kind).write_bytes(gzip.compress(encoded(array), 0))
    return data_dir
