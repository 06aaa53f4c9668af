"""NumPy archives in Keras's layout (`x_train`, `y_train`) and MedMNIST's (`train_images`, …)."""

import zipfile
from pathlib import Path

import numpy as np
from numpy.lib.npyio import NpzFile

from capsnet.data.capacity import require_memory
from capsnet.data.user.arrays import Table
from capsnet.data.user.examples import SPLIT_WORDS, listed, split_named, words
from capsnet.errors import InputError

ROLES = {
    **dict.fromkeys(["x", "images", "image", "data"], "images"),
    **dict.fromkeys(["y", "labels", "label", "targets", "target"], "labels"),
}
LAYOUT = "Name them x_train and y_train, or train_images and train_labels, and so for val and test."


def read_npz(path: Path) -> dict[str, Table]:
    """The table of each split that the archive holds."""
    try:
        with zipfile.ZipFile(path) as listing:
            size = sum(member.file_size for member in listing.infolist())
    except zipfile.BadZipFile as error:
        raise InputError(
            f"{path} is truncated or not an .npz file. Write it with numpy.savez."
        ) from error
    require_memory(2 * size, f"Reading {path}", "Save fewer or smaller images, as uint8.")
    with path.open("rb") as file, NpzFile(file, allow_pickle=False) as archive:
        keys = _keys(path, archive.files)
        return {split: _table(path, archive, **pair) for split, pair in keys.items()}


def _keys(path: Path, names: list[str]) -> dict[str, dict[str, str]]:
    keys: dict[str, dict[str, str]] = {"train": {}}
    for name in names:
        if role := ROLES.get("_".join(word for word in words(name) if word not in SPLIT_WORDS)):
            pair = keys.setdefault(split_named(name) or "train", {})
            if pair.setdefault(role, name) != name:
                raise InputError(f"{path} holds both {pair[role]} and {name}. Keep one.")
    for split, pair in keys.items():
        if missing := [role for role in ("images", "labels") if role not in pair]:
            raise InputError(
                f"{path} has no {split} {missing[0]} among its arrays ({listed(names, 8)}). "
                + LAYOUT
            )
    return keys


def _table(path: Path, archive: NpzFile, images: str, labels: str) -> Table:
    pixels, classes = _array(path, archive, images), _array(path, archive, labels)
    if pixels.dtype.kind not in "buif" or pixels.ndim < 2:
        raise InputError(
            f"{images} in {path} is {pixels.dtype} of shape {list(pixels.shape)}. "
            "Save images as numbers, of shape [N,H,W] or [N,H,W,3]."
        )
    if classes.shape[:1] != pixels.shape[:1]:
        raise InputError(
            f"{path} has {len(pixels):,} images in {images}, but {labels} has the shape "
            f"{list(classes.shape)}. Give each image one label."
        )
    if classes.size != len(classes):
        hot = classes == 1
        if classes.ndim != 2 or not np.all(hot.sum(axis=1) == 1) or np.any(classes[~hot] != 0):
            raise InputError(
                f"{labels} in {path} has several labels an image. Give each image one class."
            )
        classes = hot.argmax(axis=1)
    texts = classes.ravel().tolist()
    texts = [each.decode(errors="replace") if type(each) is bytes else str(each) for each in texts]
    pixels = pixels.view(np.uint8) if pixels.dtype == bool else pixels
    return Table(path, pixels, texts, lambda row: f"{images}[{row}] in {path}")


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
