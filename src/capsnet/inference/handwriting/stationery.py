"""Erasing what was on the page before the digit: ruling, a grid, and a form's box or its sides."""

import numpy as np
from scipy import ndimage

from capsnet.inference.handwriting.lines import OUTER, Line, erase, find_lines
from capsnet.inference.handwriting.strokes import TOUCHING, bounds, near_edge, stroke_width

MAX_TILT = 0.12  # of a box's side, as a slope
FRAME = 0.3  # a cell's sides lie within this fraction of the picture from its edges
PALE = 0.6  # printed lines have less than this fraction of a pen's ink
HAZE = 0.12  # and less than this is what resampling leaves between a box and its digit


def without_stationery(ink: np.ndarray, *, cropped: bool) -> np.ndarray:
    """`ink`, with 0 where it was printed.

    Args:
        cropped: The digit fills the picture, so a rectangle is a square 0 and not a box.
    """
    rest = _without_frame(ink)
    rest = _without_lines(rest if cropped else _without_box(rest))
    # What is left of pale ruling, because it bends or slants too much, is told by its shade.
    ruling = _ruling_strength(ink)
    pen = rest[PALE * rest > ruling]
    if not ruling or len(pen) < 0.003 * ink.size:  # no more than the places where lines cross
        return rest
    return np.where(rest > 0.45 * (ruling + np.quantile(pen, 0.75)), rest, 0)


def _ruling_strength(ink: np.ndarray) -> float:
    """How dark the ink is that runs out of the picture on opposite sides, or 0 if none does."""
    sides = [side[:3].max(axis=0) for side in (ink, ink[::-1], ink.T, ink.T[::-1])]
    if not any(one.any() and other.any() for one, other in (sides[:2], sides[2:])):
        return 0
    rim = np.concatenate(sides)
    return float(np.quantile(ndimage.maximum_filter1d(rim, 9)[rim > 0], 0.6))


def _marks(ink: np.ndarray) -> np.ndarray:
    """Where the ink has over half the strength of the darkest beside it."""
    return ink > ndimage.maximum_filter(ink, 5) / 2


def _without_lines(ink: np.ndarray) -> np.ndarray:
    """Erase the straight lines that are no strokes of the digit, however dark they are."""
    marks = _marks(ink)
    level, upright = (find_lines(ink * marks, upright=each) for each in (False, True))
    is_grid = all(sum(line.is_through for line in each) > 1 for each in (level, upright))
    if not is_grid:  # then a line that slants, or is far from the edge, is a digit's stem
        upright = [line for line in upright if line.inset < OUTER and abs(line.tilt) < MAX_TILT]
    if not (lines := level + upright):
        return ink
    if (digit := _large_pieces(erase(marks, lines))).any():
        printed = _printed_beside(digit, lines, ink * marks)
        if is_grid or any(line.is_through for line in printed):  # so this is no tight crop
            printed = [line for line in lines if line.is_through or line in printed]
    else:
        printed = lines if is_grid else _printed_among(level, upright, marks)
    return ink * ndimage.maximum_filter(erase(marks, printed), 3) if printed else ink


def _printed_beside(digit: np.ndarray, lines: list[Line], ink: np.ndarray) -> list[Line]:
    """The lines that are not the bar of a 7, or the like, of which `digit` is the rest."""
    size, pen = max(digit[bounds(digit)].shape), stroke_width(digit) * ink[digit].mean()
    long = [line for line in lines if len(line.span) > (0.8 if line.is_through else 1.1) * size]
    if len({line.is_upright for line in long if not line.is_through}) == 2:  # a cell's corner
        return long
    joined = _joined_to(digit, ink > 0)
    near = ndimage.maximum_filter(digit, size // 3 + 1)  # the bar of a 5 is often a little apart

    def is_attached(line: Line) -> bool:
        if line.is_through:
            return bool(joined[line.mask].any() and line.weight > PALE * pen)
        return bool(near[line.mask].any())

    return [line for line in long if not is_attached(line) or _overhangs(line, digit)]


def _overhangs(line: Line, digit: np.ndarray) -> bool:
    """Whether a line passes the digit at both ends, and is not a serif in a tight crop."""
    digit = digit.T if line.is_upright else digit
    _, columns = bounds(digit)
    overhang = min(columns.start - line.span.start, line.span.stop - columns.stop)
    return bool(overhang > 0.08 * len(line.span) and digit.any(axis=1).mean() < 0.8)


def _printed_among(level: list[Line], upright: list[Line], marks: np.ndarray) -> list[Line]:
    """With nothing else on the page, the lines are a 1, a straight 4 or 7, or an empty cell."""
    lines = level + upright
    joined = _joined_to(np.any([line.mask for line in level], axis=0) & marks, marks)
    if ones := [line for line in upright if not joined[line.mask].any()]:
        lines.remove(max(ones, key=lambda line: (not line.is_through, line.inset)))
        return lines
    is_square = np.ptp([line.tilt for line in lines]) < 0.04
    return lines if not upright or (is_square and all(line.is_through for line in lines)) else []


def _large_pieces(marks: np.ndarray) -> np.ndarray:
    """Without specks, and the stubs that erasing lines leaves."""
    pieces, _ = ndimage.label(marks, TOUCHING)
    lengths = np.array([0, *(max(pieces[box].shape) for box in ndimage.find_objects(pieces))])
    return (lengths > max(0.2 * min(marks.shape), lengths.max() / 3))[pieces]


def _joined_to(mask: np.ndarray, marks: np.ndarray) -> np.ndarray:
    pieces, _ = ndimage.label(marks, TOUCHING)
    return np.isin(pieces, pieces[mask])


def _without_frame(ink: np.ndarray) -> np.ndarray:
    """Erase the sides of a cell, however thick, and all beyond them, if the digit stands free."""
    pieces, _ = ndimage.label(_marks(ink), TOUCHING)
    inner = np.bincount(pieces.ravel(), ((pieces > 0) & ~near_edge(ink.shape, FRAME)).ravel())
    if not (digit := inner.argmax()):
        return 0 * ink if _is_empty_cell(pieces > 0) else ink
    boxes = [(slice(0, 0),) * 2, *ndimage.find_objects(pieces)]
    ends = np.array([[(each.start, each.stop) for each in box] for box in boxes])
    starts, stops = ends[..., 0], ends[..., 1]
    spans = stops - starts
    # A side reaches past the digit both ways, which the loose bar of a 5 does not.
    is_long = spans > np.maximum(0.8 * np.array(ink.shape), 1.1 * spans[digit])
    is_long &= (starts <= starts[digit]) & (stops >= stops[digit])
    is_frame = is_long.any(axis=1) & (inner < 0.1 * np.bincount(pieces.ravel()))
    if not is_frame.any() or spans[digit].max() < 0.25 * min(ink.shape):
        return ink
    cells, _ = ndimage.label(~ndimage.maximum_filter(is_frame[pieces], 5))
    return ink * np.isin(cells, np.setdiff1d(cells[pieces == digit], 0))


def _is_empty_cell(marks: np.ndarray) -> bool:
    """Whether the paper around a bare middle is a large square, which a 0's hole is not."""
    rooms, _ = ndimage.label(~marks)
    room = marks[bounds(rooms == rooms[len(marks) // 2, marks.shape[1] // 2])]
    is_square = min(room.shape) > 0.6 * max(marks.shape) and room.size < marks.size
    inside = marks[~near_edge(marks.shape, OUTER)], room[~near_edge(room.shape, 0.08)]
    return is_square and not any(map(np.any, inside))


def _without_box(ink: np.ndarray) -> np.ndarray:
    """Erase a thin, upright rectangle, such as a form has around each digit."""
    pieces, count = ndimage.label(ink > HAZE * ink.max(), TOUCHING)
    if not count:
        return ink
    boxes = ndimage.find_objects(pieces)
    largest = int(np.argmax([pieces[box].size for box in boxes]))
    outline = pieces[boxes[largest]] == largest + 1
    band = round(0.08 * min(outline.shape))
    if band < 2:
        return ink
    # A round 0 comes this near to its bounds along only half of each side.
    sides = outline[:band], outline[-band:], outline.T[:band], outline.T[-band:]
    if min(side.any(axis=0).mean() for side in sides) < 0.9:
        return ink
    inner = outline[band:-band, band:-band]
    if inner.any(axis=0).all() or inner.any(axis=1).all():  # a grid, or a bold, square 0 or 8
        return ink
    inner[:] = False
    ink = ink.copy()
    ink[boxes[largest]][outline] = 0
    return ink
