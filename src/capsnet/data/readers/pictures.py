"""Picture files: finding them, opening them, and fitting them to a model's input."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pillow_heif
import torch
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError
from torch import Tensor

from capsnet.data.readers.depth import colour_to_eight_bits, is_deep_colour, to_eight_bits
from capsnet.data.readers.kinds import PICTURES
from capsnet.errors import InputError

MAX_PIXELS = 80_000_000  # admits a 64-megapixel phone camera
# Not everything that Pillow knows: it opens PostScript, for one, by running it.
FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF", "HEIF")
MORE_BANDS = "For more bands or slices use experiment=arrays, or experiment=hyperspectral."
JPEG_START, JPEG_END = b"\xff\xd8", b"\xff\xd9"
is_picture, pictures_in = PICTURES.has, PICTURES.within


@dataclass(frozen=True)
class InMemory:
    """A picture file's contents. The name is for messages, and is never opened."""

    name: str
    contents: bytes

    def __str__(self) -> str:
        return self.name


PictureFile = str | Path | InMemory | Image.Image  # or a picture that is open already


def open_picture(
    path: PictureFile,
    pixel_range: Sequence[float] | None = None,
    at_least: int | None = None,
    deep_colour: bool = True,
) -> Image.Image:
    """The picture as a viewer shows it: upright, and in mode L, LA, RGB or RGBA.

    `pixel_range` gives black and white for a picture of more than 8 bits. By default it is the
    smallest usual bit depth that holds the picture's values, or 0 to 1 for floats. With
    `at_least`, a JPEG is decoded at down to an eighth of its size, while its sides stay that long.
    Without `deep_colour`, colours of 16 bits are cut to their upper 8.
    """
    if isinstance(path, Image.Image):
        return path
    too_large = f"{path} has more than the limit of {MAX_PIXELS:,} pixels. Scale it down."
    try:
        contents = path.contents if isinstance(path, InMemory) else Path(path).read_bytes()
        is_cut = contents.startswith(JPEG_START) and not contents.endswith(JPEG_END)
        with (
            warnings.catch_warnings(action="ignore"),  # of odd metadata, and of our own limit
            # Given its end marker, libjpeg shows what there is, as viewers do.
            Image.open(BytesIO(contents + JPEG_END * is_cut), formats=formats()) as picture,
        ):
            if picture.width * picture.height > MAX_PIXELS:  # only the header has been read
                raise Image.DecompressionBombError
            if picture.format == "TIFF":
                _require_one_picture(picture)
            if at_least:
                picture.draft(None, (at_least, at_least))
            if deep_colour and is_deep_colour(picture):
                return colour_to_eight_bits(picture, contents, pixel_range)
            if is_cut and (np.asarray(picture)[-max(picture.height // 10, 9) :] == 128).all():
                raise InputError("it is truncated, and partly lost. Replace or remove it.")
            ImageOps.exif_transpose(picture, in_place=True)
            if picture.mode.startswith(("I", "F")):
                return to_eight_bits(picture, pixel_range)
            mode = "L" if picture.mode in ("1", "L", "LA") else "RGB"
            return picture.convert(f"{mode}A" if picture.has_transparency_data else mode)
    except InputError as error:
        raise InputError(f"{path} cannot be read: {error}") from error
    except Image.DecompressionBombError as error:
        raise InputError(too_large) from error
    except UnidentifiedImageError as error:
        bands = f" {MORE_BANDS}" * str(path).lower().endswith((".tif", ".tiff"))
        raise InputError(
            f"{path} is damaged, or not a picture in a known format. Save it as PNG or JPEG.{bands}"
        ) from error
    except Exception as error:  # a damaged file fails in more ways than Pillow documents
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"{path} cannot be read ({reason}). Replace or remove it.") from error


def _require_one_picture(tiff: Any) -> None:
    """Pillow would show the first page of a stack, and take a fourth band for transparency."""
    size, extra = tiff.size, tiff.tag_v2.get(ExifTags.Base.ExtraSamples, ())
    if tiff.is_animated:
        tiff.seek(1)
        if tiff.size == size:  # and not a thumbnail
            raise InputError(f"it is a stack of {tiff.n_frames} pages. {MORE_BANDS}")
        tiff.seek(0)
    if 0 in extra or (tiff.mode[-1] == "A" and is_band(np.asarray(tiff.copy())[..., -1])):
        raise InputError(f"it has a band that is neither a colour nor transparency. {MORE_BANDS}")


def is_band(alpha: np.ndarray) -> bool:
    """Whether a last channel is data. Transparency is mostly clear or opaque, or all alike."""
    return bool(np.mean((alpha > 0) & (alpha < alpha.max())) > 0.5)


@cache
def formats() -> list[str]:
    pillow_heif.register_heif_opener()
    return [name for name in FORMATS if name in Image.registered_extensions().values()]


def fit_picture(picture: Image.Image, image_shape: Sequence[int]) -> Tensor:
    """Stretch the whole of an opened picture to uint8 [C,H,W]: the `resize` preparation."""
    channels, height, width = image_shape
    if channels not in (1, 3):
        raise InputError(f"A picture gives 1 or 3 channels, and this model takes {channels}.")
    small = opaque(picture).resize((width, height), Image.Resampling.BICUBIC, reducing_gap=3)
    pixels = np.array(small.convert("L" if channels == 1 else "RGB"))
    return torch.from_numpy(np.atleast_3d(pixels)).permute(2, 0, 1).contiguous()


def opaque(picture: Image.Image) -> Image.Image:
    """Lay a transparent picture on white, or on black if nothing of it would show on white."""
    if not picture.mode.endswith("A"):
        return picture

    def laid_on(colour: str) -> Image.Image:
        sheet = Image.new(picture.mode.removesuffix("A"), picture.size, colour)
        sheet.paste(picture, mask=picture)
        return sheet

    on_white = laid_on("white")
    return on_white if np.asarray(on_white.convert("L")).min() < 224 else laid_on("black")
