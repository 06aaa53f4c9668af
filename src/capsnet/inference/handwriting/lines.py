"""Finding thin, straight lines in ink, and erasing them without cutting the strokes they cross.

A line is made of runs: unbroken stretches of ink, one pixel wide, at right angles to it. Where a
stroke crosses the line or lies along it, the runs hold more ink than elsewhere, and are spared.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from capsnet.inference.handwriting.strokes import TOUCHING

MAX_SLOPE = 0.25
THICKEST = 0.07  # of the picture's shorter side
OUTER = 0.2  # a box's side lies within this fraction of the picture from an edge
SHORTEST = 0.55  # and reaches along this fraction of it
BARE = 0.3  # along this fraction of the picture, at least, nothing is written over a line
DOWN = np.array([[0, 1, 0]] * 3, bool)


@dataclass(frozen=True, eq=False)
class Line:
    mask: np.ndarray
    is_upright: bool
    is_through: bool  # from edge to edge
    span: range  # the columns of a level line, or the rows of an upright one
    inset: float  # from the nearer edge, as a fraction of the picture
    tilt: float  # clockwise, as a slope
    width: int
    weight: float  # the ink in a typical run


def find_lines(ink: np.ndarray, *, upright: bool) -> list[Line]:
    """The level or the upright lines that cross the picture, or follow much of one edge."""
    ink = ink.T if upright else ink
    height, width = ink.shape
    runs, _ = ndimage.label(ink, DOWN)
    sizes, weights = np.bincount(runs.ravel()), np.bincount(runs.ravel(), ink.ravel())
    thin = (sizes <= THICKEST * min(ink.shape)) & (weights > 0)
    middles = np.bincount(runs.ravel(), np.arange(height).repeat(width)) / np.maximum(sizes, 1)
    unclaimed = thin.copy()
    lines = []
    for path in _straight_paths(thin[runs]):
        columns, met = _follow(path, runs)
        if unclaimed[met].sum() < BARE * width:
            continue
        weight = float(np.quantile(weights[met[thin[met]]], 0.3))
        own = met[unclaimed[met] & (weights[met] < 1.5 * weight)]
        is_through = bool((met > 0).mean() > 0.93)
        first, last = (columns if is_through else columns[_longest(met > 0)])[[0, -1]]
        inset = min(path.mean(), height - 1 - path.mean()) / height
        is_side = inset < OUTER and last - first >= SHORTEST * width
        if len(own) >= BARE * width and (is_through or is_side) and _is_smooth(middles[own]):
            unclaimed[own] = False
            line = Line(
                mask=np.isin(runs.T if upright else runs, own),
                is_upright=upright,
                is_through=is_through,
                span=range(first, last + 1),
                inset=inset,
                tilt=(path[-1] - path[0]) / (-width if upright else width),
                width=round(sizes[own].mean()),
                weight=weight,
            )
            lines.append(line)
    return lines


def erase(marks: np.ndarray, lines: list[Line]) -> np.ndarray:
    """What is left of `marks` without some lines."""
    level, upright = np.zeros((2, *marks.shape), bool)
    for line in lines:
        (upright if line.is_upright else level)[line.mask] = True
    # Where two lines cross, each has been spared as if it were a stroke.
    reach = 2 * max(line.width for line in lines) + 3
    crossings = ndimage.maximum_filter(level, (3, reach))
    crossings &= ndimage.maximum_filter(upright, (reach, 3))
    erased = level | upright | crossings
    # A ragged line leaves crumbs, which reach nowhere beyond it.
    pieces, _ = ndimage.label(marks & ~erased, TOUCHING)
    crumbs = np.bincount(pieces.ravel(), ~ndimage.maximum_filter(erased, reach).ravel()) == 0
    return (pieces > 0) & ~crumbs[pieces]


def _straight_paths(marks: np.ndarray) -> list[np.ndarray]:
    """The row in each column of the roughly level lines that meet many marks, the best first."""
    height, width = marks.shape
    if marks.any(axis=0).mean() < BARE:
        return []
    # A Hough transform: for each slope, count the marks on each line of that slope.
    rows, columns = np.nonzero(ndimage.maximum_filter1d(marks, 3, axis=0))
    rise = round(MAX_SLOPE * width)
    slopes = np.outer(np.arange(-rise, rise + 1), np.linspace(-0.5, 0.5, width))
    offsets = np.rint(slopes).astype(int) - rise
    votes = np.array(
        [np.bincount(rows - each[columns], minlength=height + 2 * rise) for each in offsets], float
    )
    votes = ndimage.gaussian_filter1d(votes, 0.7)  # so that the middle of a thick line wins
    best = votes.max(axis=0)
    return [
        row + offsets[votes[:, row].argmax()]
        for row in np.argsort(-best)
        if best[row] > BARE * width
    ]


def _follow(path: np.ndarray, runs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The columns where a path is in the picture, and in each the nearest run to it, or 0."""
    (columns,) = np.nonzero((path >= -1) & (path <= len(runs)))
    near = runs[np.clip(path[columns] + np.c_[[0, -1, 1, -2, 2]], 0, len(runs) - 1), columns]
    return columns, np.choose((near > 0).argmax(axis=0), near)


def _is_smooth(rows: np.ndarray) -> bool:
    """False for a path through noise, which meets ink in every column too, but jumps about."""
    return bool((np.abs(np.diff(rows)) > 1).mean() < 0.12)


def _longest(inked: np.ndarray) -> np.ndarray:
    """The mask of the longest stretch, with small gaps closed."""
    stretches, _ = ndimage.label(ndimage.maximum_filter1d(inked, 3))
    return stretches == 1 + np.bincount(stretches)[1:].argmax()
