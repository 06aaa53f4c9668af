"""Each class against the rest, at every threshold on its score."""

from collections.abc import Callable
from statistics import fmean

from torch import Tensor
from torchmetrics.functional.classification import binary_precision_recall_curve, binary_roc

from capsnet.analysis.observations import Observations
from capsnet.analysis.picture import COLOURS, GREY, Picture, legend_beside, open_frame, printable
from capsnet.tasks.class_metrics import auroc

WORST = 5  # classes that are named when there are too many for a colour each
SIDE = 3.7  # inches

Curve = tuple[Tensor, Tensor, float]  # x, y, and the area under it


def roc_curves(seen: Observations) -> Picture:
    """The ROC curve of each class that the images have."""

    def curve(scores: Tensor, true: Tensor) -> Curve:
        false_rate, true_rate, _ = binary_roc(scores, true, validate_args=False)
        return false_rate, true_rate, auroc(scores, true.bool())

    picture = _draw(seen, curve, "ROC curves", "Macro AUROC", "AUROC", "default")
    (axes,) = picture.axes
    if axes.lines:
        axes.plot([0, 1], [0, 1], color=GREY, ls=":", lw=1)  # chance
    axes.set(xlabel="False positive rate", ylabel="True positive rate")
    return picture


def precision_recall_curves(seen: Observations) -> Picture:
    """The precision-recall curve of each class that the images have."""

    def curve(scores: Tensor, true: Tensor) -> Curve:
        precision, recall, _ = binary_precision_recall_curve(scores, true, validate_args=False)
        # Recall falls. Steps, since a straight line between two points would flatter the model.
        return recall, precision, float(-recall.diff() @ precision[:-1])

    title, mean = "Precision-recall curves", "Mean average precision"
    picture = _draw(seen, curve, title, mean, "Average precision", "steps-post")
    picture.axes[0].set(xlabel="Recall", ylabel="Precision")
    return picture


def _draw(
    seen: Observations, curve: Callable[..., Curve], title: str, mean: str, each: str, style: str
) -> Picture:
    # A class at a time, since torchmetrics would count an absent one's area as 0.
    truths = {j: true.long() for j, true in enumerate(seen.marks.T) if true.any()}
    scores = seen.scores.double()  # logits get a sigmoid, which would make ties in 32 bits
    curves = {j: curve(scores[:, j], true) for j, true in truths.items() if not true.all()}
    areas = {j: area for j, (*_, area) in curves.items()}
    classes, note = len(seen.class_names), "Each class against the rest."
    if curves:
        note += f" {mean} {fmean(areas.values()):.3f}"
        note += "." if len(curves) == classes else f", over {len(curves)} of {classes} classes."
    picture = Picture(title, note, SIDE + 3.1, SIDE + 1.3, seen.origin)
    # A layout engine would double the time.
    axes = open_frame(picture.place(0.7, 0.6 + SIDE / 2, SIDE, SIDE))
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    if not curves:
        noun = seen.source.input.noun
        message = f"All the {noun} are of one class.\nA curve needs {noun} of another too."
        axes.text(0.5, 0.5, message, ha="center", va="center", color=GREY)
        return picture

    named = list(curves)
    if len(named) > len(COLOURS):
        named = sorted(named, key=lambda j: areas[j])[:WORST]
        each += f", the lowest {WORST}"
    lines = {
        j: axes.plot(x, y, drawstyle=style, color="0.75", lw=0.6)[0]
        for j, (x, y, _) in curves.items()
    }
    names, legend = printable(seen.class_names, longest=20), {}
    for j, colour in zip(named, COLOURS, strict=False):
        lines[j].set(color=colour, lw=1.5, zorder=3)
        legend[lines[j]] = f"{areas[j]:.3f}  {names[j]}"
    if others := [line for line in lines.values() if line not in legend]:
        legend[others[0]] = f"The other {len(others)}"
    legend_beside(axes, legend, [*legend.values()], each)
    return picture
