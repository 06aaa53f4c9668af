"""The MATLAB files of Tijmen Tieleman's affNIST."""

from pathlib import Path

import numpy as np
import torch
from scipy.io import loadmat

from capsnet.data.splits import Split
from capsnet.errors import InputError

SIDE = 40
FIX = "Use affNIST's test.mat or the files of its test_batches, unzipped."


def read_affnist(path: Path) -> Split:
    """The images of a .mat file, or of all those in a folder."""
    files = [path] if path.is_file() else sorted(path.glob("[!.]*.[mM][aA][tT]"))
    if not files:
        raise InputError(f"There is no .mat file at {path}. {FIX}")
    images, labels = map(np.concatenate, zip(*map(_read, files), strict=True))
    return Split(torch.from_numpy(images).contiguous(), torch.from_numpy(labels))


def _read(path: Path) -> tuple[np.ndarray, np.ndarray]:
    with path.open("rb") as file:
        try:
            contents = loadmat(file, variable_names=["affNISTdata"], simplify_cells=True)
        except Exception as error:  # a damaged file fails in more ways than SciPy documents
            raise InputError(f"{path} is truncated or not a MATLAB file. {FIX}") from error
    match contents:
        case {"affNISTdata": {"image": np.ndarray() as pixels, "label_int": classes}}:
            labels = np.ravel(classes)
        case _:
            raise InputError(f"{path} has no struct affNISTdata with image and label_int. {FIX}")
    if pixels.ndim == 1:  # SciPy squeezes a file of one image
        pixels = pixels[:, None]
    if pixels.shape != (SIDE**2, len(labels)) or not len(labels):
        raise InputError(
            f"{path} has an image array of {list(pixels.shape)} for {len(labels):,} labels, where "
            f"{SIDE**2} rows and a column for each label belong. {FIX}"
        )
    if pixels.dtype != np.uint8:
        raise InputError(f"{path} has pixels of {pixels.dtype}, not bytes from 0 to 255. {FIX}")
    if labels.dtype.kind not in "uif" or not np.isin(labels, range(10)).all():
        raise InputError(f"{path} has a label that is not a digit from 0 to 9. {FIX}")
    return pixels.T.reshape(-1, 1, SIDE, SIDE), labels.astype(np.int64)
