"""MNIST with added digits in the forms that much of Europe writes.

MNIST's writers were American, so it has few ones with an upstroke, crossed sevens or nines with a
curled tail. Here copies of training digits get that stroke drawn on.
"""

import dataclasses
import math

import numpy as np
import torch
from PIL import Image, ImageDraw
from scipy import ndimage

from capsnet.data.sets.mnist import MNISTDataModule
from capsnet.data.splits import Split, Splits

ZOOM = 4  # strokes are drawn this much larger, and come out smooth
BOX = 20  # the longer side of an MNIST digit

Random = np.random.RandomState


class ContinentalMNISTDataModule(MNISTDataModule):
    """Adds a restyled copy of half the ones, sevens and nines of the training split."""

    def read(self) -> Splits:
        splits, random = super().read(), Random(0)
        images, labels = [splits.train.images], [splits.train.labels]
        for digit in STROKES:
            half = splits.train[splits.train.labels == digit][::2]
            copies = [restyle(image[0].numpy(), digit, random) for image in half.images]
            images.append(torch.from_numpy(np.stack(copies))[:, None])
            labels.append(half.labels)
        return dataclasses.replace(splits, train=Split(torch.cat(images), torch.cat(labels)))


def restyle(image: np.ndarray, digit: int, random: Random) -> np.ndarray:
    """A uint8 [H,W] digit with its extra stroke, scaled and centred again as MNIST's are."""
    size = len(image)
    picture = Image.fromarray(np.pad(image, size // 2))
    picture = picture.resize((2 * ZOOM * size,) * 2, Image.Resampling.BICUBIC)
    if digit == 1:  # a stem that leans forward would make a seven of it
        top, bottom = (_ink_at(picture, share) for share in (0.1, 0.9))
        lean = math.degrees(math.atan2(*(top - bottom) * [1, -1]))
        picture = picture.rotate(lean - random.uniform(-15, 15), Image.Resampling.BICUBIC)

    ink = np.asarray(picture) > 127
    pen = 2 * ink.sum() / (ink ^ ndimage.binary_erosion(ink)).sum()  # twice area over outline
    start, bend, end = STROKES[digit](picture, random)
    t = np.linspace(0, 1, 12)[:, None]
    curve = (1 - t) ** 2 * start + 2 * t * (1 - t) * bend + t**2 * end
    width = round(pen * random.uniform(0.7, 1))
    ImageDraw.Draw(picture).line(curve.flatten().tolist(), 255, width, "curve")
    return in_frame(picture, size)


def in_frame(picture: Image.Image, size: int) -> np.ndarray:
    """A larger picture's ink, scaled to MNIST's box, with its mass in the middle of the frame."""
    picture = picture.crop(picture.point(lambda value: 255 * (value > 60)).getbbox())
    picture.thumbnail((BOX, BOX), Image.Resampling.HAMMING)
    row, column = ndimage.center_of_mass(np.asarray(picture))
    frame = Image.new("L", (size, size))
    frame.paste(picture, (round(size / 2 - column), round(size / 2 - row)))
    return np.asarray(frame)


def _ink_at(picture: Image.Image, share: float) -> np.ndarray:
    """The x and y of the rightmost stroke, this share of the way down the digit."""
    pixels = np.asarray(picture)
    rows = np.flatnonzero(pixels.max(axis=1) > pixels.max() / 2)
    row = rows[round(share * (len(rows) - 1))]
    columns = np.flatnonzero(pixels[row] > pixels.max() / 2)
    last_run = np.split(columns, np.flatnonzero(np.diff(columns) > 1) + 1)[-1]
    return np.array([last_run.mean(), row])


def _upstroke(picture: Image.Image, random: Random) -> list[np.ndarray]:
    top, length = _ink_at(picture, 0.04), random.uniform(0.3, 1.05) * BOX * ZOOM
    angle = math.radians(random.uniform(25, 55))  # from the vertical
    end = top + length * np.array([-math.sin(angle), math.cos(angle)])
    return [top, (top + end) / 2 + random.uniform(-0.03, 0.12) * length, end]


def _crossbar(picture: Image.Image, random: Random) -> list[np.ndarray]:
    middle = _ink_at(picture, random.uniform(0.45, 0.65))
    along = BOX * ZOOM * np.array([1, random.uniform(-0.3, 0.1)])
    left, right = random.uniform(0.15, 0.4, 2)
    return [middle - left * along, middle, middle + right * along]


def _tail(picture: Image.Image, random: Random) -> list[np.ndarray]:
    foot, length = _ink_at(picture, 0.95), random.uniform(0.3, 0.55) * BOX * ZOOM
    bend = foot + length * np.array([-0.25, random.uniform(0.2, 0.5)])
    return [foot, bend, foot + length * np.array([-1, random.uniform(-0.25, 0.25)])]


# Each gives a stroke's start, the point that it bends towards, and its end.
STROKES = {1: _upstroke, 7: _crossbar, 9: _tail}
