"""Files of arrays: NumPy's, MATLAB's and TIFF. Opening one runs no code from it."""

import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import tifffile

from capsnet.core.memory import require_memory
from capsnet.errors import InputError


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """A damaged file fails in more ways than any library documents."""
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError as error:  # such as the samples that a header names
        raise InputError(f"{path} cannot be read without {error.filename}. Restore it.") from error
    except Exception as error:
        if "allow_pickle" in str(error):  # NumPy's own advice is to allow it
            raise InputError(
                f"{path} holds pickled objects, which could run code and are never loaded. "
                "Save it as arrays of numbers or of text."
            ) from error
        fix = "Save it with MATLAB's -v7." if "v7.3" in str(error) else "Write it again."
        raise InputError(f"{path} is truncated or damaged ({error}). {fix}") from error


def arrays_in(paths: Iterable[Path]) -> dict[str, np.ndarray]:
    """By name. That of a file's only, nameless array is the file's."""
    arrays: dict[str, np.ndarray] = {}
    for path in paths:
        with reading(path):
            for name, values in _load(path).items():
                if arrays.setdefault(name, values) is not values:
                    raise InputError(f"{path} and another file both hold {name}. Rename one.")
    return arrays


def is_numeric(values: np.ndarray) -> bool:
    return values.dtype.kind in "buif"


def tiff_series(path: Path) -> tuple[np.ndarray, str, tuple]:
    """All that are like the first, stacked, with the names of its axes and its extra samples."""
    with tifffile.TiffFile(path) as file:  # some programs write each page as a series
        first, *_ = parts = [each for each in file.series if each.shape == file.series[0].shape]
        require_memory(3 * first.nbytes * len(parts), f"Reading {path}", "Crop it.")
        return np.stack([x.asarray() for x in parts]), first.axes, first.keyframe.extrasamples


def _load(path: Path) -> dict[str, np.ndarray]:
    match path.suffix.lower():
        case ".npz":
            with zipfile.ZipFile(path) as listing:
                size = sum(member.file_size for member in listing.infolist())
            require_memory(2 * size, f"Reading {path}", "Save fewer or smaller examples.")
            with np.load(path, allow_pickle=False) as archive:
                return {name: np.asarray(archive[name]) for name in archive.files}
        case ".mat":
            from scipy.io import loadmat

            found = loadmat(path, squeeze_me=True)
            return {name: np.asarray(each) for name, each in found.items() if name[:2] != "__"}
        case ".tif" | ".tiff":
            return {path.stem: tiff_series(path)[0].squeeze()}
    return {path.stem: np.load(path, allow_pickle=False)}
