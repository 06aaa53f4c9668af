"""From a picture file to a model's frame."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

from PIL import Image, ImageOps
from torch import Tensor

from capsnet.data.readers.depth import require_pixel_range
from capsnet.data.readers.pictures import PictureFile, fit_picture, opaque, open_picture
from capsnet.data.transforms import Colour, colour_of
from capsnet.errors import require_one_of

FITS = ("crop", "pad", "stretch")
BICUBIC = Image.Resampling.BICUBIC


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
        require_pixel_range(self.pixel_range)
        if self.fit is not None:
            require_one_of(FITS, "data.fit", self.fit)
            colour_of(self.fill, self.image_shape[0])

    @classmethod
    def stored(cls, image_shape: Sequence[int], preparation: Mapping[str, Any]) -> Self:
        """The one that a checkpoint's or a data set's `preparation` describes."""
        names = preparation.keys() & {each.name for each in fields(cls)}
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

    def source(self, picture: Image.Image) -> Image.Image | None:
        """What training cuts its images from, where that is not the `view`."""
        return None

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
