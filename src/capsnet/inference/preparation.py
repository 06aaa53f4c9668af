"""From a picture file to a model's input, in the way that its checkpoint names."""

from dataclasses import dataclass, replace
from functools import cache

from PIL import Image
from torch import Tensor
from torch.nn.functional import pad

from capsnet.core.inputs import ARRAYS
from capsnet.core.messages import warn
from capsnet.data.readers.depth import DIM
from capsnet.data.readers.framing import Framing
from capsnet.data.readers.pictures import PictureFile, fit_picture
from capsnet.errors import InputError, require_one_of
from capsnet.inference.handwriting import prepare_digit
from capsnet.runs.checkpoint import Description

METHODS = ("handwriting", "resize")
NEARLY_BLACK = (
    "Some pictures are nearly black to the model. If its training pictures were brighter, these "
    "may use a part of their 16 bits: stretch them to the whole range."
)
_warn_once = cache(warn)


@dataclass(frozen=True)
class Preparation(Framing):
    """The framing of a model's training, and what a picture needs besides to look like its data."""

    method: str = "resize"  # or handwriting. No picture file can be given smallNORB's, stereo
    margin: int = 0  # black pixels that the model's frame adds to each side of handwriting
    trim: int = 0  # pixels that are cut off each side after resizing
    objects: int = 1  # in each picture

    @classmethod
    def of(cls, model: Description, method: str | None = None) -> "Preparation":
        """The preparation that a model was trained for, unless `method` names another."""
        require_one_of([None, *METHODS], "preparation", method)
        stored = cls.stored(model.image_shape, model.preparation)
        require_one_of([*METHODS, "stereo", *ARRAYS], "The checkpoint's preparation", stored.method)
        if method and not model.input.is_picture:
            raise InputError(
                f"preparation= is for pictures, and this model takes {model.input.noun}."
            )
        if (method := method or stored.method) == "resize":
            return replace(stored, method=method)
        return replace(stored, method=method, fit=None, pixel_range=None, deep_colour=True)

    def require_pictures(self) -> None:
        """Refuse a model that no picture file can feed: once, and not for each file."""
        if self.method in ARRAYS:
            raise InputError(f"This model takes {ARRAYS[self.method]}, and no picture files.")
        if self.method == "stereo":
            raise InputError(
                "This model takes stereo pairs as two channels, which a picture file does not "
                "hold. Score it with capsnet-evaluate on data=smallnorb, or call capsnet.load."
            )
        fit_picture(Image.new("L", (1, 1)), self.image_shape)

    def read(self, path: PictureFile) -> tuple[Image.Image, Tensor]:
        picture = self.open(path)
        if self.method == "resize":
            if 0 < (image := self._within(picture, -self.trim)).max() <= DIM:
                _warn_once(NEARLY_BLACK)
            return picture, image
        if self.margin and picture.size == self.size:
            image = self.view(picture)
            if image.median() == 0 and image.max() >= 128:  # light on black, as in training
                return picture, image
        if (digit := prepare_digit(picture)) is None:
            raise InputError(f"{path} looks blank. Show one digit, clearly apart from its paper.")
        return picture, self._within(Image.fromarray(digit), self.margin)

    def _within(self, picture: Image.Image, border: int) -> Tensor:
        """The picture at the model's size, within a black border. A negative border crops."""
        channels, *sides = self.image_shape
        inner = replace(self, image_shape=(channels, *(side - 2 * border for side in sides)))
        return pad(inner.view(picture), [border] * 4)
