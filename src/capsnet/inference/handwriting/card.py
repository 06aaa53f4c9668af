"""Finding a card that a digit is written on: a note on a desk, or a plotted image in its margin."""

import numpy as np
from PIL import Image
from scipy import ndimage

from capsnet.inference.handwriting.strokes import bounds, near_edge, stroke_width

SMALLEST = 24  # pixels along a side
LONGEST = 2.2  # the longer side over the shorter, which a bold 1 exceeds
SQUARENESS = 0.88  # the fraction of the rectangle around it that a card fills; an oval fills 0.79
BOLDEST = 0.16  # a stroke's width over the card's side; the hole of a square 0 is wider


def find_card(grey: np.ndarray) -> Image.Image | None:
    """The face of a solid rectangle that stands out from the picture's edge, if there is one."""
    contrast = np.abs(grey - np.median(grey[near_edge(grey.shape)]))
    # Well under half, since a part of the card may lie in shadow.
    pieces, count = ndimage.label(contrast > np.quantile(contrast, 0.995) / 4)
    if not count:
        return None
    piece = pieces == 1 + np.bincount(pieces.ravel())[1:].argmax()
    box = bounds(piece)
    if any(side.start == 0 or side.stop == end for side, end in zip(box, grey.shape, strict=True)):
        return None  # what runs out of the picture is paper already
    grey, piece = grey[box], piece[box]
    rim = 2 * round(0.03 * min(piece.shape)) + 3  # its blurred edge, and the ticks of a plot
    face = ndimage.minimum_filter(ndimage.binary_fill_holes(piece), rim, mode="constant")
    if face.sum() < SMALLEST**2 or not _is_rectangle(face):
        return None
    holes = face & (pieces[box] == 0)
    if holes.any() and stroke_width(holes) > BOLDEST * np.sqrt(face.sum()):
        return None
    # Carry its edge on into the corners that a tilt leaves. One flat shade would outline a shadow.
    _, nearest = ndimage.distance_transform_edt(~face, return_indices=True)
    alone = np.where(face, grey, ndimage.gaussian_filter(grey[*nearest], 2))[bounds(face)]
    return Image.fromarray(np.rint(255 * alone).astype(np.uint8))


def _is_rectangle(mask: np.ndarray) -> bool:
    """At any tilt."""
    outline = np.argwhere(mask & ~ndimage.binary_erosion(mask))
    angles = np.radians(np.arange(180))
    spans = 1 + np.ptp(outline @ np.stack([np.cos(angles), np.sin(angles)]), axis=0).reshape(2, 90)
    sides = spans[:, spans.prod(axis=0).argmin()]
    return mask.sum() > SQUARENESS * sides.prod() and sides.max() < LONGEST * sides.min()
