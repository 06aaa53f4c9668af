"""Showing images in a figure."""

from matplotlib.axes import Axes
from torch import Tensor
from torch.nn.functional import pad

from capsnet.analysis.observations import is_photo
from capsnet.analysis.picture import Picture as Picture
from capsnet.analysis.picture import printable as printable


def interpolation(images: Tensor) -> str:
    return "hanning" if is_photo(images) else "nearest"


def show_tiles(axes: Axes, tiles: Tensor) -> None:
    """Show images [rows,columns,C,H,W] with the centre of each at x = its column, y = its row.

    They become one picture, since an Axes for each would take seconds to draw.
    """
    rows, columns, channels, height, width = tiles.shape
    if channels == 2:  # a stereo pair, whose mean would show everything twice
        tiles = tiles[:, :, :1]
    if channels != 3:
        tiles = tiles.mean(dim=2, keepdim=True).expand(-1, -1, 3, -1, -1)
    gap = max(round(max(height, width) / 32), 1)
    framed = pad(tiles.clamp(0, 1), [gap] * 4, value=1)
    mosaic = framed.permute(0, 3, 1, 4, 2).flatten(2, 3).flatten(0, 1)
    axes.imshow(
        (255 * mosaic).round().byte().numpy(),
        extent=(-0.5, columns - 0.5, rows - 0.5, -0.5),
        aspect=framed.shape[3] / framed.shape[4],
        interpolation=interpolation(tiles),
    )
    axes.set(xticks=[], yticks=[], frame_on=False)
    axes.tick_params(length=0, labelsize=9)


def tile_size(images: Tensor, inches: float) -> tuple[float, float]:
    """The width and height to draw these images at: `inches` wide, unless they are very tall."""
    height, width = images.shape[-2:]
    scale = inches / max(width, height / 2)
    return scale * width, scale * height
