"""Each class against the rest, at every threshold on its score."""

from statistics import fmean
from typing import NamedTuple

import torch
from matplotlib.axes import Axes
from torch import Tensor
from torchmetrics.functional.classification import binary_precision_recall_curve, binary_roc

from capsnet.analysis.observations import Observations
from capsnet.analysis.picture import COLOURS, GREY, Picture, open_frame, printable

WORST = 5  # classes that are named when there are too many for a colour each
SIDE = 3.7  # inches


class Curve(NamedTuple):
    x: Tensor
    y: Tensor
    area: float


def roc_curves(seen: Observations) -> Picture:
    """The ROC curve of each class that the images have."""
    curves = {}
    for label, (scores, true) in _one_against_rest(seen).items():
        false_rate, true_rate, _ = binary_roc(scores, true, validate_args=False)
        curves[label] = Curve(false_rate, true_rate, float(torch.trapezoid(true_rate, false_rate)))
    picture, axes = _draw(seen, curves, "ROC curves", "Macro AUROC", "AUROC", "default")
    if curves:
        axes.plot([0, 1], [0, 1], color=GREY, ls=":", lw=1)  # chance
    axes.set(xlabel="False positive rate", ylabel="True positive rate")
    return picture


def precision_recall_curves(seen: Observations) -> Picture:
    """The precision-recall curve of each class that the images have."""
    curves = {}
    for label, (scores, true) in _one_against_rest(seen).items():
        precision, recall, _ = binary_precision_recall_curve(scores, true, validate_args=False)
        # Recall falls. Steps, since a straight line between two points would flatter the model.
        curves[label] = Curve(recall, precision, float(-recall.diff() @ precision[:-1]))
    title, mean = "Precision-recall curves", "Mean average precision"
    picture, axes = _draw(seen, curves, title, mean, "Average precision", "steps-post")
    axes.set(xlabel="Recall", ylabel="Precision")
    return picture


def _one_against_rest(seen: Observations) -> dict[int, tuple[Tensor, Tensor]]:
    """The scores and the truth of each class that some images show and others do not.

    A class at a time, since torchmetrics would count an absent one's area as 0.
    """
    truths = {j: (seen.objects == j).any(dim=1) for j in seen.labels.unique().tolist()}
    scores = seen.scores.double()  # logits get a sigmoid, which would make ties in 32 bits
    return {j: (scores[:, j], true.long()) for j, true in truths.items() if not true.all()}


def _draw(
    seen: Observations, curves: dict[int, Curve], title: str, mean: str, each: str, style: str
) -> tuple[Picture, Axes]:
    classes, note = len(seen.class_names), "Each class against the rest."
    if curves:
        note += f" {mean} {fmean(curve.area for curve in curves.values()):.3f}"
        note += "." if len(curves) == classes else f", over {len(curves)} of {classes} classes."
    picture = Picture(title, note, SIDE + 3.1, SIDE + 1.3, seen.origin)
    axes = picture.place(0.7, 0.6 + SIDE / 2, SIDE, SIDE)  # a layout engine would double the time
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    open_frame(axes)
    if not curves:
        message = "All the images are of one class.\nA curve needs images of another too."
        axes.text(0.5, 0.5, message, ha="center", va="center", color=GREY)
        return picture, axes

    named = list(curves)
    if len(named) > len(COLOURS):
        named = sorted(named, key=lambda j: curves[j].area)[:WORST]
        each += f", the lowest {WORST}"
    lines = {
        j: axes.plot(curve.x, curve.y, drawstyle=style, color="0.75", lw=0.6)[0]
        for j, curve in curves.items()
    }
    names, legend = printable(seen.class_names, longest=20), {}
    for j, colour in zip(named, COLOURS, strict=False):
        lines[j].set(color=colour, lw=1.5, zorder=3)
        legend[lines[j]] = f"{curves[j].area:.3f}  {names[j]}"
    if others := [line for line in lines.values() if line not in legend]:
        legend[others[0]] = f"The other {len(others)}"
    look = {"frameon": False, "fontsize": 9, "title_fontsize": 9, "alignment": "left"}
    axes.legend(
        legend, legend.values(), title=each, loc="upper left", bbox_to_anchor=(1, 1), **look
    )
    return picture, axes
