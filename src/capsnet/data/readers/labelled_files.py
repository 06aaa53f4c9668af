"""A file for each example, labelled by its folder or by a table beside it."""

from contextlib import suppress
from pathlib import Path

from capsnet.core.messages import warn
from capsnet.data.groups import groups_by_key
from capsnet.data.manifest import UNUSED, Manifest
from capsnet.data.readers.cells import LabelKeys
from capsnet.data.readers.class_folders import has_class_folders, read_class_folders
from capsnet.data.readers.kinds import PICTURES, FileKind
from capsnet.data.readers.listed_pictures import LabelFiles
from capsnet.data.readers.masks import find_masks
from capsnet.errors import InputError, listed


def list_files(root: Path, kind: FileKind, keys: LabelKeys, beside: list[Path]) -> Manifest:
    """With their labels, and any splits and groups. `beside` are tables that may hold those."""
    tables, named = LabelFiles(root, kind, keys), list(keys.files)
    if named or (beside and not has_class_folders(root, keys.keep, kind)):
        found = tables.labelled(named or beside)
        if unlabelled := sorted(tables.index.splits.keys() - set(found.source)):
            warn(f"Left out, since no row gives them a label: {listed(unlabelled)}.")
    else:
        found = _in_class_folders(root, tables, beside)
    if key := tables.group_column(named + beside):
        used, column = found.split != UNUSED, tables.column(named + beside, key)
        groups = groups_by_key(key, found.source[used].tolist(), *column)
        pairs = set(zip(found.label[used], groups, strict=True))
        if keys.groups or len(pairs) > len(dict(pairs)):  # or the subjects are the classes
            found.group[used] = groups
    return found


def _in_class_folders(root: Path, tables: LabelFiles, beside: list[Path]) -> Manifest:
    if tables.keys.column is not None:
        raise InputError("data.label_column is for a table. Name it with data.label_file=NAME.")
    found = read_class_folders(root, tables.keys.keep, tables.kind)
    if set(found.split) == {"train"}:
        given = tables.column(beside, None)[0]
        if len(set(splits := [given.get(each, "train") for each in found.source])) > 1:
            found.split[:] = splits
    if tables.kind is PICTURES and (masks := find_masks(root, found.source.tolist())).any():
        warn(f"Left out, as masks of other pictures: {listed(found.source[masks])}.")
        found.split[masks] = UNUSED
    # Folders such as part_1 look like classes, until a table cuts across them.
    folders = dict(zip(found.source, found.label, strict=True))
    for path in (each for each in beside if each.parent == root):
        with suppress(InputError):  # it was not asked for, and may be about anything
            rows = tables.labelled([path])
            pairs = set(zip(map(folders.get, rows.source), rows.label, strict=True))
            if len(pairs) > len(dict(pairs)):
                warn(
                    f"The classes are the folders {listed(sorted(set(found.label)))}. "
                    f"To take them from the table, add data.label_file={path.name}."
                )
    return found
