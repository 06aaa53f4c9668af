"""Telling a digit's strokes from the other ink on a page: specks and bits of its neighbours."""

import numpy as np
from scipy import ndimage

MARGIN = 0.05  # the fraction of a page's height and width that counts as its edge
TOUCHING = np.ones((3, 3), bool)


def find_strokes(ink: np.ndarray, *, cropped: bool) -> np.ndarray:
    """The mask of the one digit in `ink`. It is empty if there is none.

    Args:
        cropped: The digit fills the picture, so what lies in the margins is part of it.
    """
    marks = _threshold(ink) if cropped else _without_margins(_threshold(ink))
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


def is_blot(mask: np.ndarray) -> bool:
    """Whether this ink is a speck or a dot, and no stroke."""
    size = max(mask[bounds(mask)].shape)
    return size < 10 or (size < 3.5 * stroke_width(mask) and size < 0.25 * max(mask.shape))


def near_edge(shape: tuple[int, ...], margin: float = MARGIN) -> np.ndarray:
    """The mask of a page's margins."""
    rows, columns = (max(round(margin * side), 1) for side in shape)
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
    size, length = max(mask[bounds(mask)].shape), mask.sum() / stroke_width(mask)
    return not is_blot(mask) and length < 25 * size and mask.sum() > 0.05 * marks.sum()


def _without_margins(marks: np.ndarray) -> np.ndarray:
    """Drop the pieces that lie mostly in the margins: the rest of a box, or of a neighbour."""
    pieces, _ = ndimage.label(marks, TOUCHING)
    outlying = np.bincount(pieces.ravel(), near_edge(marks.shape).ravel())
    return marks & (outlying < 0.8 * np.bincount(pieces.ravel()))[pieces]
