"""Named arrays in Keras's layout (`x_train`, `y_train`) and MedMNIST's (`train_images`, …)."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from capsnet.core.labels import JOIN
from capsnet.data.manifest import Manifest
from capsnet.data.readers.array_files import arrays_in, is_numeric
from capsnet.data.readers.arrays import PixelRows
from capsnet.data.readers.cells import group_in
from capsnet.data.readers.names import SPLIT_WORDS, split_named, words
from capsnet.errors import InputError, listed

IMAGES = dict.fromkeys(["x", "images", "image", "data", "signals", "series"], "images")
LABELS = dict.fromkeys(["y", "labels", "label", "targets", "target"], "labels")
LAYOUT = "Name them x_train and y_train, or train_images and train_labels, and so for val and test."


def read_npz(path: Path, groups: str | None = None, labelled: bool = True) -> list[PixelRows]:
    """Each split that the archive holds. `groups` names a third array beside `x` and `y`."""
    return list(split_arrays(path, arrays_in([path]), groups, labelled))


def role_of(name: str) -> str:
    """An array's name without its split: `x` of `X_train`."""
    return "_".join(word for word in words(name) if word not in SPLIT_WORDS)


def split_arrays(
    path: Path, arrays: Mapping[str, np.ndarray], groups: str | None, labelled: bool
) -> Iterator[PixelRows]:
    roles = IMAGES | (LABELS if labelled else {"arr": "images"})  # NumPy's name for what has none
    roles |= {role_of(groups): "groups"} if groups else {}
    keys: dict[str, dict[str, str]] = {}
    for name in arrays:
        if role := roles.get(role_of(name)):
            pair = keys.setdefault(split_named(name) or "train", {})
            if pair.setdefault(role, name) != name:
                raise InputError(f"{path} holds both {pair[role]} and {name}. Keep one.")
    for split, pair in sorted((keys or {"train": {}}).items()):
        for role in (role for role in roles.values() if role not in pair):
            fix = f"data.groups needs {groups}_{split}." if role == "groups" else LAYOUT
            raise InputError(f"{path} has no {split} {role} among {listed(arrays, 8)}. {fix}")
        yield _split(path, arrays, split, **pair)


def _split(
    path: Path,
    arrays: Mapping[str, np.ndarray],
    split: str,
    images: str,
    labels: str = "",
    groups: str = "",
) -> PixelRows:
    pixels = arrays[images]
    if not is_numeric(pixels) or pixels.ndim < 2:
        raise InputError(
            f"{images} in {path} is {pixels.dtype} of shape {list(pixels.shape)}. "
            "Save images as numbers, of shape [N,H,W] or [N,H,W,3], and series as [N,C,T]."
        )

    def column(name: str) -> list[str]:
        if (values := arrays[name]).shape[:1] != pixels.shape[:1]:
            raise InputError(
                f"{path} has {len(pixels):,} examples in {images}, but {name} has the shape "
                f"{list(values.shape)}. Give it one value for each example."
            )
        if values.size != len(values):
            if values.ndim != 2 or not np.isin(values, [0, 1]).all():
                raise InputError(
                    f"{name} in {path} has several values an example. Give each a class, or a 0 or "
                    "1 for every class."
                )
            return [JOIN.join(map(str, np.flatnonzero(row))) or JOIN for row in values]
        values = np.char.decode(values, errors="replace") if values.dtype.kind == "S" else values
        return [str(each) for each in values.ravel().tolist()]

    def place(row: int) -> str:
        return f"{images}[{row}] in {path}"

    rows = Manifest.of_columns([f"{images}[{row}]" for row in range(len(pixels))], split=split)
    if groups:
        rows.group[:] = [group_in(cell, place(n), groups) for n, cell in enumerate(column(groups))]
    rows.label[:] = column(labels) if labels else ""
    return PixelRows(path, pixels.view(np.uint8) if pixels.dtype == bool else pixels, rows, place)
