"""Telling a digit's strokes from the other ink on a page: specks, ruled lines and boxes."""

import numpy as np
from scipy import ndimage

MARGIN = 0.05  # the fraction of a page's height and width that counts as its edge
MAX_SLOPE = 0.15  # of a ruled line
TOUCHING = np.ones((3, 3), bool)


def find_strokes(ink: np.ndarray, *, cropped: bool) -> np.ndarray:
    """The mask of the one digit in `ink`. It is empty if there is none.

    Args:
        cropped: The digit fills the picture, so a line from edge to edge is one of its strokes.
    """
    if cropped:
        marks = _threshold(ink)
    else:
        marks = _without_margins(_threshold(_without_ruling(_without_box(ink))))
    if not marks.any():
        return marks
    digit = _gather(marks, ink)
    return digit if _is_written(digit, marks) else np.zeros_like(digit)


def bounds(mask: np.ndarray) -> tuple[slice, slice]:
    """The rows and columns that a mask reaches over."""
    return ndimage.find_objects(mask.view(np.uint8))[0]


def stroke_width(mask: np.ndarray) -> float:
    """Twice the area over the outline, which for a long stroke is its width."""
    padded = np.pad(mask, 1)
    steps = np.diff(padded, axis=0).sum() + np.diff(padded, axis=1).sum()
    return float(2 * mask.sum() / (steps * np.pi / 4))  # a staircase is 4/π times its curve


def near_edge(shape: tuple[int, ...]) -> np.ndarray:
    """The mask of a page's margins."""
    rows, columns = (max(round(MARGIN * side), 1) for side in shape)
    edge = np.ones(shape, bool)
    edge[rows:-rows, columns:-columns] = False
    return edge


def _threshold(ink: np.ndarray) -> np.ndarray:
    """Ink of half the strength of the stroke it belongs to, so that a light touch still counts."""
    # The pen's strength is read at sharp edges, which the remains of a shadow do not have.
    sharpness = ndimage.morphological_gradient(ink, 3) ** 2
    sharpness[near_edge(ink.shape)] /= 100  # the margins decide only if all else is bare
    if not (edges := sharpness > 0).any():
        return edges
    peaks = ndimage.maximum_filter(ink, 5)[edges]
    strength = np.average(peaks, weights=sharpness[edges])
    width = stroke_width(ink > strength / 2)
    nearby = ndimage.maximum_filter(ink, 2 * round(width) + 3)
    return ink > np.clip(nearby, strength / 2, strength) / 2


def _gather(marks: np.ndarray, ink: np.ndarray) -> np.ndarray:
    """The main piece, and the pieces that are near enough for their size to be part of it."""
    width = stroke_width(marks)
    # The dashes of a pen that skips count as one piece.
    pieces, count = ndimage.label(ndimage.maximum_filter(marks, round(1.5 * width) + 1), TOUCHING)
    pieces *= marks
    names = np.arange(1, count + 1)
    lengths = np.array([max(pieces[box].shape) for box in ndimage.find_objects(pieces)])
    central = np.outer(*(np.hanning(side + 2)[1:-1] for side in ink.shape))
    weights = lengths * np.bincount(pieces[marks], (ink * central)[marks])[1:]

    joined = names == names[weights.argmax()]
    while True:
        digit = np.isin(pieces, names[joined])
        if joined.all():
            return digit
        gaps = ndimage.minimum(ndimage.distance_transform_edt(~digit)[marks], pieces[marks], names)
        reach = width + np.minimum(lengths, 0.4 * max(digit[bounds(digit)].shape))
        if (joined == (gaps <= reach)).all():
            return digit
        joined = gaps <= reach


def _is_written(mask: np.ndarray, marks: np.ndarray) -> bool:
    """False for a speck or a blot, for a tangle of noise, and for one fleck among many."""
    size, width = max(mask[bounds(mask)].shape), stroke_width(mask)
    length = mask.sum() / width
    is_blot = size < 3.5 * width and size < 0.25 * max(mask.shape)
    return size >= 10 and not is_blot and length < 25 * size and mask.sum() > 0.05 * marks.sum()


def _without_margins(marks: np.ndarray) -> np.ndarray:
    """Drop the pieces that lie mostly in the margins: the rest of a box, or of a neighbour."""
    pieces, _ = ndimage.label(marks, TOUCHING)
    outlying = np.bincount(pieces.ravel(), near_edge(marks.shape).ravel())
    return marks & (outlying < 0.8 * np.bincount(pieces.ravel()))[pieces]


def _without_ruling(ink: np.ndarray) -> np.ndarray:
    across = _rules(ink > 0)
    if not across.any():  # then an upright line is more likely a 1 than a rule
        return ink
    return _erase(_erase(ink, across).T, _rules(ink.T > 0)).T


def _rules(marks: np.ndarray) -> np.ndarray:
    """The mask of the thin, straight lines that run from the left edge to the right."""
    ruled, width = np.zeros_like(marks), marks.shape[1]
    if marks.any(axis=0).mean() < 0.9:
        return ruled
    # A Hough transform: for each slope, count the marked pixels on each line of that slope.
    rows, columns = np.nonzero(ndimage.maximum_filter1d(marks, 3, axis=0))
    rise = round(MAX_SLOPE * width)
    for slope in np.arange(-rise, rise + 1) / width:
        lines = rows + rise - np.rint(slope * columns).astype(int)
        crossed = np.bincount(lines)[lines] >= 0.9 * width
        ruled[rows[crossed], columns[crossed]] = True
    is_thin = ruled.any() and stroke_width(ruled & marks) < 0.05 * min(marks.shape)
    return ruled if is_thin else np.zeros_like(marks)


def _erase(ink: np.ndarray, ruled: np.ndarray) -> np.ndarray:
    """Erase level lines, but not the strokes that are darker than they are or that cross them."""
    if not ruled.any():
        return ink
    rest = np.where(ruled & (ink <= 1.5 * np.quantile(ink[ruled], 0.9)), 0, ink)
    return np.minimum(ink, ndimage.grey_closing(rest, (2 * round(stroke_width(ruled)) + 3, 1)))


def _without_box(ink: np.ndarray) -> np.ndarray:
    """Erase a thin, upright rectangle, such as a form has around each digit."""
    pieces, count = ndimage.label(ink > 0, TOUCHING)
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
