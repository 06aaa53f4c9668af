"""A captioned row of images, for looking at whatever is at hand."""

from collections.abc import Sequence

from torch import Tensor

from capsnet.analysis.figures.canvas import show_tiles, tile_size
from capsnet.analysis.picture import Picture, printable


def strip(images: Tensor, captions: Sequence[str], title: str, note: str = "") -> Picture:
    """Images [B,C,H,W] side by side."""
    width, height = tile_size(images, min(1.6, 9 / len(images)))
    picture = Picture(
        title, note, max(len(images) * width + 0.3, 5), height + (1.1 if note else 0.8)
    )
    axes = picture.subplots()
    show_tiles(axes, images.detach().float().cpu()[None])
    axes.set_xticks(range(len(images)), printable(captions))
    return picture
