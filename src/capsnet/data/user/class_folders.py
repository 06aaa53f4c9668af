"""Pictures that are labelled by their folders: CLASS/, or train/CLASS/ and test/CLASS/."""

from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np

from capsnet.data.user.cells import doubtful, keep_key
from capsnet.data.user.examples import Examples, by_split, listed, split_named, warn, words
from capsnet.data.user.pictures import is_clutter, is_picture, pictures_in, visible_in
from capsnet.errors import InputError

LAYOUT = (
    "Give each class a folder, as in cats/1.jpg or train/cats/1.jpg, or add a CSV file with the "
    "columns filename and label."
)


def has_class_folders(root: Path, keep: Collection[str]) -> bool:
    """Whether the pictures seem sorted by class, and not loose or in images/, train/ or test/."""
    folders = [folder for folder in _folders_in(root) if any(pictures_in(folder))]
    if sum(map(is_picture, visible_in(root))) * 2 > sum(1 for _ in pictures_in(root)):
        return False
    others = [folder for folder in folders if not split_named(folder.name)]
    named = [folder for folder in folders if folder not in others]
    return (
        len(others) > 1
        or any(map(_holds_classes, named))
        or any(folder.name in keep for folder in others)
    )


def read_class_folders(root: Path, keep: Collection[str]) -> dict[str, Examples]:
    """The examples of each split. A folder named in `keep` is a class, whatever it looks like."""
    folders = _folders_in(root)
    named = [folder for folder in folders if split_named(folder.name)]
    # A folder named train that holds pictures, beside car and ship, is a class.
    if not named or (named != folders and not any(map(_holds_classes, named))):
        return {"train": _find_classes(root, keep)}
    splits = by_split(named)
    if strays := [f.name for f in folders if f not in named and any(pictures_in(f))]:
        raise InputError(
            f"{root} holds both splits ({listed(f.name for f in named)}) and other "
            f"folders of pictures ({listed(strays)}). Move those into a split, or away."
        )
    if "train" not in splits:
        raise InputError(f"{root} has no train folder. {LAYOUT}")
    return {split: _find_classes(folder, keep) for split, folder in splits.items()}


def _folders_in(folder: Path) -> list[Path]:
    return [path for path in visible_in(folder) if path.is_dir()]


def _holds_classes(folder: Path) -> bool:
    return len(_folders_in(folder)) > 1


def _shared_subfolders(folders: list[Path]) -> list[str]:
    """The names that all of `folders` hold, as they do in trainset/cat or in cat/train."""
    names = [{each.name for each in _folders_in(folder)} for folder in folders]
    return sorted(set.intersection(*names)) if all(map(_holds_classes, folders)) else []


def _find_classes(folder: Path, keep: Collection[str]) -> Examples:
    folders = _folders_in(folder) + _dotted_classes(folder, keep)
    classes = {each.name: list(pictures_in(each)) for each in folders}
    if not classes:
        raise InputError(f"{folder} holds no class folders. {LAYOUT}")
    if len(classes) == 1 and _holds_classes(only := folders[0]) and only.name not in keep:
        raise InputError(f"{folder} holds one folder, {only.name}. Point data.path at that one.")
    _refuse_wrapper(folder, classes, keep)
    if empty := [name for name, paths in classes.items() if not paths]:
        raise InputError(
            f"These class folders in {folder} hold no pictures: {listed(empty)}. "
            "Add JPEG or PNG files, or remove the folders."
        )
    if shared := _shared_subfolders(folders):
        warn(
            f"The classes are taken to be {listed(classes)}, and the subfolders that each has "
            f"({listed(shared)}) are pooled. If those are classes or splits, arrange the pictures "
            "as train/CLASS/ and test/CLASS/."
        )
    if loose := [path.name for path in visible_in(folder) if is_picture(path)]:
        warn(f"Left out, since they are in no class folder of {folder}: {listed(loose)}.")
    paths = [path for members in classes.values() for path in members]
    labels = [name for name, members in classes.items() for _ in members]
    # Only a warning, since a folder is more often named on purpose than a cell is.
    if doubts := doubtful(Counter(labels), keep):
        warn(
            f"Taken for classes in {folder}: "
            + listed(f"{name!r}, which looks like {why}" for name, why in doubts.items())
            + f". Move those folders away, or add {keep_key([*keep, *doubts])}."
        )
    return Examples(folder, np.array(paths), np.array(labels))


def _dotted_classes(folder: Path, keep: Collection[str]) -> list[Path]:
    """The hidden folders in `keep`. Any other that could be a class, such as .22, is reported."""
    dotted = [each for each in sorted(folder.glob(".*")) if each.is_dir() and not is_clutter(each)]
    if left := [each.name for each in dotted if each.name not in keep and any(pictures_in(each))]:
        warn(
            f"Left out, since a dot hides them: {listed(left)} in {folder}. "
            f"If they are classes, add {keep_key([*keep, *left])}."
        )
    return [each for each in dotted if each.name in keep]


def _refuse_wrapper(folder: Path, classes: Mapping[str, list[Path]], keep: Collection[str]) -> None:
    """Refuse a "class" that is the whole data set, as Dataset/CLASS/ is beside Examples/."""
    name = max(classes, key=lambda name: len(classes[name]))
    inner = [path.parent for path in classes[name] if path.parent != folder / name]
    if name in keep or len(set(inner)) < 2 or len(inner) < len(classes[name]) / 2:
        return
    others = [other for other in classes if other != name]
    beside = [path for other in others for path in classes[other]]
    within = sorted({parent.name for parent in inner})
    # Classes that are divided by patient, say, are all divided.
    alone = all(path.parent.parent == folder for path in beside)
    lowered = {other.lower() for other in others}
    doubt = (
        f"{folder / name} holds folders of pictures ({listed(within)}). If those are the classes, "
        f"and not {listed([name, *others])}, point data.path at it. "
        f"Otherwise add {keep_key([*keep, name])}."
    )
    if (
        "dataset" in words(name)
        or name.lower() in ("data", "images")
        or "examples" in lowered
        or (alone and "samples" in lowered)  # divided, they may be a class beside controls
        or (alone and (len(inner) > 3 * len(beside) or set(others) <= set(within)))
    ):
        raise InputError(doubt)
    if alone:
        warn(doubt)
