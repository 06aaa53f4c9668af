"""One CSV file that names pictures: where its header is, and what each column holds."""

import re
from dataclasses import dataclass
from pathlib import Path

from capsnet.data.user.csv_rows import (
    LABEL_NAMES,
    SEPARATORS,
    filled_width,
    first_lines,
    named_label,
    read_rows,
)
from capsnet.data.user.examples import listed, split_named, words
from capsnet.data.user.picture_index import PictureIndex
from capsnet.data.user.pictures import SUFFIXES
from capsnet.errors import InputError

PICTURE_NAME = re.compile(r"(?=.)(image|img|picture|photo)?(file)?(name|path|id)?s?")
MOST_COLUMNS = 256  # a wider table holds pixels, whose values are no file names
SPLIT_NAMES = ["split", "set", "subset", "dataset", "partition", "usage"]


@dataclass(frozen=True)
class LabelFile:
    path: Path
    split: str | None  # what its name or its folder says
    names: list[str]  # of the columns, in lower case. With no header they are 1, 2, …
    rows: dict[int, list[str]]  # by line number
    picture: int  # the column that names them

    @classmethod
    def read(cls, path: Path, index: PictureIndex) -> "LabelFile | None":
        """The file's table, unless it names none of the pictures."""
        split = split_named(path.name)
        if split is None and path.parent != index.root and path.is_relative_to(index.root):
            split = split_named(path.parent.name)
        lines = first_lines(path)
        separator = max(SEPARATORS, key=lambda each: sum(each in line for line in lines))
        if any(line.count(separator) >= MOST_COLUMNS for line in lines):
            return None
        rows = {line: [cell.strip() for cell in row] for line, row in read_rows(path, separator)}
        # For each column, the first line on which it names each picture.
        named: dict[int, dict[Path, int]] = {}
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

    def named(self, name: str | None) -> int | None:
        """The column of that name, in which `Patient ID` and `patient_id` are alike."""
        wanted, *names = (re.sub(r"[ _-]", "", each.lower()) for each in (name or "", *self.names))
        return names.index(wanted) if wanted and wanted in names else None

    def label_column(self, wanted: str | None, groups: str | None = None) -> int:
        others = [column for column in self._others() if column != self.named(groups)]
        if wanted is not None and wanted.lower() in self.names:
            return self.names.index(wanted.lower())
        if wanted in ("first", "last") and others:
            return others[0 if wanted == "first" else -1]
        if wanted is not None:
            raise InputError(f"{self.path} has no column {wanted!r}. Check data.label_column.")
        if (label := named_label(self.names, others)) is not None:
            return label
        if len(others) == 1:
            return others[0]
        if not others:
            raise InputError(
                f"{self.path} names pictures and no labels. Add a column named label, after a "
                "comma, semicolon or tab."
            )
        raise InputError(
            f"Cannot tell which column of {self.path} is the label: besides the pictures it has "
            f"{listed(self.names[c] for c in others)}. Set data.label_column=NAME."
        )

    def column_like(self, label_name: str) -> int | None:
        """The column that matches another file's label, unless this one withholds its labels."""
        same = (column for column in self._others() if self.names[column] == label_name)
        column = next(same, named_label(self.names, self._others()))
        return column if column is not None and any(self._cells(column)) else None

    def split_column(self) -> int | None:
        named = (c for c, name in enumerate(self.names) if "".join(words(name)) in SPLIT_NAMES)
        return next((c for c in named if any(map(split_named, set(self._cells(c))))), None)

    def _others(self) -> list[int]:
        taken = self.picture, self.split_column()
        return [
            column
            for column, name in enumerate(self.names)
            if column not in taken and name and not name.startswith("unnamed:")  # pandas' index
        ]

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
        names = [name.lower() for name in rows[headers[-1]][: filled_width(rows[headers[-1]])]]
    else:
        start, names = min([first, *above]), [str(number + 1) for number in range(width)]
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
    first = next(iter(rows.values()))
    rivals = [c for c in rivals if Path(first[c]).suffix.lower() in SUFFIXES] or rivals
    rivals = [c for c in rivals if _names_pictures(names[c])] or rivals
    rivals = [c for c in rivals if names[c] != "id"] or rivals  # beside image_id, it counts rows
    rivals = [c for c in rivals if "path" in names[c]] or rivals
    if len(rivals) > 1:
        raise InputError(
            f"Cannot tell which column of {path} names the pictures: "
            f"{listed(names[c] for c in rivals)}. Name that one filepath in a header."
        )
    return rivals[0]


def _names_pictures(name: str) -> bool:
    return bool(PICTURE_NAME.fullmatch(re.sub(r"[ _-]", "", name.lower())))


def _is_column_name(cell: str) -> bool:
    return len(cell) > 1 and (cell.lower() in LABEL_NAMES or _names_pictures(cell))
