"""Series in text files: a table's rows, a table's columns beside a time, and UEA's `.ts`."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, groupby, islice
from pathlib import Path

import numpy as np

from capsnet.core.labels import JOIN
from capsnet.core.messages import warn
from capsnet.core.table import Table, column_named, filled_width
from capsnet.data.readers.cells import LABEL_NAMES, MISSING, LabelKeys, group_in, number
from capsnet.data.readers.names import split_column, split_in
from capsnet.data.readers.record import Record
from capsnet.errors import InputError, listed

TIME = re.compile(r"t|times?(tamp|tep)?|seconds?|step|sample|date(time)?|time[ _(\[].*")
INDEX = re.compile(r"(series|case|sample|sequence|trial)?[ _-]?id|series|trial|index|unnamed: 0|")
CHANNEL = re.compile(r"(ch|chan|channel|lead|dim|e[cem]g|sensor|acc|gyro?)[ _-]?\d+")
FEW = 8  # numbered columns beside a time, which are channels. More are the samples of a row


class SeriesTable:
    """A table's numbers, and as text its columns that may hold something else."""

    def __init__(self, path: Path, encoding: str | None) -> None:
        table, self.path = Table(path, encoding), path
        header, start = _header([row[: filled_width(row)] for _, row in islice(table, 100)])
        if not (
            width := max((filled_width(row) for _, row in islice(table, start, None)), default=0)
        ):
            raise InputError(f"{path} holds no rows of numbers. Export it again.")
        self.width = max(width, len(header))
        self.header = [
            name.strip() for name in header + [""] * (width - len(header)) * bool(header)
        ]
        self.names = [name.lower() for name in self.header]
        self.families = _families(self.names)
        kept = {*range(len(self.names))} - {*chain(*self.families)} | {0, self.width - 1}
        self.texts: dict[int, list[str]] = {column: [] for column in kept}
        self.lines, rows = list[int](), []
        for line, row in islice(table, start, None):
            row = (row + [""] * self.width)[: self.width]
            self.lines.append(line)
            rows.append(
                np.array([self._number(row, c, line) for c in range(self.width)], np.float32)
            )
            for column, cells in self.texts.items():
                cells.append(row[column].strip())
        self.numbers = np.array(rows)

    def _number(self, row: list[str], column: int, line: int) -> float:
        if (value := number(cell := row[column])) is not None:
            return value
        if column in self.texts or not cell.strip() or MISSING.fullmatch(cell.strip()):
            return np.nan
        raise InputError(
            f"Line {line} of {self.path} has {cell[:40]!r} in column {column + 1}, which is not a "
            "number. Fix or remove the row."
        )

    def matching(self, pattern: re.Pattern) -> list[int]:
        return [column for column, name in enumerate(self.names) if pattern.fullmatch(name)]

    def recording(self) -> np.ndarray:
        """The whole table as one recording, without its time and its text: [T,C] or [C,T]."""
        apart = {*self.matching(TIME), *self.matching(INDEX)}
        apart |= {c for c, name in enumerate(self.names) if name in LABEL_NAMES[:4]}
        columns = [c for c in range(self.width) if not np.isnan(self.numbers[:, c]).all()]
        if len(columns) > 1 and not self.names and (np.diff(self.numbers[:, 0]) > 0).all():
            apart.add(0)  # a time with no name
        return self.numbers[:, [column for column in columns if column not in apart]]

    def records(self, keys: LabelKeys, split: str, length: int | None) -> Iterator[Record]:
        """`length` is given for a table to predict, which may lack its labels."""
        group, parts = keys.group_among(self.names, self.path), self._splits(split)
        samples = [] if self.matching(CHANNEL) else self.families
        is_long = self.matching(TIME) and max(map(len, samples), default=0) <= FEW
        apart = {group, *self.matching(INDEX), *self.matching(TIME), self._split_column}
        others = [c for c in sorted(self.texts) if c not in apart and self.names]
        marked = self._label_columns(keys.column, others, length)
        labels = [self._label(row, marked) for row in range(len(self.lines))]
        groups: list[str | None] = [None] * len(labels)
        if group is not None:
            places = (f"Line {line} of {self.path}" for line in self.lines)
            groups = [*map(group_in, self.texts[group], places, [self.header[group]] * len(labels))]
        if is_long:
            yield from self._runs(apart | {*marked}, labels, groups, parts)
            return
        families = samples if self.names else [[*range(self.width)]]
        columns = np.array([[c for c in family if c not in marked] for family in families])
        if columns.size < 2:
            raise InputError(
                f"Cannot tell which columns of {self.path} are samples. For a series in each row, "
                "number them, as in t0, t1. For a sample in each row, add a column named time."
            )
        if unused := [self.header[c] for c in others if c not in marked and c not in columns]:
            warn(f"Left out, since they are not numbered as samples are: {listed(unused)}.")
        columns = columns.T if len(columns) > columns.shape[1] else columns  # t0_x1, t0_x2, …
        for row, fields in enumerate(zip(labels, groups, parts, strict=True)):
            yield Record(f"{self.path.name}[{row}]", self.numbers[row, columns], *fields)

    def _runs(self, apart: set, labels: list, groups: list, parts: list) -> Iterator[Record]:
        """A sample in each row: a series lasts while its id, its subject and its label do."""
        channels = [c for c in range(self.width) if c not in apart]
        channels = [c for c in channels if not np.isnan(self.numbers[:, c]).all()]
        ids = [self.texts[c] for c in self.matching(INDEX) if len({*self.texts[c]}) < len(labels)]
        keys = list(zip(labels, groups, parts, *ids, strict=True))
        rows = list(range(len(keys)))
        if ids:  # such rows may be sorted by time
            first = {key: row for row, key in reversed([*enumerate(keys)])}
            rows.sort(key=lambda row: first[keys[row]])
        for (label, group, part, *named), each in groupby(rows, keys.__getitem__):
            values = self.numbers[np.ix_(run := list(each), channels)].T
            group = group or (f"{self.path.name}:{'/'.join(named)}" if named else None)
            yield Record(f"{self.path.name}[{run[0]}]", values, label, group, part, is_case=False)

    def _splits(self, split: str) -> list[str]:
        columns = [self.texts.get(c, [""] * len(self.lines)) for c in range(len(self.names))]
        self._split_column = split_column(self.names, zip(*columns, strict=True))
        if self._split_column is None or len({*(cells := columns[self._split_column])}) == 1:
            return [split] * len(self.lines)
        return [
            split_in(cell, line, self.path) for cell, line in zip(cells, self.lines, strict=True)
        ]

    def _label_columns(
        self, wanted: str | None, others: list[int], length: int | None
    ) -> list[int]:
        """One, or a column of 0 and 1 for each class."""
        ends = {"first": 0, "last": self.width - 1}
        if (named := column_named(self.names, wanted)) in self.texts:
            return [named]
        if known := [c for c in others if self.names[c] in [*LABEL_NAMES[:-1], "activity"]]:
            return known[:1]
        if length and (self.names or self.width == length):
            return [c for c in others if self.names[c] == "y" and self.families][:1]
        if wanted is not None:
            if wanted not in ends:
                raise InputError(f"{self.path} has no column {wanted!r}. Check data.label_column.")
            return [ends[wanted]]
        samples = {*chain(*self.families)}
        marks = [
            c for c in others if c not in samples and np.isin(self.numbers[:, c], [0, 1]).all()
        ]
        if len(marks) > 1:
            return marks
        # Labels are words or a few whole numbers, and samples seldom are.
        likely = [c for c in others if c not in samples] or [
            c for c in ends.values() if c in others or not self.names
        ]
        likely = [
            c for c in likely if all(self.texts[c]) and not _has_fractions(self.numbers[:, c])
        ]
        likely = [c for c in likely if 1 < len({*self.texts[c]}) <= len(self.lines) / 2] or likely
        if len(likely) == 1 or (length and not likely):
            return likely
        raise InputError(
            f"Cannot tell which column of {self.path} is the label. Name it label, or set "
            "data.label_column to its name, to first or to last."
        )

    def _label(self, row: int, columns: list[int]) -> str:
        if len(columns) < 2:
            return self.texts[columns[0]][row] if columns else ""
        return JOIN.join(self.header[c] for c in columns if self.numbers[row, c]) or JOIN


def _header(top: list[list[str]]) -> tuple[list[str], int]:
    """The columns' names, if a table's first rows have any, and the row where its data starts."""
    usual, header = np.median([*map(len, top)] or [0]), list[str]()
    for start, row in enumerate(top):
        values = [value for value in map(number, row) if value is not None]
        counts = (
            len(values) > 3 and values[0] <= 1 and (np.diff(values) == 1).all()
        )  # as pandas does
        if len(row) >= usual and (not values or (counts and not header)):
            is_named = {*LABEL_NAMES} & {*map(str.lower, header)} or any(
                map(TIME.fullmatch, header)
            )
            header = header if is_named else row  # below which come the units
        elif values and (header or (2 * len(values) >= len(row) > usual / 4)):
            return header, start
    return header, len(top)


def _has_fractions(values: np.ndarray) -> bool:
    return bool((np.nan_to_num(values) % 1).any())


def _families(names: list[str]) -> list[list[int]]:
    """For each channel, its samples' columns: the longest runs of names such as x0, x1 and x2."""
    families = defaultdict(list)
    for column, name in enumerate(names):
        if (match := re.fullmatch(r"(.*?)(\d+)(\D*)", name)) and not INDEX.fullmatch(name):
            families[match[1], match[3]].append((int(match[2]), column))
    longest = max(map(len, families.values()), default=0)
    return [[c for _, c in sorted(each)] for each in families.values() if len(each) == longest > 1]


def read_ts(path: Path, split: str) -> Iterator[Record]:
    """A line for each case: its channels between colons, and then its label."""
    lines = [line.strip() for line in path.read_text("utf-8-sig", "replace").splitlines()]
    said = " ".join(" ".join(line.lower().split()) for line in lines if line.startswith("@"))
    if "@timestamps true" in said or "@targetlabel true" in said or "@data" not in said:
        raise InputError(f"{path} must be a .ts file of classes, with @data and no time stamps.")
    for row, line in enumerate(line for line in lines if line and line[0] not in "#%@"):
        channels = line.replace("?", "nan").split(":")
        label = channels.pop() if "@classlabel true" in said else ""
        values = [np.array(each.split(","), np.float32) for each in channels]
        if len({len(each) for each in values}) != 1:
            raise InputError(f"The channels of {path.name}[{row}] differ in length. Resample them.")
        yield Record(f"{path.name}[{row}]", np.stack(values), label, split=split)
