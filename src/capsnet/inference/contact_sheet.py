"""One picture of many predictions: the input, what the model saw, its reconstruction and answer."""

import math
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from matplotlib.figure import Figure
from PIL import Image, ImageOps
from torch import Tensor

from capsnet.core.files import open_atomically
from capsnet.core.inputs import InputSpec, as_input
from capsnet.core.lettering import legible
from capsnet.data.transforms import to_bytes
from capsnet.inference.answers import as_percent
from capsnet.inference.drawing import in_rgb
from capsnet.inference.prediction import Prediction
from capsnet.models.running import can_decode

COLUMNS = 4
PANEL, GAP, LINE = 112, 4, 179  # pixels
DPI = 100


def draw_sheet(predictions: Sequence[Prediction], model: Any) -> Figure:
    objects = len(predictions[0].ranking) - 1
    panels = ["input"] * bool(predictions[0].thumbnail) + ["what the model saw"]
    panels += ["reconstruction"] * can_decode(model) * objects
    side = PANEL if len(panels) > 1 and predictions[0].image.ndim > 2 else 2 * PANEL  # for a line
    columns = min(COLUMNS, len(predictions))
    rows = math.ceil(len(predictions) / columns)
    width, height = columns * (len(panels) * (side + GAP) + 24), rows * (PANEL + 40) + 36
    figure = Figure((width / DPI, height / DPI), DPI, layout="tight")
    figure.suptitle("  |  ".join(panels), y=1 - 12 / height, size=8)
    for number, prediction in enumerate(predictions, 1):
        axes = figure.add_subplot(rows, columns, number)
        axes.set_axis_off()
        axes.imshow(_strip(prediction, model, side), interpolation="none")
        room = 12 * len(panels) * side // PANEL  # letters
        # Multi-label's one answer may name any number of classes.
        indices: Any = (
            prediction.indices if objects > 1 else ["|".join(map(str, prediction.indices))]
        )
        answer = ", ".join(
            f"{_shorten(legible(label or 'none', index), room // 2 // objects)} ({sureness})"
            for index, (label, _), sureness in zip(
                indices, prediction.ranking, _sureness(prediction), strict=False
            )
        )
        colour = "firebrick" if prediction.is_unsure else "black"
        axes.set_title(answer, loc="left", size=10, weight="bold", color=colour, parse_math=False)
        name = _shorten(prediction.path, max(room - len(answer), 8))
        axes.set_title(name, loc="right", size=8, color="dimgrey", parse_math=False)
    return figure


def _sureness(prediction: Prediction) -> list[str]:
    if prediction.probabilities is None:
        return [f"{score:.2f}" for _, score in prediction.ranking]
    return list(map(as_percent, prediction.probabilities))


def save_sheet(figure: Figure, path: Path) -> None:
    with open_atomically(path) as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a box stands in for the letter
        figure.savefig(file, format=path.suffix[1:].lower())


@torch.no_grad()
def _strip(prediction: Prediction, model: Any, side: int) -> Image.Image:
    shown, labels = as_input(prediction.image[None]), torch.tensor([prediction.indices])
    if not prediction.thumbnail:
        mean, std = model.input_mean_std.tolist()
        shown = InputSpec(shown.shape[1:], mean, std, {"method": "array"}).shown(shown.double())
    if getattr(model, "multilabel", False):
        labels = torch.isin(torch.arange(len(prediction.scores)), labels)[None]
    drawn = model.decode(prediction.capsules[None], labels)[0] if can_decode(model) else []
    panels = [prediction.thumbnail] if prediction.thumbnail else []
    panels += map(_picture, [*shown, *drawn])
    strip = Image.new("RGB", (len(panels) * (side + GAP), PANEL), "white")
    for number, panel in enumerate(panels):
        # On grey, both black and white ink show through a transparent background.
        tile = Image.new("RGBA", (side, PANEL), "darkgrey" if prediction.thumbnail else "white")
        is_photo = panel is prediction.thumbnail
        resample = Image.Resampling.BICUBIC if is_photo else Image.Resampling.NEAREST
        tile.alpha_composite(ImageOps.pad(panel.convert("RGBA"), tile.size, resample))
        strip.paste(tile, (number * (side + GAP), 0))
    return strip


def _picture(image: Tensor) -> Image.Image:
    return Image.fromarray(to_bytes(in_rgb(image[None], LINE))[0].permute(1, 2, 0).numpy())


def _shorten(text: str, length: int) -> str:
    return text if len(text) <= length else f"…{text[1 - length :]}"
