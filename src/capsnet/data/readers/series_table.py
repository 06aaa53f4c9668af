"""Series in a table: one in each row, or a sample in each row beside its time."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from capsnet.core.messages import warn
from capsnet.data.readers.cells import (
    LABEL_NAMES,
    SUBJECTS,
    LabelKeys,
    columns_named,
    group_in,
    is_mark,
    marked,
    number,
)
from capsnet.data.readers.names import split_column, split_in
from capsnet.data.readers.number_table import INDEX, LABEL, METADATA, TIME, NumberTable
from capsnet.data.readers.record import Record
from capsnet.errors import InputError, listed

CHANNEL = re.compile(r"(ch|.*chan(nel)?|lead|dim|e[cemx]g|sensor|acc|gyro?)[ _-]?\d+")
SAMPLE = re.compile(r"(.*[ _])?(t|time|s|sample|x|v|value|)[ _]?[\d.]*9")  # so there are ten


class SeriesTable(NumberTable):
    def channels(self, apart: Sequence[int | None] = ()) -> tuple[list[int], tuple[str, ...]]:
        """With a sample in each row, the columns that hold measurements, and any names."""
        apart = [*apart, *self.matching(METADATA)]
        if self.width > 1 and not self.names and (np.diff(self.numbers[:, 0]) > 0).all():
            apart = [0]  # a time with no name
        filled = np.flatnonzero(~np.isnan(self.numbers).all(axis=0)).tolist()
        if not (columns := [column for column in filled if column not in apart]):
            raise InputError(f"{self.path} has no column of measurements. Name one value.")
        return columns, tuple(self.names[c] for c in columns) if self.names else ()

    def groups(self, column: int | None) -> list[str | None]:
        if column is None:
            return [None] * len(self.lines)
        cells = enumerate(self.texts[column])
        return [group_in(cell, self.place(row), self.header[column]) for row, cell in cells]

    def records(self, keys: LabelKeys, split: str, length: int | None = None) -> Iterator[Record]:
        """`length` is given for a table to predict, which may lack its labels."""
        group, splits = keys.group_among(self.names, self.path), self._splits(split)
        apart = [group, *self.matching(INDEX), *self.matching(TIME), *self.matching(SUBJECTS)]
        others = [c for c in self.texts if c not in apart and self.names]
        columns = self._label_columns(keys.column, others, length)
        group = None if group in columns else group  # as when speakers are told apart
        labels = [self._label(row, columns) for row in range(len(self.lines))]
        fields = list(zip(labels, self.groups(group), splits, strict=True))
        if self.matching(TIME) and (self.matching(CHANNEL) or not self.matching(SAMPLE)):
            yield from self._runs(fields, [group, *columns])
            return
        families = [] if self.matching(CHANNEL) else self.families
        families = families if self.names else [[*range(self.width)]]
        samples = np.array([[c for c in family if c not in columns] for family in families])
        if samples.size < 2:
            raise InputError(
                f"Cannot tell which columns of {self.path} are samples. For a series in each row, "
                "number them, as in t0, t1. For a sample in each row, add a column named time."
            )
        if unused := [self.header[c] for c in others if c not in columns and c not in samples]:
            warn(f"Left out, since they are not numbered as samples are: {listed(unused)}.")
        samples = samples.T if len(samples) > samples.shape[1] else samples  # t0_x1, t0_x2, …
        for row, each in enumerate(fields):
            yield Record(f"{self.path.name}[{row}]", self.numbers[row, samples], *each)

    def _runs(self, fields: list[tuple], apart: list[int | None]) -> Iterator[Record]:
        """A series lasts while its id, its subject and its label do."""
        columns, names = self.channels(apart)
        ids = [self.texts[c] for c in self.matching(INDEX) if len({*self.texts[c]}) < len(fields)]
        keys, rows = list(zip(fields, *ids, strict=True)), list(range(len(fields)))
        if ids:  # such rows may be sorted by time, or not at all
            first = {key: row for row, key in reversed([*enumerate(keys)])}
            rows.sort(key=lambda row: first[keys[row]])
        for ((label, group, split), *named), each in groupby(rows, keys.__getitem__):
            values = self.numbers[np.ix_(run := self._in_order(list(each)), columns)].T
            group = group or (f"{self.path.name}:{'/'.join(named)}" if named else None)
            yield Record(f"{self.path.name}[{min(run)}]", values, label, group, split, False, names)

    def _in_order(self, rows: list[int]) -> list[int]:
        """By time. A clock that merely falters, or is text, leaves them as they are."""
        cells = self.texts[self.matching(TIME)[0]]
        times = [number(cells[row]) or 0 for row in rows]
        if len({*times}) <= len(rows) / 2 and times != sorted(times):
            raise InputError(
                f"{self.place(rows[0])} starts a series whose times repeat. Give each series an "
                "id column, and each channel a column of its own."
            )
        return [rows[n] for n in np.argsort(times)] if len({*times}) == len(rows) else rows

    def _splits(self, split: str) -> list[str]:
        columns = [self.texts.get(c, [""] * len(self.lines)) for c in range(len(self.names))]
        column = split_column(self.names, zip(*columns, strict=True))
        if column is None or len({*(cells := self.texts.pop(column))}) == 1:
            return [split] * len(self.lines)
        return [split_in(cell, self.lines[row], self.path) for row, cell in enumerate(cells)]

    def _label_columns(
        self, wanted: str | None, others: list[int], length: int | None
    ) -> list[int]:
        """One, or a column of 0 and 1 for each class."""
        ends = {"first": 0, "last": self.width - 1}
        if named := columns_named(self.names, wanted):
            return named
        known = [c for c in others if self.names[c] in LABEL_NAMES[:-1]] or self.matching(LABEL)
        if known and wanted is None:
            return known[:1]
        if length and (self.names or self.width == length):
            return []
        if wanted is not None:
            if wanted not in ends:
                raise InputError(f"{self.path} has no column {wanted!r}. Check data.label_column.")
            return [ends[wanted]]
        likely = [c for c in others if c not in self.numbered]
        if len(marks := [c for c in likely if is_mark(self.names[c], self.texts[c])]) > 1:
            return marks
        # Labels are words or a few whole numbers, and samples seldom are.
        likely = likely or [c for c in ends.values() if c in others or not self.names]
        likely = [c for c in likely if not (np.nan_to_num(self.numbers[:, c]) % 1).any()]
        likely = [c for c in likely if all(self.texts[c])]
        likely = [c for c in likely if 1 < len({*self.texts[c]}) <= len(self.lines) / 2] or likely
        if len(likely) == 1 or (length and not likely):
            return likely
        raise InputError(
            f"Cannot tell which column of {self.path} is the label. Name it label, or set "
            "data.label_column to its name, to first or to last."
        )

    def _label(self, row: int, columns: list[int]) -> str:
        cells = [
            self.texts[c][row] if c in self.texts else f"{self.numbers[row, c]:g}" for c in columns
        ]
        if len(columns) < 2:
            return "".join(cells)
        return marked([self.header[c] for c in columns], cells, self.place(row))
