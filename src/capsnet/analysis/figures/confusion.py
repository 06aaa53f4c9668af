"""Which classes are taken for which."""

import numpy as np
from matplotlib.colors import PowerNorm

from capsnet.analysis.observations import Observations
from capsnet.analysis.picture import Picture, printable
from capsnet.tasks.metrics import confusion

MOST_NAMES = 100  # along an axis; beyond this, only every few classes are named
MOST_COUNTED = 26  # classes whose cells still have room for a number


def confusion_matrix(seen: Observations) -> Picture:
    """How many images of each class were given each answer."""
    classes = len(seen.class_names)
    counts = confusion(seen.labels, seen.predictions, classes).numpy()
    shares = counts / counts.sum(axis=1, keepdims=True).clip(min=1)

    names = printable(seen.class_names, longest=22)
    longest = max(map(len, names))
    upright = classes > MOST_COUNTED or longest * classes > 40
    side, margin = float(np.clip(3 + 0.17 * classes, 3.6, 11)), 0.06 * longest
    right, total = counts.trace(), counts.sum()
    things = seen.source.input.noun if total == len(seen) else "objects"
    note = f"{right:,} of {total:,} {things} right ({right / total:.1%})"
    width, height = side + margin + 1.1, side + upright * margin + 0.7
    picture = Picture("Confusion matrix", note, width, height, seen.origin)
    axes = picture.subplots()
    # The root keeps a good model's few mistakes visible beside its diagonal.
    cells = axes.imshow(shares, cmap="Blues", norm=PowerNorm(0.5, 0, 1), interpolation="nearest")
    ticks, label = [0, 0.01, 0.1, 0.25, 0.5, 1], "Fraction of the true class"
    picture.colorbar(cells, ticks=ticks, format="{x:.0%}", label=label, aspect=30, pad=0.02)

    named = slice(None, None, -(-classes // MOST_NAMES))
    axes.set_xticks(range(classes)[named], names[named], rotation=90 if upright else 0)
    axes.set_yticks(range(classes)[named], names[named])
    axes.set(xlabel="Predicted class", ylabel="True class")
    axes.tick_params(length=0, labelsize=9 if classes <= 50 else 6)
    for row, column in np.argwhere(counts).tolist() if classes <= MOST_COUNTED else []:
        colour = "white" if shares[row, column] > 0.35 else "black"
        style = {"color": colour, "size": 9 if classes <= 12 else 7, "in_layout": False}
        axes.text(column, row, str(counts[row, column]), style, ha="center", va="center")
    return picture
