"""Loss and error over the course of a run, and accuracy against change and attack."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle, islice
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from capsnet.analysis.attack_curves import Detection
from capsnet.analysis.picture import (
    BLUE,
    COLOURS,
    ORANGE,
    Picture,
    open_frame,
    plain_ticks,
    printable,
)
from capsnet.analysis.robustness import Curves
from capsnet.analysis.source import Source

History = Mapping[str, Sequence[Sequence[float]]]  # the steps and values under each logged name

PANELS = {
    "loss": "Total loss",
    "reconstruction": "Reconstruction error",
    "accuracy": "Classification error, %",
    "dice": "Dice",
}
CHANGES = {"rotation": "Rotation, degrees anticlockwise", "scale": "Scale", "shear": "Shear"}
CHANGES |= {"noise": "Noise, σ", "blur": "Blur, σ in pixels", "fgsm": "FGSM, ε", "pgd": "PGD, ε"}
ATTACKS = {"fgsm": "FGSM, ε", "pgd": "PGD, ε", "adaptive": "PGD that knows the detector, ε"}
POINTS = 300  # a longer training curve is averaged down to about this


def learning_curves(history: History, source: Source | None = None) -> Picture:
    """Training beside validation, from a `CapsuleModule`'s history."""
    panels = [name for name in PANELS if {f"train/{name}", f"val/{name}"} & history.keys()]
    noun, caveat = (source.input.noun, source.caveat) if source else ("images", "")
    note = f"Augmented training {noun} can score worse than validation {noun}."
    if "dice" in panels:
        note = "The loss is of augmented patches, and Dice of whole validation cases."
    if not any(name.startswith("val/") for name in history):
        note = f"Of augmented training {noun}. This run has no validation."
    picture = Picture("Learning curves", note, 3.5 * len(panels), 3.7, caveat)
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


def robustness_curves(
    models: Mapping[str, Sequence[Curves]], note: str = "", source: str = ""
) -> Picture:
    """A panel for each change, and in it a line for each run of each named model."""
    found = {name for runs in models.values() for curves in runs for name in curves}
    changes = [name for name in CHANGES if name in found]
    picture, panels = _shares("Accuracy under change", note, source, len(changes), "Accuracy")
    for axes, change in zip(panels, changes, strict=True):
        for runs, look in zip(models.values(), _looks(), strict=False):
            for curve in (curves.get(change, {}) for curves in runs):
                axes.plot(list(curve), list(curve.values()), **look)
        axes.set_xlabel(CHANGES[change])
    _legend(picture, list(models))
    return picture


def detection_curves(models: Mapping[str, Sequence[Detection]], source: str = "") -> Picture:
    """A panel for each attack."""
    title = "Does the reconstruction's error detect attacks?"
    note = "Dashed: the attack succeeds. Solid: it succeeds, and is not detected."
    picture, panels = _shares(title, note, source, len(ATTACKS), "Of images that were right")
    for axes, (attack, label) in zip(panels, ATTACKS.items(), strict=True):
        for rows, look in zip(models.values(), _looks(), strict=False):
            points = [(x.epsilon, x.success, x.undetected) for x in rows if x.attack == attack]
            epsilons, success, undetected = zip(*points, strict=True)
            axes.plot(epsilons, undetected, **look)
            axes.plot(epsilons, success, **look, linestyle="--", linewidth=1, fillstyle="none")
        axes.set_xlabel(label)
    _legend(picture, list(models))
    return picture


def _shares(
    title: str, note: str, source: str, count: int, label: str
) -> tuple[Picture, list[Axes]]:
    """Panels from 0 to 100%, in rows of up to four."""
    rows = math.ceil(count / 4)
    columns = math.ceil(count / rows)
    picture = Picture(title, note, 2.2 + 2.8 * columns, 0.9 + 2.8 * rows, source)
    panels = [open_frame(picture.add_subplot(rows, columns, n + 1)) for n in range(count)]
    for axes in panels:
        axes.set_ylim(-0.02, 1.02)
        axes.yaxis.set_major_formatter("{x:.0%}")
    for axes in panels[::columns]:
        axes.set_ylabel(label)
    return picture, panels


def _looks() -> Iterator[dict[str, Any]]:
    for colour, marker in zip(cycle(COLOURS), cycle("os^D")):
        yield {"color": colour, "marker": marker, "ms": 3.5}


def _legend(picture: Picture, names: Sequence[str]) -> None:
    lines = [Line2D([], [], **look) for look in islice(_looks(), len(names))]
    labels = printable(names, longest=32)
    picture.legend(lines, labels, frameon=False, fontsize=9, loc="outside right center")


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
