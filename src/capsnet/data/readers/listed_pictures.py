"""Pictures that are labelled by tables beside them, as on Kaggle."""

import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from capsnet.core.folders import visible_in
from capsnet.core.messages import warn
from capsnet.core.table import Table, column_named, is_table
from capsnet.data.manifest import Manifest
from capsnet.data.readers.cells import LABEL_NAMES, classes_in, group_in
from capsnet.data.readers.label_file import LabelFile
from capsnet.data.readers.names import split_named, words
from capsnet.data.readers.picture_index import PictureIndex
from capsnet.errors import InputError, listed

LEADS_OUT = re.compile(r"^([A-Za-z]+:|~)?[/\\]|\.\.[/\\]")


class Entry(NamedTuple):
    picture: Path
    split: str
    label: str
    place: str


def label_files_in(root: Path) -> Iterator[Path]:
    """Tables that may hold labels, down to one folder below. Kaggle's submission and what
    capsnet-predict wrote hold made-up ones."""
    folders = [root, *filter(Path.is_dir, visible_in(root))]
    for path in (each for folder in folders for each in visible_in(folder) if is_table(each)):
        named = set(words(path.stem))
        is_note = path.suffix == ".txt" and not (split_named(path.stem) or named & {*LABEL_NAMES})
        if path.is_file() and not is_note and "submission" not in named:
            with path.open("rb") as file:
                if b"runner_up_score" not in file.readline():
                    yield path


def read_listed(
    root: Path, tables: Sequence[Table], wanted: str | None, key: str | None, keep: Collection[str]
) -> tuple[Manifest, list[str]]:
    """The pictures that have a label in the column `wanted`, and those that no row labels."""
    if not (index := PictureIndex(root)).splits:
        raise InputError(f"{root} holds no pictures. For pixels, use data=table.")
    main, *others = _label_files(index, tables)
    columns = main.label_columns(wanted, groups=key)
    entries, names = list(_entries(index, main, columns)), [main.names[c] for c in columns]
    for file in others:
        entries += _entries(index, file, file.columns_like(names))
    labels = classes_in([entry.label for entry in entries], lambda row: entries[row].place, keep)
    once: dict[Path, Entry] = {}
    for entry in (e._replace(label=label) for e, label in zip(entries, labels, strict=True)):
        if (first := once.setdefault(entry.picture, entry))[:3] != entry[:3]:
            raise InputError(
                f"{entry.place} has {entry.picture.name} as {entry.label} ({entry.split}). "
                f"{first.place} has it as {first.label} ({first.split}). Keep one row for it."
            )
    # In the folder's order, so that sorting the rows moves no split.
    rows = [once[picture] for picture in index.splits if picture in once]
    splits = [each.split for each in rows]
    if len(set(splits)) == 1 == len(tables):  # all that there is, whatever it is called
        splits = ["train"] * len(rows)
    sources = (index.source(each.picture) for each in rows)
    found = Manifest.of_columns(sources, label=[each.label for each in rows], split=splits)
    return found, [index.source(picture) for picture in index.splits if picture not in once]


def read_beside(root: Path, tables: Sequence[Table], key: str | None) -> tuple[dict[str, str], str]:
    """The column `key`, or for None the split, by source. And what to say of tables without it."""
    index, values, others = PictureIndex(root), dict[str, str](), ""
    for table in tables:
        try:
            file = LabelFile.read(table, index)
        except InputError as error:  # it may be about anything
            others += f"{error} "
            continue
        if file is None or ((column := column_named(file.names, key)) is None and key):
            others += f"{file.path} has {listed(file.names, 12)}. " if file else ""
            continue
        for line, split in file.splits():
            place, row = f"Line {line} of {file.path}", file.rows[line]
            value = split if column is None else group_in(row[column], place, file.names[column])
            for source in map(index.source, index.find(row[file.picture], split)):
                if value and values.setdefault(source, value) != value:
                    kind = "group" if key else "split"
                    raise InputError(f"{place} puts {source} in a second {kind}. Keep one row.")
    return values, others


def _label_files(index: PictureIndex, tables: Sequence[Table]) -> list[LabelFile]:
    """The file of each split, with that of training first."""
    files: dict[str, LabelFile] = {}
    for table in tables:
        if file := LabelFile.read(table, index):
            if (other := files.setdefault(file.split or "train", file)) is not file:
                raise InputError(
                    f"Both {other.path} and {file.path} name the pictures. "
                    "Choose one with data.label_file=NAME."
                )
        elif split_named(table.path.name) and len(tables) > 1:
            warn(f"Left out, since it names no picture in {index.root}: {table.path}.")
    if not files:
        raise InputError(
            f"No row of {listed(each.path for each in tables)} names a picture in {index.root}. A "
            f"row needs a name or a path within that folder, such as {min(index.splits).name}, and "
            "a label. If the folders are the classes, move the file away."
        )
    return [files[split] for split in sorted(files, key=lambda split: split != "train")]


def _entries(index: PictureIndex, file: LabelFile, columns: list[int]) -> Iterator[Entry]:
    missing = []
    for line, split in file.splits() if columns else ():
        place, cell = f"Line {line} of {file.path}", file.rows[line][file.picture]
        match index.find(cell, split):
            case [picture]:
                split = split or index.splits[picture] or "train"
                yield Entry(picture, split, file.label(line, columns), place)
            case [] if LEADS_OUT.search(cell):
                raise InputError(f"{place} leads out of {index.root}. Give paths within it.")
            case []:
                missing.append(f"{cell!r} on line {line}")
            case several:
                raise InputError(f"{place} could be {listed(several)}. Give the whole path.")
    if missing:
        raise InputError(
            f"{file.path} names pictures that are not in {index.root}: {listed(missing)}. "
            "Add the pictures, or remove those rows. If the names are garbled, set data.encoding."
        )
