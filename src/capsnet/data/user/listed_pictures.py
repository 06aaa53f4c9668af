"""Pictures that are labelled by CSV files beside them, as on Kaggle."""

import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from capsnet.data.user.cells import classes_in
from capsnet.data.user.csv_rows import first_lines
from capsnet.data.user.examples import Examples, listed, split_named, warn, words
from capsnet.data.user.label_file import LabelFile
from capsnet.data.user.picture_index import PictureIndex
from capsnet.data.user.pictures import visible_in
from capsnet.errors import InputError

LEADS_OUT = re.compile(r"^([A-Za-z]+:|~)?[/\\]|\.\.[/\\]")


class Entry(NamedTuple):
    picture: Path
    label: str
    split: str
    source: Path
    line: int

    def __str__(self) -> str:
        return f"Line {self.line} of {self.source}"


def csv_files_in(folder: Path) -> list[Path]:
    """Those that may hold labels. Kaggle's sample_submission.csv holds made-up ones."""
    files = (path for path in visible_in(folder) if path.suffix.lower() in (".csv", ".tsv"))
    return [path for path in files if path.is_file() and "submission" not in words(path.name)]


def holds_predictions(path: Path) -> bool:
    """Whether capsnet-predict wrote this. A model scores 100% against its own answers."""
    return "runner_up_score" in "".join(first_lines(path)[:1])


def read_listed(
    index: PictureIndex,
    paths: Sequence[Path],
    label_column: str | None,
    keep: Collection[str],
    groups: str | None = None,
) -> tuple[dict[str, Examples], list[Path]]:
    """The examples of each split, and the pictures that no row labels. `groups` is no label."""
    entries = [
        entry
        for file, label in _labelled_files(index, paths, label_column, groups)
        for entry in _entries(index, file, label)
    ]
    labels = classes_in([entry.label for entry in entries], lambda row: str(entries[row]), keep)
    once = _each_once([e._replace(label=label) for e, label in zip(entries, labels, strict=True)])
    splits: dict[str, list[Entry]] = {}
    for picture in index.splits:  # in the folder's order, so that sorting the rows moves no split
        if entry := once.get(picture):
            splits.setdefault(entry.split, []).append(entry)
    if len(splits) == 1 == len(paths):  # all that there is, whatever it is called
        splits = {"train": splits.popitem()[1]}
    if "train" not in splits:
        raise InputError(
            f"No training picture in {index.root} has a label in {listed(paths)}. Check the file "
            "names in them, or choose one with data.label_file=NAME."
        )
    found = {
        split: Examples(
            rows[0].source, np.array([e.picture for e in rows]), np.array([e.label for e in rows])
        )
        for split, rows in splits.items()
    }
    return found, [picture for picture in index.splits if picture not in once]


def _labelled_files(
    index: PictureIndex, paths: Sequence[Path], wanted: str | None, groups: str | None
) -> list[tuple[LabelFile, int]]:
    """The file of each split that has labels, and their column."""
    files: dict[str, LabelFile] = {}
    for path in paths:
        if file := LabelFile.read(path, index):
            other = files.setdefault(file.split or "train", file)
            if other is not file:
                raise InputError(
                    f"Both {other.path} and {path} name the pictures. "
                    "Choose one with data.label_file=NAME."
                )
        elif split_named(path.name) and len(paths) > 1:
            warn(f"Left out, since it names no picture in {index.root}: {path}.")
    if not files:
        raise InputError(
            f"No row of {listed(paths)} names a picture in {index.root}. A row needs a file name "
            f"or a path within that folder, such as {next(iter(index.splits)).name}, then a comma, "
            "semicolon or tab, and a label. If the folders are the classes, move the file away."
        )
    main = files.pop("train", None) or files.pop(next(iter(files)))
    label = main.label_column(wanted, groups)
    others = [(file, file.column_like(main.names[label])) for file in files.values()]
    return [(main, label), *((file, column) for file, column in others if column is not None)]


def _entries(index: PictureIndex, file: LabelFile, label: int) -> Iterator[Entry]:
    missing, column = [], file.split_column()
    for line, row in file.rows.items():
        place, cell = f"Line {line} of {file.path}", row[file.picture]
        split = file.split if column is None else split_named(row[column])
        if column is not None and split is None:
            raise InputError(f"{place} has the split {row[column]!r}. Use train, val or test.")
        match index.find(cell, split):
            case [picture]:
                split = split or index.splits[picture] or "train"
                yield Entry(picture, row[label], split, file.path, line)
            case [] if LEADS_OUT.search(cell):
                raise InputError(
                    f"{place} names {cell!r}, which leads out of {index.root}. Give paths within "
                    "data.path."
                )
            case []:
                missing.append(f"{cell!r} on line {line}")
            case several:
                raise InputError(
                    f"{place} names {cell!r}, which could be {listed(several)}. Give the whole "
                    "path in the file, or move the other pictures away."
                )
    if missing:
        raise InputError(
            f"{file.path} names pictures that are not in {index.root}: {listed(missing)}. "
            "Add the pictures, or remove those rows."
        )


def _each_once(entries: Sequence[Entry]) -> dict[Path, Entry]:
    once: dict[Path, Entry] = {}
    for entry in entries:
        first = once.setdefault(entry.picture, entry)
        if (first.label, first.split) != (entry.label, entry.split):
            raise InputError(
                f"{entry} has {entry.picture.name} as {entry.label} ({entry.split}), but line "
                f"{first.line} of {first.source.name} as {first.label} ({first.split}). "
                "Keep one row for each picture."
            )
    return once
