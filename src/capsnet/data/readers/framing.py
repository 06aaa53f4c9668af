"""From a picture file to a model's frame."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from PIL import Image, ImageOps
from torch import Tensor
from torchvision.transforms import RandomResizedCrop

from capsnet.data.readers.pictures import PictureFile, fit_picture, opaque, open_picture
from capsnet.data.transforms import Colour, colour_of
from capsnet.errors import InputError

FITS = ("crop", "pad", "stretch")
BICUBIC = Image.Resampling.BICUBIC
RATIOS = 3 / 4, 4 / 3  # by which a random crop may distort, as in torchvision


@dataclass(frozen=True)
class Framing:
    """Training, validation, prediction and evaluation all go through this.

    The `fit` crop keeps the centre, pad adds borders of the colour `fill`, and stretch gives up the
    proportions. So does None, from the picture at its full size. See also `open_picture`.
    """

    image_shape: Sequence[int]
    fit: str | None = None
    fill: Colour = 0
    pixel_range: Sequence[float] | None = None
    deep_colour: bool = True

    def __post_init__(self) -> None:
        if self.fit is not None:
            require_fit(self.fit)
            colour_of(self.fill, self.image_shape[0])

    @classmethod
    def of(cls, image_shape: Sequence[int], preparation: Mapping[str, Any]) -> "Framing":
        names = preparation.keys() & {"fit", "fill", "pixel_range", "deep_colour"}
        return cls(tuple(image_shape), **{name: preparation[name] for name in names})

    @property
    def size(self) -> tuple[int, int]:
        """Width and height, in Pillow's order."""
        return self.image_shape[2], self.image_shape[1]

    def open(self, path: PictureFile) -> Image.Image:
        at_least = 2 * max(self.size) if self.fit else None
        return open_picture(path, self.pixel_range, at_least, self.deep_colour)

    def read(self, path: PictureFile) -> tuple[Image.Image, Tensor]:
        """The picture in a file, and its `view`."""
        return (picture := self.open(path)), self.view(picture)

    def view(self, picture: Image.Image) -> Tensor:
        """What the model sees of an opened picture when it is not training: uint8 [C,H,W]."""
        if self.fit is None:
            return fit_picture(picture, self.image_shape)
        picture = self._in_colours(picture)
        if self.fit == "crop":
            picture = ImageOps.fit(picture, self.size, BICUBIC)
        return fit_picture(self._covering(picture, self.size), self.image_shape)

    def source(self, picture: Image.Image, least_area: float) -> Image.Image:
        """The picture to cut crops from, with no more detail than the smallest of them shows."""
        picture, zoom = self._in_colours(picture), min(least_area**-0.5, 2)
        size = round(zoom * self.size[0]), round(zoom * self.size[1])
        if self.fit != "crop":
            return self._covering(picture, size)
        scale = min(max(size[0] / picture.width, size[1] / picture.height), 1)
        return picture.resize([math.ceil(scale * side) for side in picture.size], BICUBIC)

    def crop(self, source: Image.Image, least_area: float, seed: int) -> Tensor:
        """torchvision's random resized crop of a `source`, as `seed` decides: uint8 [C,H,W]."""
        aspect = self.size[0] / self.size[1]
        # Areas count from the largest crop of the frame's proportions, whatever the picture's are.
        largest = min(aspect * source.height / source.width, source.width / source.height / aspect)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            top, left, height, width = RandomResizedCrop.get_params(
                source, [least_area * largest, largest], [aspect * each for each in RATIOS]
            )
        box = left, top, left + width, top + height
        return fit_picture(source.resize(self.size, BICUBIC, box), self.image_shape)

    def _in_colours(self, picture: Image.Image) -> Image.Image:
        return opaque(picture).convert("L" if self.image_shape[0] == 1 else "RGB")

    def _covering(self, picture: Image.Image, size: tuple[int, int]) -> Image.Image:
        """The whole picture at `size`."""
        if self.fit != "pad":
            return picture.resize(size, BICUBIC)
        colour = tuple(round(255 * each) for each in colour_of(self.fill, self.image_shape[0]))
        # Pillow would scale a very thin picture down to no pixels.
        least = math.ceil(picture.height / size[1]), math.ceil(picture.width / size[0])
        if picture.width < least[0] or picture.height < least[1]:
            picture = picture.resize(list(map(max, picture.size, least)))
        return ImageOps.pad(picture, size, BICUBIC, colour)


def require_fit(fit: object) -> None:
    if fit not in FITS:
        raise InputError(f"data.fit must be crop, pad or stretch, not {fit!r}.")
