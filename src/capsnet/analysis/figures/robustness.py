"""Accuracy against rotation, scale and shear."""

from collections.abc import Mapping
from itertools import cycle

from matplotlib.ticker import PercentFormatter

from capsnet.analysis.picture import BLUE, GREY, ORANGE, Picture, open_frame, printable
from capsnet.analysis.robustness import Curves

AXES = {"rotation": "Rotation, degrees anticlockwise", "scale": "Scale", "shear": "Shear"}
COLOURS = BLUE, ORANGE, GREY, "#009E73", "#CC79A7"


def robustness_curves(models: Mapping[str, Curves], note: str = "", source: str = "") -> Picture:
    """A line for each named model."""
    picture = Picture("Accuracy under affine change", note, 10, 3.9, source)
    panels = picture.subplots(1, len(AXES), sharey=True)
    for axes, (change, label) in zip(panels, AXES.items(), strict=True):
        for curves, colour, marker in zip(models.values(), cycle(COLOURS), cycle("os^D")):
            curve = curves[change]
            axes.plot(list(curve), list(curve.values()), color=colour, marker=marker, ms=3.5)
        axes.set(xlabel=label, ylim=(0, 1.02))
        open_frame(axes)
    panels[0].set_ylabel("Accuracy")
    panels[0].yaxis.set_major_formatter(PercentFormatter(1))
    names = printable(list(models), longest=32)
    panels[-1].legend(panels[-1].lines, names, frameon=False, fontsize=9, loc="lower center")
    return picture
