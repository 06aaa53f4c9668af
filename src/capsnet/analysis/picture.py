"""The look that all figures share. It needs no torch, so that a report can be drawn without."""

import io
from collections.abc import Iterable, Sequence
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.ticker import LogLocator, NullLocator

from capsnet.core.lettering import legible

# From Okabe and Ito's palette, which stays distinct under colour blindness.
BLUE, ORANGE, GREY = "#0072B2", "#D55E00", "#555555"
# The last three are from Tol's, so that ten classes have a colour each.
COLOURS = [BLUE, ORANGE, "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
COLOURS += ["#999933", "#882255", "#332288"]
CROSSES: dict[str, Any] = {"s": 22, "marker": "x", "alpha": 0.6, "linewidths": 0.9}  # single runs


class Picture(Figure):
    """A titled figure that pyplot knows nothing of, and that a notebook shows all the same.

    `source` says which images it shows. Its line is added to the height, and the width grows to
    hold the heading.
    """

    def __init__(
        self, title: str, note: str, width: float, height: float, source: str = ""
    ) -> None:
        heading, added = 0.68 if note else 0.4, 0.2 if source else 0
        height += added
        width = max(width, _inches(title, 15) + 0.4, _inches(f"{note}\n{source}", 9.5) + 0.6)
        super().__init__((width, height), dpi=150)
        top = 1 - (heading + added) / height
        self.set_layout_engine("compressed", rect=(0, 0, 1, top), w_pad=0.08, h_pad=0.08)
        self.text(0.5, 1 - 0.14 / height, title, ha="center", va="top", size=13, weight="bold")
        for line, down in (note, 0.42 + added), (source, 0.42):
            self.text(0.5, 1 - down / height, line, ha="center", va="top", size=9.5, color=GREY)

    def panels(self, count: int, sharey: bool = False) -> list[Axes]:
        """Axes for charts, side by side."""
        return list(map(open_frame, self.subplots(1, count, sharey=sharey, squeeze=False).flat))

    def place(self, left: float, middle: float, width: float, height: float) -> Axes:
        """Axes at a fixed place, in inches from the lower left corner."""
        self.set_layout_engine("none")
        across, up = self.get_size_inches()
        box = left / across, (middle - height / 2) / up, width / across, height / up
        return self.add_axes(box)

    def encode(self, format: str) -> bytes:
        """The bytes of a png, pdf or svg file."""
        buffer = io.BytesIO()
        # Text stays text, and in no Type 3 font, which publishers refuse. Photos are fit for print.
        with rc_context({"pdf.fonttype": 42, "svg.fonttype": "none"}):
            self.savefig(buffer, format=format, dpi=None if format == "png" else 300)
        return buffer.getvalue()

    def png(self) -> bytes:
        return self.encode("png")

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
    return 9 / max(1, _inches("\n".join(captions), 9) / (0.9 * inches))


def _inches(text: str, size: float) -> float:
    font, measure = FontProperties(size=size), text_to_path.get_text_width_height_descent
    return max(measure(line, font, False)[0] for line in text.split("\n")) / 72


def open_frame(axes: Axes) -> Axes:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", color="0.9")
    axes.set_axisbelow(True)
    axes.tick_params(labelsize=9)
    return axes


def plain_ticks(axis: Axis, ratio: float) -> None:
    """For a logarithmic axis whose ends are in this ratio: 0.02 and not 2 × 10⁻²."""
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if ratio < 1e3 else (1,)))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(NullLocator())


def legend_beside(axes: Axes, handles: Iterable[Any], labels: Sequence[str], title: str) -> None:
    look = {"frameon": False, "fontsize": 9, "title_fontsize": 9, "alignment": "left"}
    look |= {"title": title, "ncols": 1 + len(labels) // 19}
    axes.legend(handles, labels, loc="upper left", bbox_to_anchor=(1, 1), **look)
