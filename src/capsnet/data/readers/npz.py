"""NumPy archives in Keras's layout (`x_train`, `y_train`) and MedMNIST's (`train_images`, …)."""

import zipfile
from pathlib import Path

import numpy as np
from numpy.lib.npyio import NpzFile

from capsnet.core.memory import require_memory
from capsnet.data.manifest import Manifest
from capsnet.data.readers.arrays import PixelRows
from capsnet.data.readers.cells import group_in
from capsnet.data.readers.names import SPLIT_WORDS, split_named, words
from capsnet.errors import InputError, listed

IMAGES = dict.fromkeys(["x", "images", "image", "data"], "images")
LABELS = dict.fromkeys(["y", "labels", "label", "targets", "target"], "labels")
LAYOUT = "Name them x_train and y_train, or train_images and train_labels, and so for val and test."


def read_npz(path: Path, groups: str | None = None, labelled: bool = True) -> list[PixelRows]:
    """Each split that the archive holds. `groups` names a third array beside `x` and `y`."""
    try:
        with zipfile.ZipFile(path) as listing:
            size = sum(member.file_size for member in listing.infolist())
    except zipfile.BadZipFile as error:
        raise InputError(f"{path} is truncated or no archive. Use numpy.savez.") from error
    require_memory(2 * size, f"Reading {path}", "Save fewer or smaller images, as uint8.")
    with path.open("rb") as file, NpzFile(file, allow_pickle=False) as archive:
        keys = _keys(path, archive.files, groups, labelled)
        return [_split(path, archive, split, **keys[split]) for split in sorted(keys)]


def _keys(path: Path, names: list[str], groups: str | None, labelled: bool) -> dict[str, dict]:
    roles = IMAGES | (LABELS if labelled else {"arr": "images"})  # NumPy's name for what has none
    roles |= {"_".join(words(groups)): "groups"} if groups else {}
    keys: dict[str, dict[str, str]] = {}
    for name in names:
        if role := roles.get("_".join(word for word in words(name) if word not in SPLIT_WORDS)):
            pair = keys.setdefault(split_named(name) or "train", {})
            if pair.setdefault(role, name) != name:
                raise InputError(f"{path} holds both {pair[role]} and {name}. Keep one.")
    for split, pair in (keys or {"train": {}}).items():
        for role in (role for role in roles.values() if role not in pair):
            fix = f"data.groups needs {groups}_{split}." if role == "groups" else LAYOUT
            raise InputError(f"{path} has no {split} {role} among {listed(names, 8)}. {fix}")
    return keys


def _split(
    path: Path, archive: NpzFile, split: str, images: str, labels: str = "", groups: str = ""
) -> PixelRows:
    pixels = _array(path, archive, images)
    if pixels.dtype.kind not in "buif" or pixels.ndim < 2:
        raise InputError(
            f"{images} in {path} is {pixels.dtype} of shape {list(pixels.shape)}. "
            "Save images as numbers, of shape [N,H,W] or [N,H,W,3]."
        )

    def column(name: str) -> list[str]:
        values = _array(path, archive, name)
        if values.shape[:1] != pixels.shape[:1]:
            raise InputError(
                f"{path} has {len(pixels):,} images in {images}, but {name} has the shape "
                f"{list(values.shape)}. Give it one value for each image."
            )
        if values.size != len(values):
            hot = values == 1
            if values.ndim != 2 or not np.all(hot.sum(axis=1) == 1) or np.any(values[~hot] != 0):
                raise InputError(f"{name} in {path} has several labels an image. Give each one.")
            values = hot.argmax(axis=1)
        values = np.char.decode(values, errors="replace") if values.dtype.kind == "S" else values
        return [str(each) for each in values.ravel().tolist()]

    def place(row: int) -> str:
        return f"{images}[{row}] in {path}"

    rows = Manifest.of_columns([f"{images}[{row}]" for row in range(len(pixels))], split=split)
    if groups:
        rows.group[:] = [group_in(cell, place(n), groups) for n, cell in enumerate(column(groups))]
    rows.label[:] = column(labels) if labels else ""
    return PixelRows(path, pixels.view(np.uint8) if pixels.dtype == bool else pixels, rows, place)


def _array(path: Path, archive: NpzFile, name: str) -> np.ndarray:
    try:
        return np.asarray(archive[name])
    except Exception as error:  # a damaged file fails in more ways than NumPy documents
        if "allow_pickle" in str(error):  # NumPy's own advice is to allow it
            raise InputError(
                f"{name} in {path} holds pickled objects, which could run code and are never "
                "loaded. Save it as an array of numbers or of text."
            ) from error
        raise InputError(f"{name} in {path} is damaged ({error}). Write it again.") from error
