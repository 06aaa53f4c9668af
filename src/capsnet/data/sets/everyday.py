"""MNIST with what else people give a digit reader: printed digits, and two laid over each other."""

import dataclasses
import math
from pathlib import Path

import matplotlib
import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from capsnet.data.batches import Batch
from capsnet.data.sets.continental import ContinentalMNISTDataModule, Random, in_frame
from capsnet.data.sets.multimnist import PairBatches
from capsnet.data.splits import Split, Splits
from capsnet.data.transforms import shift

# Of those that come with matplotlib. cmmi10 has old-style digits, and is left out.
FONTS = (
    *("DejaVuSans", "DejaVuSans-Bold", "DejaVuSans-Oblique", "DejaVuSansMono", "DejaVuSerif"),
    *("DejaVuSansMono-Bold", "DejaVuSerif-Bold", "DejaVuSerif-Italic", "STIXGeneral"),
    *("STIXGeneralBol", "STIXGeneralItalic", "cmb10", "cmr10", "cmss10", "cmti10", "cmtt10"),
)
PRINTS = 25  # of each digit in each font
EM = 100  # pixels, as drawn
WITH_A_LINE = 0.3  # the share of the prints that keep a side of their cell
PAIRED = 0.15  # the share of the training examples that show two digits
APART = 3  # pixels that each digit of a pair moves from the middle


class SomePairs(PairBatches):
    """Only some images get a partner. The others have their one label and target twice."""

    @property
    def draws(self) -> int:
        return 3 + self.augmentation.draws

    def make(self, rows: Tensor, draws: Tensor) -> Batch:
        paired, angle = draws[:, 0] < PAIRED, 2 * math.pi * draws[:, 1]
        # Both get the same shift and warp, or some would lie so close that they look like an 8.
        _, labels, parts = super().make(rows, torch.cat([draws[:, 2:], draws[:, 3:]], dim=1))
        way = (APART * torch.stack([angle.sin(), angle.cos()], dim=1)).round().long()
        way = way * paired[:, None]
        first, second = shift(parts[:, 0], way, APART), shift(parts[:, 1], -way, APART)
        shown = paired.view(-1, 1, 1, 1)
        return Batch(
            (first + second * shown).clamp(max=1),
            labels.where(paired[:, None], labels[:, :1]),
            torch.stack([first, second.where(shown, first)], dim=1),
        )


class EverydayMNISTDataModule(ContinentalMNISTDataModule):
    """Validates and tests on MNIST's own single digits."""

    training_batches = SomePairs

    def read(self) -> Splits:
        splits, random = super().read(), Random(0)
        folder = Path(matplotlib.get_data_path(), "fonts", "ttf")
        fonts = [ImageFont.truetype(folder / f"{name}.ttf", EM) for name in FONTS]
        digits, size = [*range(10)] * PRINTS, splits.image_shape[1]
        prints = [in_frame(printed(each, font, random), size) for font in fonts for each in digits]
        images = torch.cat([splits.train.images, torch.from_numpy(np.stack(prints))[:, None]])
        labels = torch.cat([splits.train.labels, torch.tensor(digits * len(fonts))])
        return dataclasses.replace(splits, train=Split(images, labels))


def printed(digit: int, font: ImageFont.FreeTypeFont, random: Random) -> Image.Image:
    """White on black, at some weight, and perhaps beside a line that cleaning a picture missed."""
    picture = Image.new("L", (2 * EM, 2 * EM))
    draw, text = ImageDraw.Draw(picture), str(digit)
    draw.text((EM, EM), text, 255, font, "mm", stroke_width=random.randint(4))
    if random.rand() < WITH_A_LINE:
        corners = np.array(picture.getbbox()).reshape(2, 2)
        axis, side = random.randint(2, size=2)
        ends = corners + EM * random.uniform(0, 0.3, (2, 2)) * [[-1], [1]]
        ends[:, axis] = corners[side, axis] + (2 * side - 1) * EM * random.uniform(0.15, 0.3)
        draw.line(ends.flatten().tolist(), 255, random.randint(7, 15))
    return picture
