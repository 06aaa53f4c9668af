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
from capsnet.core.lettering import legible
from capsnet.data.transforms import to_bytes
from capsnet.inference.answers import as_percent
from capsnet.inference.prediction import Prediction
from capsnet.models.running import can_decode

COLUMNS = 4
PANEL, GAP = 112, 4  # pixels
DPI = 100


def draw_sheet(predictions: Sequence[Prediction], model: Any) -> Figure:
    has_decoder, objects = can_decode(model), len(predictions[0].indices)
    panels = ["input", "what the model saw", *["reconstruction"] * has_decoder * objects]
    columns = min(COLUMNS, len(predictions))
    rows = math.ceil(len(predictions) / columns)
    width, height = columns * (len(panels) * (PANEL + GAP) + 24), rows * (PANEL + 40) + 36
    figure = Figure((width / DPI, height / DPI), DPI, layout="tight")
    figure.suptitle("  |  ".join(panels), y=1 - 12 / height, size=8)
    for number, prediction in enumerate(predictions, 1):
        axes = figure.add_subplot(rows, columns, number)
        axes.set_axis_off()
        axes.imshow(_strip(prediction, model if has_decoder else None), interpolation="none")
        room = 12 * len(panels)  # letters
        answer = ", ".join(
            f"{_shorten(legible(label, index), room // 2 // objects)} ({sureness})"
            for index, (label, _), sureness in zip(
                prediction.indices, prediction.ranking, _sureness(prediction), strict=False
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
def _strip(prediction: Prediction, decoding: Any) -> Image.Image:
    panels = [prediction.thumbnail, _picture(prediction.image)]
    if decoding is not None:
        drawn = decoding.decode(prediction.capsules[None], torch.tensor([prediction.indices]))
        panels += map(_picture, to_bytes(drawn[0]))
    strip = Image.new("RGB", (len(panels) * (PANEL + GAP), PANEL), "white")
    for number, panel in enumerate(panels):
        # On grey, both black and white ink show through a transparent background.
        tile = Image.new("RGBA", (PANEL, PANEL), "darkgrey")
        resample = Image.Resampling.NEAREST if number else Image.Resampling.BICUBIC
        tile.alpha_composite(ImageOps.pad(panel.convert("RGBA"), tile.size, resample))
        strip.paste(tile, (number * (PANEL + GAP), 0))
    return strip


def _picture(image: Tensor) -> Image.Image:
    return Image.fromarray(image.expand(3, -1, -1).permute(1, 2, 0).numpy())


def _shorten(text: str, length: int) -> str:
    return text if len(text) <= length else f"…{text[1 - length :]}"
