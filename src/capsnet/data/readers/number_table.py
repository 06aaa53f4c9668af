"""A table that is mostly numbers: its header, and which of its columns hold something else."""

import re
from collections import defaultdict
from itertools import chain, islice
from pathlib import Path

import numpy as np

from capsnet.core.table import Table, filled_width
from capsnet.data.readers.cells import LABEL_NAMES, MISSING, SUBJECTS, number
from capsnet.errors import InputError

TIME = re.compile(r"t|step|sample|(time|date|second|milli|elapsed)[^\d]*")
INDEX = re.compile(r"(.*[ _-])?id|(sample )?index|series|trial|epoch|session|unnamed: 0|")
LABEL = re.compile(r"(label|class|target|activity)\D*")
METADATA = re.compile("|".join(each.pattern for each in (TIME, INDEX, LABEL, SUBJECTS)))


class NumberTable:
    """`numbers` is [rows,width], with NaN for text. `texts` has the columns that are no samples."""

    def __init__(self, path: Path, encoding: str | None) -> None:
        table, self.path = Table(path, encoding), path
        header, start = _header([row[: filled_width(row)] for _, row in islice(table, 100)])
        if not (widths := {filled_width(row) for _, row in islice(table, start, None)}):
            raise InputError(f"{path} holds no rows of numbers. Export it again.")
        self.width = max(len(header), *widths)
        self.header = [name.strip() for name in self._padded(header)] if header else []
        self.names = [name.lower() for name in self.header]
        self.families = _families(self.names)
        self.numbered = {*chain(*self.families)}
        kept = {*range(len(self.names))} - self.numbered | {0, self.width - 1}
        self.texts: dict[int, list[str]] = {column: [] for column in sorted(kept)}
        self.lines, rows = list[int](), []
        for line, row in islice(table, start, None):
            self.lines.append(line)
            row = self._padded(row)
            rows.append(np.array([*map(self._number, range(self.width), row)], np.float32))
            for column, cells in self.texts.items():
                cells.append(row[column].strip())
        self.numbers = np.array(rows)

    def matching(self, pattern: re.Pattern) -> list[int]:
        return [column for column, name in enumerate(self.names) if pattern.fullmatch(name)]

    def place(self, row: int) -> str:
        return f"Line {self.lines[row]} of {self.path}"

    def _padded(self, row: list[str]) -> list[str]:
        return (row + [""] * self.width)[: self.width]

    def _number(self, column: int, cell: str) -> float:
        if (value := number(cell)) is not None:
            return value
        if column in self.texts or not cell.strip() or MISSING.fullmatch(cell.strip()):
            return np.nan
        raise InputError(
            f"{self.place(-1)} has {cell[:40]!r} in column {column + 1}, which is not a number. "
            "Fix or remove the row."
        )


def _header(top: list[list[str]]) -> tuple[list[str], int]:
    """The columns' names, if a table's first rows have any, and the row where its data starts."""
    usual, header = np.median([*map(len, top)] or [0]), list[str]()
    is_found = False  # beyond doubt, so that another row of words holds the units
    for start, row in enumerate(top):
        values = [value for value in map(number, row) if value is not None]
        names = [cell.strip().lower() for cell in row]
        counts = len(values) > 3 and values[0] <= 1 and (np.diff(values) == 1).all()  # as pandas
        is_named = bool({*LABEL_NAMES[:3]} & {*names} or any(map(TIME.fullmatch, names)))
        if len(row) >= usual and (not values or ((counts or is_named) and not header)):
            header, is_found = header if is_found else row, is_found or is_named
        elif values and (header or (2 * len(values) >= len(row) > usual / 4)):
            return header, start
    return header, len(top)


def _families(names: list[str]) -> list[list[int]]:
    """The columns of the longest runs of names such as x0, x1 and x2, each in order."""
    families = defaultdict(list)
    for column, name in enumerate(names):
        match = re.fullmatch(r"(.*?)(^-?[\d.]*\d|\d+\.\d+|\d+)(\D*)", name)
        if match and not INDEX.fullmatch(name):
            families[match[1], match[3]].append((number(match[2]) or 0, column))
    longest = max(map(len, families.values()), default=0)
    return [[c for _, c in sorted(each)] for each in families.values() if len(each) == longest > 1]
