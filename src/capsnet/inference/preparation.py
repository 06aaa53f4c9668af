"""From an opened picture to a model's input, in the way that its checkpoint names."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from PIL import Image
from torch import Tensor
from torch.nn.functional import pad

from capsnet.core.messages import warn
from capsnet.data.readers.depth import DIM, require_pixel_range
from capsnet.data.readers.framing import Framing, require_fit
from capsnet.data.readers.pictures import PictureFile, fit_picture, open_picture
from capsnet.data.transforms import Colour
from capsnet.errors import InputError
from capsnet.inference.handwriting import prepare_digit
from capsnet.runs.checkpoint import Description

METHODS = ("handwriting", "resize")
STEREO = "stereo"  # smallNORB's, which a checkpoint may name and no picture file can be given
NEARLY_BLACK = (
    "Some pictures are nearly black to the model. If its training pictures were brighter, these "
    "may use a part of their 16 bits: stretch them to the whole range."
)
_warn_once = cache(warn)


def _require_method(method: str) -> None:
    if method not in METHODS:
        raise InputError(f"preparation must be {' or '.join(METHODS)}, not {method!r}.")


@dataclass(frozen=True)
class Preparation:
    method: str
    image_shape: Sequence[int]
    margin: int = 0  # black pixels that the model's frame adds to each side of handwriting
    trim: int = 0  # pixels that are cut off each side after resizing
    objects: int = 1  # in each picture
    pixel_range: Sequence[float] | None = None  # black and white, beyond 8 bits
    fit: str | None = None  # for photos, as in `Framing`
    fill: Colour = 0
    deep_colour: bool = True

    def __post_init__(self) -> None:
        if self.method != STEREO:
            _require_method(self.method)
        require_pixel_range(self.pixel_range)
        if self.fit is not None:
            require_fit(self.fit)

    def require_pictures(self) -> None:
        """Refuse a model that no picture file can feed: once, and not for each file."""
        if self.method == STEREO:
            raise InputError(
                "This model takes stereo pairs as two channels, which a picture file does not "
                "hold. Score it with capsnet-evaluate on data=smallnorb, or call capsnet.load."
            )
        fit_picture(Image.new("L", (1, 1)), self.image_shape)

    @classmethod
    def of(cls, description: Description, method: str | None = None) -> "Preparation":
        """The preparation that a model was trained for, unless `method` names another."""
        stored = description.preparation
        names = stored.keys() & {"margin", "trim", "objects", "fit", "fill", "deep_colour"}
        kept = {name: stored[name] for name in names}
        if method is not None:
            _require_method(method)
        method = stored["method"] if method is None else method
        pixel_range = stored.get("pixel_range") if method == "resize" else None
        return cls(method, description.image_shape, **kept, pixel_range=pixel_range)

    @property
    def reader(self) -> "Framing | Preparation":
        """What reads a data set for this model: just what training used, where that is possible."""
        return self._framing(0) if self.method == "resize" and not self.trim else self

    def read(self, path: PictureFile) -> tuple[Image.Image, Tensor]:
        """The picture in a file, and the uint8 [C,H,W] that a model sees of it."""
        if self.method == "resize":
            picture = self._framing(0).open(path)
            image = self._framed(picture, -self.trim)
            if 0 < image.max() <= DIM:
                _warn_once(NEARLY_BLACK)
            return picture, image
        picture = open_picture(path, self.pixel_range)
        if self.margin and self._is_framed(picture):
            return picture, self._framed(picture, 0)
        if (digit := prepare_digit(picture)) is None:
            raise InputError(f"{path} looks blank. Show one digit, clearly apart from its paper.")
        return picture, self._framed(Image.fromarray(digit), self.margin)

    def _framing(self, border: int) -> Framing:
        channels, *sides = self.image_shape
        shape = channels, *(side - 2 * border for side in sides)
        fit = self.fit if self.method == "resize" else None
        return Framing(shape, fit, self.fill, self.pixel_range, self.deep_colour)

    def _framed(self, picture: Image.Image, border: int) -> Tensor:
        """The picture at the model's size, within a black border. A negative border crops."""
        return pad(self._framing(border).view(picture), [border] * 4)

    def _is_framed(self, picture: Image.Image) -> bool:
        """Whether this is light on black at the model's size, as its training images were."""
        if [picture.height, picture.width] != list(self.image_shape[1:]):
            return False
        pixels = self._framed(picture, 0)
        return bool(pixels.median() == 0 and pixels.max() >= 128)
