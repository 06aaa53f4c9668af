"""Tables in Kaggle's layout: an image a row, as a label and a column for each pixel."""

import re
from collections import defaultdict
from itertools import dropwhile, islice
from operator import itemgetter
from pathlib import Path

import numpy as np

from capsnet.core.memory import require_memory
from capsnet.core.messages import warn
from capsnet.core.table import Rows, Table, column_named, filled_width, is_table
from capsnet.data.manifest import Manifest
from capsnet.data.readers.arrays import PixelRows
from capsnet.data.readers.cells import group_in, label_column, number
from capsnet.data.readers.kinds import NOT_PICTURES, preset_for
from capsnet.data.readers.names import by_split, split_column, split_in, visible_in
from capsnet.data.readers.npz import read_npz
from capsnet.errors import InputError, listed

FEWEST_CELLS = 16  # a line with fewer, above the table, is a title or a note
# What a header calls the axis across an image, and the one down it.
AXES = [("x", "y"), ("col", "row"), ("column", "row"), ("c", "r"), ("w", "h"), ("width", "height")]


def read_arrays(
    path: Path,
    encoding: str | None = None,
    wanted: str | None = None,
    groups: str | None = None,
    named_axes: bool = True,
    labelled: bool = True,
) -> list[PixelRows]:
    """Each split of a table, of a folder of tables, or of an .npz. `wanted` is the label."""
    files = {"train": path}
    if path.is_dir():
        files = by_split(filter(is_table, visible_in(path)))
        if "train" not in files:
            raise InputError(
                f"{path} holds no CSV file with train in its name. Point data.path at a file, or "
                f"use data=folder for pictures. {NOT_PICTURES}"
            )
    elif path.suffix.lower() == ".npz":
        return read_npz(path, groups, labelled)
    elif path.suffix and not is_table(path):
        fix = f"Unpack it, or save it as one. {preset_for(path)}"
        raise InputError(f"{path} is not a .csv, .xlsx or .npz file. {fix}".strip())
    settings = wanted, groups, named_axes, labelled
    return [_read(Table(file, encoding), split, *settings) for split, file in files.items()]


def _read(
    table: Table, part: str, wanted: str | None, groups: str | None, named: bool, labelled: bool
) -> PixelRows:
    path = table.path
    require_memory(5 * path.stat().st_size, f"Reading {path}", "Use fewer rows, or an .npz file.")
    first = next(_rows(table))[1]
    header = [name.strip() for name in first[: filled_width(first)]]
    has_header = _is_header(header)
    if not has_header:
        header = [str(column + 1) for column in range(len(header))]

    def body() -> Rows:
        return islice(_rows(table), has_header, None)

    if not (lines := [line for line, _ in body()]):
        raise InputError(f"{path} has a header and no rows. Export it again.")
    if (group := column_named(header, groups)) is None and groups:
        raise InputError(f"data.groups={groups} is no column of {path}. Give a column's name.")
    split = split_column(header, (row for _, row in body()))
    names = ["" if c in (group, split) else name.lower() for c, name in enumerate(header)]
    family = _pixel_columns(path, names)
    # A table to predict may lack its label. One that has no name still has to be found.
    is_needed = labelled or (len(family) == len(names) and ((len(names) - 1) ** 0.5).is_integer())
    label = _label_column(path, names, family, body(), wanted) if is_needed else None
    columns, grid = _grid(path, {c: names[c] for c in family if c != label}, named)
    pixels, pick = np.empty((len(lines), len(columns)), np.float32), itemgetter(*columns)
    rows = Manifest.of_columns([f"{path.name}[{n}]" for n in range(len(lines))], split=part)
    for n, (line, row) in enumerate(body()):
        try:
            pixels[n] = pick(row)
        except ValueError:  # decimal commas, or a cell to complain of
            if None in (values := [number(cell) for cell in pick(row)]):
                column = columns[values.index(None)]
                raise InputError(
                    f"Line {line} of {path} has {row[column][:40]!r} in column {header[column]}, "
                    "which is not a number. Fix or remove the row."
                ) from None
            pixels[n] = values
        if labelled and label is not None:
            rows.label[n] = row[label]
        if group is not None:
            rows.group[n] = group_in(row[group], f"Line {line} of {path}", header[group])
        if split is not None and labelled:
            rows.split[n] = split_in(row[split], line, path)
    if len(set(rows.split)) == 1:  # all that there is, whatever its column calls it
        rows.split[:] = part
    return PixelRows(path, pixels.reshape(-1, *grid), rows, lambda n: f"Line {lines[n]} of {path}")


def _rows(table: Table) -> Rows:
    """The rows from the first that is as wide as a table of images, which may be the header."""
    wide = (n for n, row in islice(table, 100) if sum(map(bool, row)) >= FEWEST_CELLS)
    if (start := next(wide, None)) is None:
        raise InputError(
            f"{table.path} holds no table of images. Each row needs a label and a column for each "
            "pixel, and not one pair of quotes around them all. If it names picture files, use "
            "data=folder."
        )
    width = 0
    for line, row in dropwhile(lambda each: each[0] < start, table):
        filled = filled_width(row)
        width = width or filled
        if not filled <= width <= len(row):
            raise InputError(
                f"Line {line} of {table.path} is ragged: it ends at column {filled}, and line "
                f"{start} at column {width}. Fix or remove the row."
            )
        yield line, row


def _is_header(cells: list[str]) -> bool:
    """Whether these are mostly words, or count the columns as pandas does."""
    values = [value for value in map(number, cells) if value is not None]
    return len(values) < len(cells) / 2 or bool(np.all(np.diff(np.sort(values[1:-1])) == 1))


def _pixel_columns(path: Path, names: list[str]) -> list[int]:
    """The largest family of names that differ only in their numbers."""
    families = defaultdict(list)
    for column, name in enumerate(names):
        families[re.sub(r"\d+", "0", name)].append(column)
    pixels = max(families.values(), key=len)
    if len(pixels) < 0.75 * len(names):
        raise InputError(
            f"Cannot tell which columns of {path} are pixels. Name them pixel0, pixel1 and so on. "
            "For series, use experiment=signals."
        )
    return pixels


def _grid(path: Path, names: dict[int, str], named_axes: bool) -> tuple[list[int], list[int]]:
    """The columns in the image's order, and its axes. The row comes first, even in x3_y5."""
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
    grid = [max(axis) - min(axis) + 1 for axis in zip(*places.values(), strict=True)]
    if not len(places) == len(set(map(tuple, places.values()))) == np.prod(grid):
        raise InputError(f"The pixel columns of {path} skip or repeat a number. Check its header.")
    return sorted(places, key=places.__getitem__), grid


def _label_column(
    path: Path, names: list[str], pixels: list[int], body: Rows, wanted: str | None
) -> int:
    named = [column for column, name in enumerate(names) if name]
    others, ends = sorted(set(named) - set(pixels)), [named[0], named[-1]]
    if wanted is not None or others:
        return label_column(path, names, others if wanted is None else ends, wanted)
    if (len(pixels) ** 0.5).is_integer():
        raise InputError(f"{path} has pixels and no label column. Use a file with labels.")
    # A label is either a word, or it varies where the opposite corner's pixel does not.
    seen: dict[int, set[float | None]] = {column: set() for column in ends}
    for _, row in body:  # all of them, since a table may be sorted by label
        for column, values in seen.items():
            values.add(number(row[column]))
    worded = [column for column, values in seen.items() if values == {None}]
    varied = [column for column, values in seen.items() if len(values) > 1]
    if len(labels := worded or varied) == 1:
        return labels[0]
    raise InputError(f"{path} does not name its label. Set data.label_column=first, or last.")
