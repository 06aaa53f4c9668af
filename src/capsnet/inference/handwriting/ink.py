"""Telling ink from paper, whatever their colours and the light."""

import numpy as np
from PIL import Image
from scipy import ndimage

SIZES = (112, 900)  # a picture's longer side is brought into this range
BRUSHES = (1 / 32, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1)  # of the longer side
FAINTEST = 0.03  # ink differs from its paper by at least this fraction of white
NOISE_MARGIN = 5  # and by this many deviations of the paper's grain


def to_grey(picture: Image.Image) -> np.ndarray:
    """An opened picture as one channel in 0..1, at a size that is quick to work on."""
    longest = max(picture.size)
    scale = np.clip(longest, *SIZES) / longest
    size = max(round(picture.width * scale), 2), max(round(picture.height * scale), 2)
    picture = picture.resize(size, Image.Resampling.BICUBIC, reducing_gap=2)
    if picture.mode.endswith("A"):
        picture = _without_alpha(picture)
    channels = [picture.convert("L"), *(picture.split() if picture.mode == "RGB" else ())]
    blur = min(max(size) / 300, 0.8)  # against sensor noise and dithering
    greys = [ndimage.gaussian_filter(np.asarray(each, np.float32) / 255, blur) for each in channels]
    # Brightness has the least noise, but yellow on white or red on green hardly shows in it.
    edges = [_edges(grey, _grain(grey)) for grey in greys]
    return greys[np.argmax([2 * edges[0], *edges[1:]])]


def find_ink(grey: np.ndarray, *, cropped: bool) -> np.ndarray:
    """How far each pixel stands out from the paper around it, and 0 where that could be noise.

    The paper is what is left once a square brush has painted over all that is narrower than itself:
    a morphological closing. Shadows are wider than strokes, so they stay with the paper.

    Args:
        cropped: Take what lies along the picture's edge for ink, and not for a table or a shadow.
    """
    brushes = [round(share * max(grey.shape)) | 1 for share in BRUSHES]
    dark, light = _edges_removed(grey, brushes[:4]), _edges_removed(1 - grey, brushes[:4])
    # Ink is what a narrow brush removes, or what takes nearly every edge with it under a wide one.
    is_light = light[1] + light[-1] ** 5 > 1.1 * (dark[1] + dark[-1] ** 5)
    edges = light if is_light else dark
    if is_light:
        grey = 1 - grey
    # One size above the first brush that covers the strokes, for the places where they cross.
    # A form's thin lines may hold most of the edges, so it must remove nearly all.
    enough = int(np.argmax(edges >= max(0.93 * edges.max(), 0.4)))
    paper = _paper(grey, brushes[-1 if cropped else enough + 1], cropped)

    depth = paper - grey
    low, typical = np.quantile(depth, [0.05, 0.3])  # ink may cover half of a cropped picture
    noise = (typical - low) / 1.12  # those quantiles are 1.12 standard deviations apart
    depth -= typical + noise / 2
    floor = max(NOISE_MARGIN * noise, FAINTEST)
    # A bold digit can leave so little paper that its outline passes for grain.
    if cropped and depth.max() > 0.5:
        floor = min(floor, depth.max() / 4)
    # Grain and shadows reach a little over the floor, and real ink well over it.
    depth[depth < (floor if depth.max() > 2 * floor else np.inf)] = 0
    # A shadow dims dark ink and its paper by one factor.
    return depth if is_light else depth / np.maximum(paper, paper.max() / 3 + FAINTEST)


def _paper(grey: np.ndarray, brush: int, cropped: bool) -> np.ndarray:
    if cropped:
        return ndimage.grey_closing(grey, brush)
    # Carried on outwards, whatever is dark along the edge becomes too wide for the brush.
    half = brush // 2
    return ndimage.grey_closing(np.pad(grey, half, "edge"), brush)[half:-half, half:-half]


def _edges_removed(grey: np.ndarray, brushes: list[int]) -> np.ndarray:
    """The fraction of the picture's edges that each brush paints out."""
    grain = _grain(grey)
    left = [_edges(_paper(grey, brush, cropped=False), grain) for brush in brushes]
    total = _edges(grey, grain)
    return np.maximum(total - np.array(left), 0) / (total or 1)


def _edges(grey: np.ndarray, grain: float) -> float:
    """The energy of the edges that rise above the grain."""
    return float(np.square(np.maximum(_slopes(grey) - 3 * grain, 0)).sum())


def _grain(grey: np.ndarray) -> float:
    """The slope that is typical of bare paper."""
    return float(np.quantile(_slopes(grey)[::2, ::2], 0.4))


def _slopes(grey: np.ndarray) -> np.ndarray:
    return np.sqrt(np.diff(grey, axis=0)[:, 1:] ** 2 + np.diff(grey, axis=1)[1:] ** 2)


def _without_alpha(picture: Image.Image) -> Image.Image:
    """What is opaque is either a sheet with something on it, or the ink itself, of any colour."""
    alpha, colours = picture.getchannel("A"), picture.convert(picture.mode.removesuffix("A"))
    opaque = np.asarray(alpha) > np.asarray(alpha).max() / 2
    if not opaque.any():
        return alpha
    shown = np.asarray(colours)[opaque]
    filled = opaque[ndimage.find_objects(opaque.view(np.uint8))[0]].mean()
    if filled < 0.75 or np.ptp(shown, axis=0).max() < 32:
        return alpha
    paper = np.median(shown, axis=0).astype(int).reshape(-1).tolist()
    return Image.composite(colours, Image.new(colours.mode, colours.size, tuple(paper)), alpha)
