"""Pictures in a folder for each class."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from torch import Tensor
from tqdm import tqdm

from capsnet.data.user.examples import Examples, by_split, listed, split_named, warn
from capsnet.data.user.own import DEFAULT_SIZE, OwnDataModule, default_size
from capsnet.data.user.pictures import (
    fit_picture,
    is_picture,
    open_picture,
    pictures_in,
    visible_in,
)
from capsnet.errors import InputError

LAYOUT = "Give each class a folder, as in cats/1.jpg or train/cats/1.jpg."


class FolderDataModule(OwnDataModule):
    """`path/CLASS/`, or `path/train/CLASS/` with or without `val/` and `test/` beside it."""

    def find(self) -> dict[str, Examples]:
        if not self.path.is_dir():
            raise InputError(f"{self.path} is not a folder. For a CSV or .npz, use data=table.")
        folders = _folders_in(self.path)
        named = [folder for folder in folders if split_named(folder.name)]
        # A folder named train that holds pictures, beside car and ship, is a class.
        if not named or (named != folders and not any(map(_holds_classes, named))):
            return {"train": _find_classes(self.path)}
        splits = by_split(named)
        if strays := [f.name for f in folders if f not in named and any(pictures_in(f))]:
            raise InputError(
                f"{self.path} holds both splits ({listed(f.name for f in named)}) and other "
                f"folders of pictures ({listed(strays)}). Move those into a split, or away."
            )
        if "train" not in splits:
            raise InputError(f"{self.path} has no train folder. {LAYOUT}")
        return {split: _find_classes(folder) for split, folder in splits.items()}

    def load(self, parts: list[Examples]) -> list[Tensor]:
        size = self.image_size or default_size(open_picture(parts[0].images[0]).size[::-1])
        images = self._load(parts, size)
        if self.channels is None and all(map(_is_grey, images)):
            images = [each[:, :1].contiguous() for each in images]
        if (brightest := int(images[0].max())) <= 16:
            warn(
                f"The brightest training pixel is {brightest} of 255. If these are 16-bit pictures "
                "that use a part of their range, stretch them to all of it."
            )
        return images

    def _load(self, parts: list[Examples], size: tuple[int, int]) -> list[Tensor]:
        images = self.allocate(parts, (self.channels or 3, *size))
        must_match = self.image_size is None and size != DEFAULT_SIZE
        failures = []
        for path, image in _each(parts, images):
            try:
                picture = open_picture(path)
            except InputError as error:
                failures.append(str(error))
                continue
            if must_match and picture.size[::-1] != size:
                return self._load(parts, DEFAULT_SIZE)
            image.copy_(fit_picture(picture, image.shape))
        if failures:
            more = [f"{len(failures) - 10:,} more cannot be read."] if failures[10:] else []
            raise InputError("\n".join(sorted(failures)[:10] + more))
        return images


def _folders_in(folder: Path) -> list[Path]:
    return [path for path in visible_in(folder) if path.is_dir()]


def _holds_classes(folder: Path) -> bool:
    return len(_folders_in(folder)) > 1


def _shared_subfolders(folders: list[Path]) -> list[str]:
    """The names that all of `folders` hold, as they do in trainset/cat or in cat/train."""
    names = [{each.name for each in _folders_in(folder)} for folder in folders]
    return sorted(set.intersection(*names)) if all(map(_holds_classes, folders)) else []


def _find_classes(folder: Path) -> Examples:
    classes = {each.name: list(pictures_in(each)) for each in _folders_in(folder)}
    if not classes:
        raise InputError(f"{folder} holds no class folders. {LAYOUT}")
    if empty := [name for name, paths in classes.items() if not paths]:
        raise InputError(
            f"These class folders in {folder} hold no pictures: {listed(empty)}. "
            "Add JPEG or PNG files, or remove the folders."
        )
    if len(classes) == 1 and _holds_classes(only := folder / next(iter(classes))):
        raise InputError(f"{folder} holds one folder, {only.name}. Point data.path at that one.")
    if shared := _shared_subfolders([folder / name for name in classes]):
        warn(
            f"The classes are taken to be {listed(classes)}, and the subfolders that each has "
            f"({listed(shared)}) are pooled. If those are classes or splits, arrange the pictures "
            "as train/CLASS/ and test/CLASS/."
        )
    if loose := [path.name for path in visible_in(folder) if is_picture(path)]:
        warn(f"Left out, since they are in no class folder of {folder}: {listed(loose)}.")
    paths = [path for members in classes.values() for path in members]
    labels = [name for name, members in classes.items() for _ in members]
    return Examples(folder, np.array(paths), np.array(labels))


def _each(parts: list[Examples], images: list[Tensor]) -> Iterator[tuple[Path, Tensor]]:
    """Each file and its place in `images`, with a progress bar if they take a while."""
    pairs = (
        (path, tensor[row])
        for part, tensor in zip(parts, images, strict=True)
        for row, path in enumerate(part.images)
    )
    total = sum(map(len, parts))
    yield from tqdm(pairs, "Reading pictures", total, leave=False, delay=2, disable=None)


def _is_grey(images: Tensor) -> bool:
    return images[:, 0].equal(images[:, 1]) and images[:, 0].equal(images[:, 2])
