"""A hyperspectral scene: a cube of spectra, and a map of its pixels' classes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from capsnet.data.manifest import Manifest, digest_of
from capsnet.data.readers.array_files import arrays_in, is_numeric
from capsnet.data.readers.kinds import ARRAYS, preset_for
from capsnet.data.readers.names import visible_in
from capsnet.data.readers.record import Record, channels_first
from capsnet.data.windows import Windows, checked
from capsnet.errors import InputError, listed

NO_DATA = -9999, -32768


def read_scene(path: Path, label_files: Sequence[Path]) -> tuple[str, np.ndarray, np.ndarray]:
    """The cube's file name, the cube [bands,H,W] and the map [H,W], in which 0 is unlabelled."""
    beside = [*filter(ARRAYS.has, visible_in(path if path.is_dir() else path.parent))]
    cubes = [(f, x) for f in (beside if path.is_dir() else [path]) for x in _arrays(f, 3)]
    if len(cubes) != 1:
        several = f"Point data.path at one of {listed(file.name for file, _ in cubes)}."
        other = f"It takes [H,W,bands] as .mat, .npy or TIFF. {preset_for(path) * (not beside)}"
        raise InputError(f"{path} holds {len(cubes)} cubes. {several if cubes else other}")
    file, cube = cubes[0]
    sides = cube.shape[:2], cube.shape[1:]
    maps = [(f, x) for f in label_files or beside for x in _arrays(f, 2) if x.shape in sides]
    if len(maps := [(f, x) for f, x in maps if not (np.nan_to_num(x) % 1).any()]) != 1:
        raise InputError(
            f"The cube {file} is {list(cube.shape)}, and {len(maps)} maps of whole numbers fit it. "
            "Put one [H,W] beside it, or choose one with data.label_file=NAME."
        )
    labels = np.nan_to_num(maps[0][1]).astype(np.int64).clip(min=0)
    if labels.max() == 255 and 254 not in labels:  # the usual mark for no data
        labels[labels == 255] = 0
    return file.name, np.moveaxis(cube, -1, 0) if labels.shape == sides[0] else cube, labels


def read_cubes(path: Path, bands: int) -> list[np.ndarray]:
    """Those of a file to predict, each [bands,H,W]."""
    return [channels_first(each, 2, bands, f"The cube in {path}") for each in _arrays(path, 3)]


def patches(name: str, cube: np.ndarray, side: int) -> Windows:
    """The patch about every pixel, row by row. The scene's edges are repeated outwards."""
    if (lowest := cube.min()) in NO_DATA or lowest < -1e30:
        raise InputError(f"{name} has the no-data value {lowest}. Crop or fill in those pixels.")
    spectra = np.moveaxis(checked([Record(name, cube)])[0].values, 0, -1)
    places = np.argwhere(np.ones(spectra.shape[:2], dtype=bool))
    # With the place, since two pixels may well have one spectrum.
    digests = [digest_of(spectra[y, x].tobytes() + b"%d,%d" % (y, x)) for y, x in places.tolist()]
    rows = Manifest.of_columns((f"{name}[{y},{x}]" for y, x in places.tolist()), digest=digests)
    padded = np.ascontiguousarray(np.pad(spectra, [(side // 2,) * 2] * 2 + [(0, 0)], "edge"))
    values, corners, origins = map(torch.from_numpy, (padded, places, rows.digest))
    return Windows(rows, values, corners, (side, side), origins)


def _arrays(path: Path, axes: int) -> list[np.ndarray]:
    found = arrays_in([path] if ARRAYS.has(path) else []).values()
    return [each for each in found if each.ndim == axes and is_numeric(each)]
