"""The look that all figures share."""

import io
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from torch import Tensor
from torch.nn.functional import pad

from capsnet.lettering import legible

# From Okabe and Ito's palette, which stays distinct under colour blindness.
BLUE, ORANGE, GREY = "#0072B2", "#D55E00", "#555555"


class Picture(Figure):
    """A titled figure that pyplot knows nothing of, and that a notebook shows all the same."""

    def __init__(self, title: str, note: str, width: float, height: float) -> None:
        super().__init__((width, height), dpi=150)
        heading = (0.68 if note else 0.4) / height
        self.set_layout_engine("compressed", rect=(0, 0, 1, 1 - heading), w_pad=0.08, h_pad=0.08)
        self.text(0.5, 1 - 0.14 / height, title, ha="center", va="top", size=13, weight="bold")
        self.text(0.5, 1 - 0.42 / height, note, ha="center", va="top", size=9.5, color=GREY)

    def place(self, left: float, middle: float, width: float, height: float) -> Axes:
        """Axes at a fixed place, in inches from the lower left corner."""
        self.set_layout_engine("none")
        across, up = self.get_size_inches()
        box = left / across, (middle - height / 2) / up, width / across, height / up
        return self.add_axes(box)

    def png(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        return self.png(), {"width": round(96 * self.get_figwidth())}


def printable(names: Sequence[str], longest: int = 14) -> list[str]:
    """Class names as labels: short, never read as a formula, numbered if the font lacks them."""
    labels = []
    for index, name in enumerate(names):
        name = legible(name, index)
        if len(name) > longest:  # similar names tend to differ at one end or the other
            name = f"{name[: longest // 2]}…{name[-((longest - 1) // 2) :]}"
        labels.append(name.replace("$", r"\$"))
    return labels


def fitting_size(captions: Sequence[str], inches: float) -> float:
    """The usual size of a caption in points, or a smaller one if that keeps all within `inches`."""
    font = FontProperties(size=9)
    lines = [line for caption in captions for line in caption.splitlines()]
    widths = [text_to_path.get_text_width_height_descent(line, font, False)[0] for line in lines]
    return 9 / max(1, max(widths, default=0) / (0.9 * 72 * inches))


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
        interpolation="nearest",
    )
    axes.set(xticks=[], yticks=[], frame_on=False)
    axes.tick_params(length=0, labelsize=9)


def tile_size(images: Tensor, inches: float) -> tuple[float, float]:
    """The width and height to draw these images at: `inches` wide, unless they are very tall."""
    height, width = images.shape[-2:]
    scale = inches / max(width, height / 2)
    return scale * width, scale * height


def open_frame(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", color="0.9")
    axes.set_axisbelow(True)
    axes.tick_params(labelsize=9)
