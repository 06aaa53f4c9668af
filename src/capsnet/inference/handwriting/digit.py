"""A picture of one digit, prepared the way MNIST was made.

The sizes below are measured on MNIST.
"""

import numpy as np
from PIL import Image
from scipy import ndimage

from capsnet.inference.handwriting.card import find_card
from capsnet.inference.handwriting.ink import find_ink, to_grey
from capsnet.inference.handwriting.stationery import without_stationery
from capsnet.inference.handwriting.strokes import (
    bounds,
    find_strokes,
    is_blot,
    near_edge,
    stroke_width,
)

FRAME, BOX = 28, 20  # a digit's longer side fills the box, and its mass is centred in the frame
CENTRE = 14
THIN, THICK = 0.12, 0.17  # stroke width over the longer side: the median and the 90th percentile
WIDEST = 0.9  # width over height: the upper quartile
NARROWEST = 0.5  # of a 7 without its slant: the 5th percentile
ONE = 0.2  # of a 1 without its slant: a little under the median
FINE = 6 * BOX  # strokes are redrawn at no less than this size


def prepare_digit(picture: Image.Image) -> np.ndarray | None:
    """An opened picture as uint8 [28,28], light on dark, or None if nothing is written on it."""
    if picture.size == (FRAME, FRAME) and _is_prepared(pixels := np.array(picture.convert("L"))):
        return pixels
    grey = to_grey(picture)
    if (card := find_card(grey)) and (digit := prepare_digit(card)) is not None:
        return digit
    strokes = _strokes(grey, cropped=False)
    if _is_cropped(strokes, grey):
        strokes = _strokes(grey, cropped=True)
    return _redraw(strokes) if strokes.any() else None


def prepare_drawing(pixels: np.ndarray) -> np.ndarray | None:
    """The same for uint8 [H,W], drawn white on black. Nothing is printed there: all ink counts."""
    if pixels.shape == (FRAME, FRAME) and _is_prepared(pixels):
        return pixels
    strokes = pixels >= 128
    return _redraw(strokes) if strokes.any() and not is_blot(strokes) else None


def _redraw(strokes: np.ndarray) -> np.ndarray:
    return _centre(_shrink(_reweigh(_enlarge(strokes[bounds(strokes)]))))


def _strokes(grey: np.ndarray, *, cropped: bool) -> np.ndarray:
    ink = without_stationery(find_ink(grey, cropped=cropped), cropped=cropped)
    return find_strokes(ink, cropped=cropped)


def _is_prepared(pixels: np.ndarray) -> bool:
    """Whether this is in MNIST's form already, so that redrawing it could only lose detail."""
    if pixels.max() < 128 or max(pixels[bounds(pixels > 0)].shape) != BOX:
        return False
    return np.allclose(ndimage.center_of_mass(pixels), CENTRE, atol=0.51)


def _is_cropped(strokes: np.ndarray, grey: np.ndarray) -> bool:
    """Whether the digit fills the picture and runs into its edge."""
    if not strokes.any():  # a bold one leaves no margin to find it by, but much black and white
        return bool(np.ptp(np.quantile(grey, [0.15, 0.85])) > 0.7)
    filled = np.divide(strokes[bounds(strokes)].shape, strokes.shape).max()
    return bool(filled > 0.6 and strokes[near_edge(strokes.shape)].any())


def _enlarge(mask: np.ndarray) -> np.ndarray:
    """Make a small digit large enough to redraw, a very wide one taller, and a 1 narrow."""
    height, width = mask.shape
    scale = max(FINE / max(height, width), 1)
    taller = np.clip(width / height / WIDEST, 1, 2)
    narrower = min(ONE * height / width, 1) if _is_flagged_stem(mask) else 1
    zoom = scale * taller, scale * narrower
    return ndimage.zoom(mask, zoom, np.float32, order=1, mode="nearest", grid_mode=True) > 0.4


def _is_flagged_stem(mask: np.ndarray) -> bool:
    """Whether this is a printed 1. MNIST's 1s have no flag, so it would pass for a 7's bar."""
    height, width = mask.shape
    is_plumb = mask.mean(axis=0).max() > 0.95
    is_bare_below = mask[height // 3 :].any(axis=0).sum() < ONE * height
    return bool(width < NARROWEST * height and is_plumb and is_bare_below)


def _reweigh(mask: np.ndarray) -> np.ndarray:
    """Thicken or thin the strokes until their width is one that is common in MNIST."""
    size = max(mask.shape)
    mask = np.pad(mask, round(THIN * size))
    width = stroke_width(mask)
    if width > THICK * size:
        # In proportion to the width at each place, which never breaks a thin part.
        inside = ndimage.distance_transform_edt(mask)
        middle = ndimage.maximum_filter(inside, round(width) | 1)
        return inside > (1 - THICK * size / width) * middle
    outside = ndimage.distance_transform_edt(~mask)
    radius = 0.0
    for _ in range(3):  # a grainy stroke measures thinner than it is, until its gaps have closed
        missing = THIN * (size + 2 * radius) - stroke_width(outside <= radius)
        radius = max(radius + missing / 2, 0)
    return outside <= radius


def _shrink(mask: np.ndarray) -> np.ndarray:
    mask = mask[bounds(mask)]
    height, width = (max(round(side * BOX / max(mask.shape)), 1) for side in mask.shape)
    picture = Image.fromarray(mask.astype(np.uint8) * 255)
    return np.asarray(picture.resize((width, height), Image.Resampling.HAMMING))


def _centre(digit: np.ndarray) -> np.ndarray:
    corner = np.rint(CENTRE - np.array(ndimage.center_of_mass(digit))).astype(int)
    top, left = np.clip(corner, 0, FRAME - np.array(digit.shape))
    frame = np.zeros((FRAME, FRAME), np.uint8)
    frame[top : top + digit.shape[0], left : left + digit.shape[1]] = digit
    return frame
