"""Pictures of more than 8 bits, whose files seldom say which value is white."""

from collections.abc import Sequence

import numpy as np
from PIL import ExifTags, Image

from capsnet.errors import InputError

WHITE = "capsnet:white"  # a key in a picture's `info`
DIM = 16  # of 255: the most that 12 bits reach on a scale of 16 bits
WHITES = [2**bits - 1 for bits in (8, 10, 12, 14, 16)]  # sensors store all of these in 16 bits


def require_pixel_range(pixel_range: object) -> None:
    match pixel_range:
        case None:
            pass
        case [int() | float() as black, int() | float() as white] if 0 < white - black < np.inf:
            pass
        case _:
            raise InputError(f"data.pixel_range must be like [0,255], not {pixel_range!r}.")


def is_deep(picture: Image.Image) -> bool:
    return picture.mode.startswith(("I", "F"))


def to_eight_bits(picture: Image.Image, pixel_range: Sequence[float] | None) -> Image.Image:
    """Scale a deep picture, which Pillow would clip. `info[WHITE]` says what became 255."""
    values = np.asarray(picture)
    low, high = values.min(), values.max()
    if picture.mode != "F":
        own = next((white for white in WHITES if high <= white), WHITES[-1])
        black, white = pixel_range or (0, own)
    elif pixel_range and not (0 <= low <= high <= 1 and pixel_range[1] >= WHITES[0]):
        black, white = pixel_range
    else:  # fractions are fractions, also among pictures of whole numbers
        black, white = 0, 1
    if not black <= low <= high <= white:
        raise InputError(
            f"its values run from {low} to {high}, not {black} to {white}. Save it with 8 bits, "
            "or train and evaluate with data.pixel_range=[BLACK,WHITE]."
        )
    scaled = np.rint((values - np.float32(black)) * np.float32(255 / (white - black)))
    grey = Image.fromarray((255 - scaled if _white_is_zero(picture) else scaled).astype(np.uint8))
    if "transparency" in picture.info:
        grey.putalpha(Image.fromarray(values != picture.info["transparency"]))
    grey.info[WHITE] = white
    return grey


def _white_is_zero(picture: Image.Image) -> bool:
    """Pillow inverts such a TIFF itself up to 8 bits, but not beyond."""
    return getattr(picture, "tag_v2", {}).get(ExifTags.Base.PhotometricInterpretation) == 0
