"""True and predicted masks, laid over their images."""

import heapq
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.colors import to_rgba_array
from matplotlib.patches import Patch

from capsnet.analysis.figures.curves import learning_curves
from capsnet.analysis.picture import COLOURS, Picture, printable
from capsnet.analysis.segmentation import Segmented

CLASS_COLOURS = [each for each in COLOURS[1:] + COLOURS[:1] if each != "#000000"]


def case_gallery(model: Any, cases: Any, names: list[str], line: str, history: Any) -> dict:
    """How to draw each figure of a segmentation model, by name. `line` says which the cases are."""
    curves = {"learning_curves": partial(learning_curves, history)} if history else {}
    return curves | {"overlays": partial(overlays, model, cases, names, line)}


def overlays(model: Any, cases: Iterable[Any], names: Sequence[str], source: str = "") -> Picture:
    worst = heapq.nsmallest(6, (Segmented(model, x) for x in cases), key=lambda x: x.dice)
    title, note = "The cases with the lowest Dice", "A volume shows its slice with the most errors."
    picture = Picture(title, note * (worst[0].truth.ndim > 2), 2 * len(worst) + 1.5, 7, source)
    colours = to_rgba_array(["none", *np.resize(CLASS_COLOURS, len(names) - 1)])
    files = printable([each.source.rpartition("/")[2] for each in worst], 22)
    columns = picture.subplots(3, len(worst), squeeze=False).T
    for column, each, name in zip(columns, worst, files, strict=True):
        look = {"aspect": (shown := each.slice())["aspect"], "interpolation": "nearest"}
        for axes, key in zip(column, ["image", "truth", "answer"], strict=True):
            image = shown["image"] if key == "image" else shown["image"].mean(dim=0)
            axes.imshow(image.expand(3, -1, -1).permute(1, 2, 0).numpy(), **look)
            if key != "image":
                axes.imshow(colours[shown[key][0].numpy()] * [1, 1, 1, 0.55], **look)
            axes.set(xticks=[], yticks=[], ylabel=key.title() * (each is worst[0]))
        column[0].set_title(f"{name}\nDice {each.dice:.3f}", size=9)
    handles = [Patch(color=colour) for colour in colours[1:25]]
    picture.legend(handles, printable(names)[1:25], loc="center right", frameon=False, fontsize=9)
    picture.get_layout_engine().set(rect=(0, 0, 1 - 1.4 / picture.get_figwidth(), 0.87))  # type: ignore
    return picture
