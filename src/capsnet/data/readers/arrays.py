"""From a table's numbers to images, refusing whatever could mean two things."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from capsnet.data.manifest import Manifest
from capsnet.data.readers.kinds import NOT_PICTURES
from capsnet.data.readers.pictures import is_band
from capsnet.errors import InputError


def as_picture(pixels: np.ndarray) -> Image.Image:
    """From uint8 [H,W,C]."""
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def _run_on(squares: np.ndarray) -> bool:
    """Whether each row of [N,H,W] goes on in the next, as a folded series does, and no picture."""
    across, down = (np.abs(np.diff(squares, axis=axis)).mean() for axis in (2, 1))
    seams = np.abs(squares[:, 1:, 0] - squares[:, :-1, -1]).mean()
    return bool(0.6 * across < seams < 1.6 * across and down > 1.3 * across)


@dataclass(frozen=True)
class PixelRows:
    """Rows of numbers, as a file has them."""

    path: Path
    pixels: np.ndarray  # [N,…]
    rows: Manifest  # with the labels as they are written, or none if they were not asked for
    place: Callable[[int], str]  # where a row is, for messages

    def images(self, shape: Sequence[int] | None, scale: Sequence[float] | None) -> np.ndarray:
        """uint8 [N,H,W,C]."""
        if not len(self.pixels):
            raise InputError(f"{self.path} holds no images. Export it again.")
        layout = self._layout(shape)
        images = self._bytes(scale).reshape(-1, *layout)
        if len(layout) == 2:
            images = images[..., None]
        elif layout[0] in (1, 3) and layout[2] not in (1, 3):
            images = images.transpose(0, 2, 3, 1)
        return images

    def require_pictures(self) -> None:
        """Refuse series and bands, which would train as pictures, and badly."""
        some, name = self.pixels[:: len(self.pixels) // 500 + 1], f"{self.path} seems to hold"
        sides, fix = some.shape[1:], "If they are pictures, say so with data.shape="
        is_flat = len(sides) == 1 and (side := math.isqrt(sides[0])) ** 2 == sides[0] > 9
        if is_flat and _run_on(some.reshape(-1, side, side).astype(float)):
            raise InputError(f"{name} series. Use experiment=signals. {fix}[{side},{side}].")
        if len(sides) == 2 and max(sides) >= 8 * min(sides):
            raise InputError(
                f"{name} series. Use experiment=signals. {fix}[{sides[0]},{sides[1]}]."
            )
        if len(sides) == 3 and sides[0] not in (1, 3) and sides[2] == 4 and is_band(some[..., 3]):
            raise InputError(f"{name} four bands. Use experiment=arrays, or drop the fourth.")

    def _layout(self, shape: Sequence[int] | None) -> Sequence[int]:
        """The axes of one image."""
        layout = list(shape or self.pixels.shape[1:])
        count = self.pixels[0].size
        if math.prod(layout) != count or not count:
            raise InputError(f"{self.path} has {count} values an image, not data.shape={layout}.")
        match layout:
            case [_, _] | [_, _, 1 | 3 | 4] | [1 | 3, _, _] if layout[1:] != [3]:  # one RGB image
                return layout
            case [_] if (side := math.isqrt(count)) ** 2 == count:
                return side, side
            case [_] if 3 * (side := math.isqrt(count // 3)) ** 2 == count:
                raise InputError(
                    f"{self.path} seems to hold colour images, whose order it cannot say. Set "
                    f"data.shape=[{side},{side},3] if a pixel's red, green and blue are "
                    f"neighbours, or data.shape=[3,{side},{side}] if all the red comes first."
                )
            case [_]:
                raise InputError(
                    f"{self.path} has {count} pixel columns, which make no square. Look for a "
                    "missing or extra column, or set data.shape=[HEIGHT,WIDTH]. "
                    "For series, use experiment=signals."
                )
        raise InputError(
            f"{self.path} holds arrays of shape {layout}, which are not grey or colour images. "
            f"Save them as [N,H,W], [N,H,W,3] or [N,3,H,W]. {NOT_PICTURES}"
        )

    def _bytes(self, scale: Sequence[float] | None) -> np.ndarray:
        rows = self.pixels.reshape(len(self.pixels), -1)
        lows, highs = rows.min(axis=1), rows.max(axis=1)
        if bad := np.flatnonzero(~(np.isfinite(lows) & np.isfinite(highs))).tolist():
            raise InputError(f"{self.place(bad[0])} has a NaN or infinite pixel. Fix or remove it.")
        black, white = scale or (0, 1 if highs.max() <= 1 else 255)
        fix = f"Set data.pixel_range=[BLACK,WHITE], such as [0,255]. {NOT_PICTURES}"
        span = f"the pixels of this table run from {lows.min():g} to {highs.max():g}"
        if bad := np.flatnonzero((lows < black) | (highs > white)).tolist():
            raise InputError(
                f"{self.place(bad[0])} has a pixel outside {black:g} to {white:g}: {span}. {fix}"
            )
        if scale is None and white == 255:
            # Dark images, sixteenths or percentages. A few rows to predict may well be dark.
            if highs.max() <= 100 and any(self.rows.label):
                raise InputError(f"The pixel range of {self.path} is ambiguous: {span}. {fix}")
            if dim := [int(row) for row in np.flatnonzero(highs <= 1) if np.any(rows[row] % 1)]:
                raise InputError(
                    f"{self.place(dim[0])} has a pixel range of 0 to 1, but {span}. "
                    "Put all images on one scale."
                )
        if rows.dtype == np.uint8 and (black, white) == (0, 255):
            return rows
        result = np.empty(rows.shape, np.uint8)
        step = max(2**20 // rows.shape[1], 1)  # in pieces, so that the floats stay small
        for start in range(0, len(rows), step):
            piece = rows[start : start + step].astype(np.float64)
            result[start : start + step] = np.rint((piece - black) * (255 / (white - black)))
        return result
