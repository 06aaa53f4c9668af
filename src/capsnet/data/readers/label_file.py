"""One table that names pictures: where its header is, and what each column holds."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

from capsnet.core.table import Table, column_named, filled_width
from capsnet.data.readers.cells import (
    LABEL_NAMES,
    SUBJECTS,
    columns_named,
    is_mark,
    label_column,
    marked,
)
from capsnet.data.readers.kinds import ARRAYS, PICTURES, SERIES, SOUNDS
from capsnet.data.readers.names import split_column, split_in, split_named
from capsnet.data.readers.picture_index import PictureIndex
from capsnet.errors import InputError, listed

PICTURE_NAME = re.compile(r"(?=.)(image|img|picture|photo)?(file)?(name|path|id)?s?")
MOST_COLUMNS = 256  # a wider table with no file names holds pixels, which could pass for them


@dataclass(frozen=True)
class LabelFile:
    path: Path
    split: str | None  # what its name or its folder says
    header: list[str]  # with none, the columns are 1, 2, …
    rows: dict[int, list[str]]  # by line number
    picture: int  # the column that names them

    @classmethod
    def read(cls, table: Table, index: PictureIndex) -> "LabelFile | None":
        """The file's table, unless it names none of the pictures."""
        split = split_named((path := table.path).name)
        if split is None and path.parent != index.root and path.is_relative_to(index.root):
            split = split_named(path.parent.name)
        wide = [row for _, row in islice(table, 100) if filled_width(row) > MOST_COLUMNS]
        if wide and not any(map(_is_file_name, wide[-1])):
            return None
        rows = {line: [cell.strip() for cell in row] for line, row in table}
        # For each column, the first line on which it names each picture.
        named: dict[int, dict[str, int]] = {}
        for line, row in rows.items():
            for column, cell in enumerate(row):
                for picture in index.find(cell, split)[:1]:
                    named.setdefault(column, {}).setdefault(picture, line)
        if not named:
            return None
        most = max(named, key=lambda column: len(named[column]))
        names, rows = _table(path, rows, most, min(named[most].values()))
        # Row numbers and labels can pass for the names of pictures, too.
        rivals = [c for c in named if c < len(names) and len(named[c]) >= len(named[most]) / 2]
        return cls(path, split, names, rows, _picture_column(path, names, rows, rivals))

    @cached_property
    def names(self) -> list[str]:
        return [name.lower() for name in self.header]

    def label_columns(self, wanted: str | None, groups: str | None = None) -> list[int]:
        """The one that holds the labels, or several of 0 and 1 that each stand for a class."""
        others = [column for column in self._others() if column != column_named(self.names, groups)]
        if wanted is None and not others:
            raise InputError(f"{self.path} names pictures and no labels. Add a column named label.")
        others = [c for c in others if not SUBJECTS.fullmatch(self.names[c])] or others
        marks = [c for c in others if is_mark(self.names[c], self._cells(c))]
        # Beside a column that is named as the label, those of 0 and 1 are remarks.
        is_named = "label" in self.names or any(
            self.names[c] in LABEL_NAMES for c in others if c not in marks
        )
        if wanted is None and (len(others) == 1 or (len(marks) > 1 and not is_named)):
            return marks or others
        named = columns_named(self.names, wanted)
        return named or [label_column(self.path, self.names, others, wanted)]

    def columns_like(self, names: list[str]) -> list[int]:
        """Those that match another file's labels. None if this one withholds its labels."""
        same = [column for column in self._others() if self.names[column] in names]
        columns = same or [c for c in self._others() if self.names[c] in LABEL_NAMES][:1]
        return columns if any(any(self._cells(column)) for column in columns) else []

    def label(self, line: int, columns: list[int]) -> str:
        if len(columns) == 1:
            return self.rows[line][columns[0]]
        names, cells = ([row[c] for c in columns] for row in (self.header, self.rows[line]))
        return marked(names, cells, f"Line {line} of {self.path}")

    def splits(self) -> Iterator[tuple[int, str | None]]:
        """Each line, and its split if the file says."""
        column = split_column(self.names, self.rows.values())
        for line, row in self.rows.items():
            yield line, self.split if column is None else split_in(row[column], line, self.path)

    def _others(self) -> list[int]:
        taken = self.picture, split_column(self.names, self.rows.values())
        named = (c for c, name in enumerate(self.names) if name and not name.startswith("unnamed:"))
        return [column for column in named if column not in taken]  # so not pandas' index

    def _cells(self, column: int) -> list[str]:
        return [row[column] for row in self.rows.values()]


def _table(
    path: Path, rows: dict[int, list[str]], column: int, first: int
) -> tuple[list[str], dict[int, list[str]]]:
    """The columns' names and the rows below them. Line `first` names a picture in `column`."""
    width = filled_width(rows[first])
    above = [line for line in rows if line < first and filled_width(rows[line]) >= min(width, 2)]
    # What lies between the header and `first` names pictures that are missing.
    headers = [line for line in above if any(map(_is_column_name, rows[line]))] or [
        line for line in above if not re.search(r"\d|\.", "".join(rows[line][column : column + 1]))
    ]
    if headers:
        start = headers[-1] + 1
        names = rows[headers[-1]][: filled_width(rows[headers[-1]])]
    else:
        start, names = min([first, *above]), [str(column + 1) for column in range(width)]
    body = {line: row for line, row in rows.items() if line >= start}
    for line, row in body.items():
        if filled_width(row) > len(names):
            raise InputError(
                f"Line {line} of {path} is ragged: it has {filled_width(row)} columns, not "
                f"{len(names)}. Put quotes around a cell that holds the separator."
            )
        row += [""] * (len(names) - len(row))
    return names, body


def _picture_column(
    path: Path, names: list[str], rows: dict[int, list[str]], rivals: list[int]
) -> int:
    first, names = next(iter(rows.values())), [name.lower() for name in names]
    rivals = [c for c in rivals if _is_file_name(first[c])] or rivals
    rivals = [c for c in rivals if _names_pictures(names[c])] or rivals
    rivals = [c for c in rivals if names[c] != "id"] or rivals  # beside image_id, it counts rows
    rivals = [c for c in rivals if "path" in names[c]] or rivals
    if len(rivals) > 1:
        raise InputError(
            f"Cannot tell which column of {path} names the pictures: "
            f"{listed(names[c] for c in rivals)}. Name that one filepath in a header."
        )
    return rivals[0]


def _is_file_name(cell: str) -> bool:
    suffix = Path(cell.strip()).suffix.lower()
    return any(suffix in kind.suffixes for kind in (PICTURES, SOUNDS, SERIES, ARRAYS))


def _names_pictures(name: str) -> bool:
    return bool(PICTURE_NAME.fullmatch(re.sub(r"[ _-]", "", name.lower())))


def _is_column_name(cell: str) -> bool:
    return len(cell) > 1 and (cell.lower() in LABEL_NAMES or _names_pictures(cell))
