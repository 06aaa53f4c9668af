"""True and predicted masks, laid over their images."""

from collections.abc import Sequence

import numpy as np
from matplotlib.colors import to_rgba_array
from matplotlib.patches import Patch

from capsnet.analysis.picture import COLOURS, Picture, printable
from capsnet.analysis.segmentation import Segmented

CLASS_COLOURS = [each for each in COLOURS[1:] + COLOURS[:1] if each != "#000000"]


def overlays(cases: Sequence[Segmented], names: Sequence[str], source: str = "") -> Picture:
    """A column for each case. Of a volume, the slice with the most wrong pixels is shown."""
    title, note = "The cases with the lowest Dice", "A volume shows its slice with the most errors."
    picture = Picture(title, note * (cases[0].answer.ndim > 2), 2 * len(cases) + 1.5, 7, source)
    colours = to_rgba_array(["none", *np.resize(CLASS_COLOURS, len(names) - 1)])
    files = printable([each.case.source.rpartition("/")[2] for each in cases], 22)
    columns = picture.subplots(3, len(cases), squeeze=False).T
    for column, each, name in zip(columns, cases, files, strict=True):
        image, *masks = each.slice(each.axis, each.worst_slice(each.axis))
        look = {"aspect": each.aspect(each.axis), "interpolation": "nearest"}
        for axes, mask in zip(column, [None, *masks], strict=True):
            axes.imshow(image.expand(3, -1, -1).permute(1, 2, 0).numpy(), **look)
            if mask is not None:
                axes.imshow(colours[mask.numpy()] * [1, 1, 1, 0.55], **look)
            axes.set(xticks=[], yticks=[])
        column[0].set_title(f"{name}\nDice {each.dice:.3f}", size=9)
    for axes, label in zip(columns[0], ["Image", "Truth", "Prediction"], strict=True):
        axes.set_ylabel(label)
    handles = [Patch(color=colour) for colour in colours[1:25]]
    picture.legend(handles, printable(names)[1:25], loc="center right", frameon=False, fontsize=9)
    picture.get_layout_engine().set(rect=(0, 0, 1 - 1.4 / picture.get_figwidth(), 0.87))  # type: ignore
    return picture
