"""Loss and error over the course of a run, and accuracy against affine change."""

from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from capsnet.analysis.picture import BLUE, COLOURS, ORANGE, Picture, plain_ticks, printable
from capsnet.analysis.robustness import Curves

History = Mapping[str, Sequence[Sequence[float]]]  # the steps and values under each logged name

PANELS = {
    "loss": "Total loss",
    "reconstruction": "Reconstruction error",
    "accuracy": "Classification error, %",
}
CHANGES = {"rotation": "Rotation, degrees anticlockwise", "scale": "Scale", "shear": "Shear"}
POINTS = 300  # a longer training curve is averaged down to about this


def learning_curves(history: History) -> Picture:
    """Training beside validation, from a `CapsuleModule`'s history."""
    panels = [name for name in PANELS if f"train/{name}" in history]
    note = "Augmented training images can score worse than validation images."
    if not any(name.startswith("val/") for name in history):
        note = "Of augmented training images. This run has no validation."
    picture = Picture("Learning curves", note, 3.5 * len(panels), 3.7)
    for axes, name in zip(picture.panels(len(panels)), panels, strict=True):
        for stage, label, colour in ("train", "Training", BLUE), ("val", "Validation", ORANGE):
            if points := history.get(f"{stage}/{name}"):
                steps, values = _thinned(np.array(points, dtype=float)).T
                values = 100 * (1 - values) if name == "accuracy" else values
                marker = "o" if stage == "val" or len(steps) == 1 else ""
                axes.plot(steps, values, color=colour, label=label, marker=marker, ms=3.5, lw=1.4)
        axes.set(xlabel="Optimiser step", ylabel=PANELS[name], xlim=(0, None))
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 5, 10]))
        axes.xaxis.set_major_formatter("{x:,.0f}")
        _spread_small_values(axes, percent=name == "accuracy")
    picture.axes[0].legend(frameon=False)
    return picture


def robustness_curves(models: Mapping[str, Curves], note: str = "", source: str = "") -> Picture:
    """A line for each named model."""
    picture = Picture("Accuracy under affine change", note, 10, 3.9, source)
    panels = picture.panels(len(CHANGES), sharey=True)
    for axes, (change, label) in zip(panels, CHANGES.items(), strict=True):
        for curves, colour, marker in zip(models.values(), cycle(COLOURS), cycle("os^D")):
            curve = curves[change]
            axes.plot(list(curve), list(curve.values()), color=colour, marker=marker, ms=3.5)
        axes.set(xlabel=label, ylim=(0, 1.02))
    panels[0].set_ylabel("Accuracy")
    panels[0].yaxis.set_major_formatter("{x:.0%}")
    names = printable(list(models), longest=32)
    panels[-1].legend(panels[-1].lines, names, frameon=False, fontsize=9, loc="lower center")
    return picture


def _thinned(points: np.ndarray) -> np.ndarray:
    parts = np.array_split(points, min(len(points), POINTS))
    return np.stack([part.mean(axis=0) for part in parts])


def _spread_small_values(axes: Axes, percent: bool) -> None:
    low, high = axes.dataLim.intervaly
    if high <= 8 * low:
        return
    if percent:  # linear near zero, which an error rate can reach
        axes.set_yscale("symlog", linthresh=1, linscale=0.5)
        ticks = np.array([0, 0.5, 1, 2, 5, 10, 20, 50, 100])
        plain_ticks(axes.yaxis, 100)
        axes.set(yticks=ticks, ylim=(ticks[ticks <= max(0.9 * low, 0)].max(), 100))
    elif low > 0:
        axes.set_yscale("log")
        plain_ticks(axes.yaxis, high / low)
