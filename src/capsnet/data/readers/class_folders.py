"""Files that are labelled by their folders: CLASS/, train/CLASS/ or CLASS/train/."""

from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path

from capsnet.core.messages import warn
from capsnet.data.manifest import Manifest
from capsnet.data.readers.cells import SPELLING, keep_key, suspect_labels
from capsnet.data.readers.kinds import FileKind, preset_for
from capsnet.data.readers.names import (
    by_split,
    is_clutter,
    is_split,
    split_named,
    visible_in,
    words,
)
from capsnet.errors import InputError, listed

LAYOUT = "Give each class a folder, as in cats/1.jpg, or add a CSV file with filename and label."


def has_class_folders(root: Path, keep: Collection[str], kind: FileKind) -> bool:
    """Whether the pictures seem sorted by class, and not loose or in images/, train/ or test/."""
    folders = [folder for folder in _folders_in(root) if any(kind.within(folder))]
    if sum(map(kind.has, visible_in(root))) * 2 > sum(1 for _ in kind.within(root)):
        return False
    others = [folder for folder in folders if not split_named(folder.name)]
    named = [folder for folder in folders if folder not in others]
    return len(others) > 1 or any(map(_holds_classes, named)) or any(f.name in keep for f in others)


def read_class_folders(root: Path, keep: Collection[str], kind: FileKind) -> Manifest:
    """In the order of their paths. A folder named in `keep` is a class, whatever it looks like."""
    if not any(kind.within(root)) and (preset := preset_for(root)):
        raise InputError(f"{root} holds no {kind.noun}. {preset}")
    folders = _folders_in(root)
    named = [folder for folder in folders if split_named(folder.name)]
    # A folder named train that holds pictures, beside car and ship, is a class.
    are_classes = named != folders and not any(map(_holds_classes, named))
    if not named or are_classes or all(folder.name in keep for folder in folders):
        return _splits_within(root, _classes(root, keep, kind, "train"))
    fix = f"If its folders are the classes, add {keep_key([each.name for each in folders])}."
    if not any(split_named(folder.name) == "train" for folder in named):
        raise InputError(f"{root} has no train folder. {fix}")
    splits = {split: _unwrapped(folder) for split, folder in by_split(named).items()}
    if strays := [f for f in folders if f not in named and _holds_classes(f)]:
        raise InputError(
            f"{root} holds both splits ({listed(f.name for f in named)}) and other folders of "
            f"classes ({listed(f.name for f in strays)}). Move those into a split, or away."
        )
    unlabelled = [f for f in folders if f not in named and any(kind.within(f))]
    if len(named) == 1 and len(unlabelled) > 1:  # as car/ and bus/ are beside train/metro/
        raise InputError(f"{named[0]} may be a class. If not, point data.path at it. {fix}")
    if misplaced := [f.name for f in unlabelled if (splits["train"] / f.name).is_dir()]:
        raise InputError(f"{listed(misplaced)} in {root} is in no split. Move it into one.")
    # Such as Kaggle's test/, whose labels are withheld.
    unlabelled += [f for s, f in splits.items() if s != "train" and not _folders_in(f)]
    if unlabelled:
        warn(f"Left out, since they hold no class folders: {listed(unlabelled)}.")
    labelled = {split: folder for split, folder in splits.items() if folder not in unlabelled}
    return Manifest.join(
        [_listing(root, _classes(f, keep, kind, s), s) for s, f in labelled.items()]
    )


def _listing(root: Path, classes: Mapping[str, list[Path]], split: object) -> Manifest:
    sources = ("/".join(p.parts[len(root.parts) :]) for paths in classes.values() for p in paths)
    labels = [name for name, paths in classes.items() for _ in paths]
    return Manifest.of_columns(sources, label=labels, split=split)


def _splits_within(root: Path, classes: Mapping[str, list[Path]]) -> Manifest:
    """CLASS/, in which CLASS/train/ and CLASS/test/ are splits."""
    found = _listing(root, classes, "train")
    named = [next(filter(is_split, source.split("/")[1:-1]), "") for source in found.source]
    if any(named) and (strays := found.source[[not name for name in named]].tolist()):
        raise InputError(
            f"The class folders of {root} hold splits ({listed(sorted({*named} - {''}))}), and "
            f"pictures in no split: {listed(strays)}. Move those into a split, or away."
        )
    return _listing(root, classes, [*map(split_named, named)]) if any(named) else found


def _unwrapped(folder: Path) -> Path:
    """Unpacking an archive often gives train/train/."""
    return folder / folder.name if _folders_in(folder) == [folder / folder.name] else folder


def _folders_in(folder: Path) -> list[Path]:
    return [path for path in visible_in(folder) if path.is_dir()]


def _holds_classes(folder: Path) -> bool:
    return len(_folders_in(folder)) > 1


def _classes(
    folder: Path, keep: Collection[str], kind: FileKind, split: str
) -> dict[str, list[Path]]:
    folders = _folders_in(folder) + _dotted_classes(folder, keep, kind)
    classes = {each.name: list(kind.within(each)) for each in folders}
    if not classes:
        raise InputError(f"{folder} holds no class folders. {LAYOUT}")
    if split == "train":  # a held-out split may lack classes
        _refuse_wrapper(folder, classes, keep)
        if empty := [name for name, paths in classes.items() if not paths and name not in keep]:
            raise InputError(
                f"Classes in {folder} hold no {kind.noun}: {listed(empty)}. Remove them."
            )
    if loose := [path.name for path in visible_in(folder) if kind.has(path)]:
        warn(f"Left out, since they are in no class folder of {folder}: {listed(loose)}.")
    doubts = suspect_labels(Counter({name: len(paths) for name, paths in classes.items()}), keep)
    doubt = (
        f"Of the class folders in {folder}, "
        + listed(f"{name!r} looks like {why}" for name, why in doubts.items())
        + f". Merge or move those folders, or add {keep_key([*keep, *doubts])}."
    )
    if any(why.startswith(SPELLING) for why in doubts.values()):
        raise InputError(doubt)
    if doubts:  # only a warning, since a folder is more often named on purpose than a cell is
        warn(doubt)
    return classes


def _dotted_classes(folder: Path, keep: Collection[str], kind: FileKind) -> list[Path]:
    """The hidden folders in `keep`. Any other that could be a class, such as .22, is reported."""
    dotted = [each for each in sorted(folder.glob(".*")) if each.is_dir() and not is_clutter(each)]
    if left := [each.name for each in dotted if each.name not in keep and any(kind.within(each))]:
        warn(
            f"Left out, since a dot hides them: {listed(left)} in {folder}. "
            f"If they are classes, add {keep_key([*keep, *left])}."
        )
    return [each for each in dotted if each.name in keep]


def _refuse_wrapper(folder: Path, classes: Mapping[str, list[Path]], keep: Collection[str]) -> None:
    """Refuse a "class" that is the whole data set, as Dataset/CLASS/ is beside Examples/."""
    name = max(classes, key=lambda name: len(classes[name]))
    if len(classes) == 1 and _holds_classes(folder / name) and name not in keep:
        raise InputError(f"{folder} holds one folder, {name}. Point data.path at that one.")
    inner = [path.parent for path in classes[name] if path.parent != folder / name]
    inner = [parent for parent in inner if not is_split(parent.name)]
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
