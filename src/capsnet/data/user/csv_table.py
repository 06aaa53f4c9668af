"""CSV files in Kaggle's layout: an image a row, as a label and a column for each pixel."""

import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import islice
from operator import itemgetter
from pathlib import Path

import numpy as np

from capsnet.data.capacity import require_memory
from capsnet.data.user.arrays import Table
from capsnet.data.user.cells import number
from capsnet.data.user.csv_rows import (
    SEPARATORS,
    Rows,
    filled_width,
    first_lines,
    named_label,
    read_rows,
)
from capsnet.data.user.examples import listed, warn
from capsnet.errors import InputError

FEWEST_CELLS = 16  # a line with fewer, above the table, is a title or a note
# What a header calls the axis across an image, and the one down it.
AXES = [("x", "y"), ("col", "row"), ("column", "row"), ("c", "r"), ("w", "h"), ("width", "height")]


@dataclass(frozen=True)
class Columns:
    pixels: list[int]  # in the image's order
    label: int
    grid: tuple[int, ...] = (-1,)  # the image's axes, if names such as 1x28 give them


def read_csv(path: Path, label_column: str | None = None, named_axes: bool = True) -> Table:
    start, first = next(_rows(path))
    if len(first) < FEWEST_CELLS:
        raise InputError(
            f"Line {start} of {path} has many columns inside one pair of quotes. "
            "Split it into columns, or remove the quotes."
        )
    header = [name.strip() for name in first[: filled_width(first)]]
    has_header = _is_header(header)
    if not has_header:
        header = [str(column + 1) for column in range(len(header))]

    def body() -> Rows:
        return islice(_rows(path), has_header, None)

    if not any(body()):
        raise InputError(f"{path} has a header and no rows. Export it again.")
    columns = _columns(path, header, body(), label_column, named_axes)

    with path.open(encoding="utf-8", errors="replace") as file:
        most_rows = sum(1 for _ in file)
    size = most_rows * len(columns.pixels)
    require_memory(5 * size, f"Reading {path}", "Use fewer rows, or an .npz file of uint8.")
    pixels = np.empty((most_rows, len(columns.pixels)), np.float32)
    labels: list[str] = []
    lines = []
    pick = itemgetter(*columns.pixels)
    for line, row in body():
        try:
            pixels[len(labels)] = pick(row)
        except ValueError:  # decimal commas, or a cell to complain of
            values = [number(cell) for cell in pick(row)]
            if None in values:
                column = columns.pixels[values.index(None)]
                raise InputError(
                    f"Line {line} of {path} has {row[column][:40]!r} in column {header[column]}, "
                    "which is not a number. Fix or remove the row."
                ) from None
            pixels[len(labels)] = values
        labels.append(row[columns.label])
        lines.append(line)
    pixels = pixels[: len(labels)].reshape(len(labels), *columns.grid)
    return Table(path, pixels, labels, lambda row: f"Line {lines[row]} of {path}")


def _rows(path: Path) -> Rows:
    """The table's rows, the header included, less the empty ones."""
    start, separator = _start(path)
    width = 0
    for line, row in read_rows(path, separator, start):
        filled = filled_width(row)
        width = width or filled
        if not filled <= width <= len(row):
            raise InputError(
                f"Line {line} of {path} is ragged: it ends at column {filled}, and line "
                f"{start} at column {width}. Fix or remove the row."
            )
        yield line, row


def _start(path: Path) -> tuple[int, str]:
    """The number and separator of the first line that is as wide as a table of images."""
    for start, line in enumerate(first_lines(path), 1):
        for separator in SEPARATORS:
            if sum(bool(cell.strip('" \r\n')) for cell in line.split(separator)) >= FEWEST_CELLS:
                return start, separator
    raise InputError(
        f"{path} holds no table of images. Each row needs a label and a column for each pixel, "
        "separated by commas, semicolons or tabs. If it names picture files, use data=folder."
    )


def _is_header(cells: list[str]) -> bool:
    """Whether these are mostly words, or count the columns as pandas does."""
    values = [value for value in map(number, cells) if value is not None]
    return len(values) < len(cells) / 2 or bool(np.all(np.diff(np.sort(values[1:-1])) == 1))


def _columns(
    path: Path, header: list[str], body: Rows, wanted: str | None, named_axes: bool
) -> Columns:
    """The pixels are the largest family of names that differ only in their numbers."""
    names = [name.lower() for name in header]
    families = defaultdict(list)
    for column, name in enumerate(names):
        families[re.sub(r"\d+", "0", name)].append(column)
    pixels = max(families.values(), key=len)
    if len(pixels) < 0.75 * len(names):
        raise InputError(
            f"Cannot tell which columns of {path} are pixels. Name them pixel0, pixel1 and so on."
        )
    label = _label_column(path, names, pixels, body, wanted)
    places = _places(
        path, {column: names[column] for column in pixels if column != label}, named_axes
    )
    grid = tuple(max(axis) - min(axis) + 1 for axis in zip(*places.values(), strict=True))
    if not len(places) == len(set(places.values())) == np.prod(grid):
        raise InputError(
            f"The pixel columns of {path} skip or repeat a number. Look for a missing or "
            "duplicated column."
        )
    return Columns(sorted(places, key=places.__getitem__), label, grid)


def _places(path: Path, names: dict[int, str], named_axes: bool) -> dict[int, tuple[int, ...]]:
    """The numbers in each pixel's name, with the row before the column even in x3_y5."""
    places = {column: list(map(int, re.findall(r"\d+", name))) for column, name in names.items()}
    axes = re.findall(r"([a-z]*)[^a-z\d]*\d+", next(iter(names.values())))
    axes = [re.sub(r"^p(?:ixel|os)?(?=[xy]$)", "", axis) for axis in axes]
    if named := [pair for pair in AXES if set(pair) <= set(axes)]:
        across, down = map(axes.index, named[0])
        if across < down and named_axes:
            for place in places.values():
                place[across], place[down] = place[down], place[across]
    elif len(axes) == 2 and list(places.values()) == sorted(places.values(), key=lambda p: p[::-1]):
        warn(
            f"The columns {listed(names.values(), 2)} of {path} are read as row, then column. "
            "If the first number is x, name them like x0_y0, or the images are transposed."
        )
    return {column: tuple(place) for column, place in places.items()}


def _label_column(
    path: Path, names: list[str], pixels: list[int], body: Rows, wanted: str | None
) -> int:
    family = set(pixels)
    others = [c for c, name in enumerate(names) if c not in family and name]
    ends = {"first": min(pixels + others), "last": max(pixels + others)}
    if wanted is not None:
        if wanted.lower() in names:
            return names.index(wanted.lower())
        if wanted in ends:
            return ends[wanted]
        raise InputError(f"{path} has no column {wanted!r}. Check data.label_column.")
    if (label := named_label(names, others)) is not None:
        return label
    if others:
        raise InputError(
            f"Cannot tell which column of {path} is the label: besides the pixels it has "
            f"{listed(names[c] for c in others)}. Set data.label_column=NAME."
        )
    if (len(pixels) ** 0.5).is_integer():
        raise InputError(f"{path} has pixels and no label column. Use a file with labels.")
    # A label is either a word, or it varies where the opposite corner's pixel does not.
    seen: dict[int, set[float | None]] = {column: set() for column in ends.values()}
    for _, row in body:  # all of them, since a table may be sorted by label
        for column, values in seen.items():
            values.add(number(row[column]))
    worded = [column for column, values in seen.items() if values == {None}]
    varied = [column for column, values in seen.items() if len(values) > 1]
    if len(labels := worded or varied) == 1:
        return labels[0]
    raise InputError(
        f"{path} does not name its label column. Set data.label_column=first or "
        "data.label_column=last."
    )
