"""Augmentation, a batch at a time and on the batch's device."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample, pad

from capsnet.errors import InputError, require_between, require_counts, require_flags

Colour = float | Sequence[float]  # in 0..1: one value, or one for each channel
CHUNK = 1000  # images that are held as floats at a time, while a whole split is changed


def shift(images: Tensor, offsets: Tensor, limit: int, extend_edges: bool = False) -> Tensor:
    """Move each image [B,C,H,W] down and right by its own offsets [B,2], filling with zeros.

    No offset may be further from zero than `limit`. `extend_edges` fills with the nearest pixel.
    """
    batch, _, height, width = images.shape
    padded = pad(images, [limit] * 4, "replicate" if extend_edges else "constant")
    windows = padded.unfold(2, height, 1).unfold(3, width, 1)  # [B,C,y,x,H,W]
    top, left = (limit - offsets).unbind(dim=1)
    return windows[torch.arange(batch, device=images.device), :, top, left]


def warp(
    images: Tensor,
    angle: Tensor,
    scale_x: Tensor,
    scale_y: Tensor,
    shear: Tensor,
    extend_edges: bool = False,
) -> Tensor:
    """Scale, shear and rotate each image [B,C,H,W] about its centre. Each amount is [B].

    A positive angle, in radians, rotates anticlockwise.
    """
    cos, sin, zero = angle.cos(), angle.sin(), torch.zeros_like(angle)
    aspect = images.shape[2] / images.shape[3]  # the grid runs from -1 to 1 along both axes
    # From a pixel of the result to where it is read.
    x = torch.stack([cos + shear * sin, (shear * cos - sin) * aspect, zero], dim=1)
    y = torch.stack([sin / aspect, cos, zero], dim=1)
    inverse = torch.stack([x / scale_x[:, None], y / scale_y[:, None]], dim=1)
    grid = affine_grid(inverse, list(images.shape), align_corners=False)
    if extend_edges:  # to the outer pixels' centres, since MPS has no padding_mode="border"
        edge = _numbers([1 - 1 / images.shape[3], 1 - 1 / images.shape[2]], like=grid)
        grid = grid.clamp(-edge, edge)
    return grid_sample(images, grid, align_corners=False)


def filled(move: Callable[[Tensor], Tensor], images: Tensor, fill: Colour) -> Tensor:
    """Apply a `move` that fills with zeros, so that it fills with this colour."""
    if not np.any(fill):
        return move(images)
    colour = _numbers(colour_of(fill, images.shape[1]), like=images).view(-1, 1, 1)
    return (move(images - colour) + colour).clamp(0, 1)


def _numbers(values: Sequence[float], like: Tensor) -> Tensor:
    """As `like.new_tensor(values)`, whose copy from the host would wait for a GPU."""
    return torch.stack([like.new_full((), value) for value in values])


def relight(images: Tensor, brightness: Tensor, contrast: Tensor) -> Tensor:
    """Scale each image [B,C,H,W] about its mean by `contrast` [B], and add `brightness` [B]."""
    mean = images.mean(dim=(1, 2, 3), keepdim=True)
    scaled = mean + (images - mean) * contrast.view(-1, 1, 1, 1)
    return (scaled + brightness.view(-1, 1, 1, 1)).clamp(0, 1)


def recolour(images: Tensor, saturation: Tensor, hue: Tensor | None) -> Tensor:
    """Scale each RGB image's saturation by its own factor [B], and turn its hue by a fraction."""
    # Here, since torchvision takes as long to load as torch.
    from torchvision.transforms.v2.functional import rgb_to_grayscale

    grey = rgb_to_grayscale(images)
    images = (grey + (images - grey) * saturation.view(-1, 1, 1, 1)).clamp(0, 1)
    return images if hue is None else turn_hue(images, hue)


def turn_hue(images: Tensor, turn: Tensor) -> Tensor:
    """To HSV and back. torchvision's takes one Python number, where this takes fractions [B]."""
    red, green, blue = images.split(1, dim=1)
    value = images.amax(dim=1, keepdim=True)
    chroma = value - images.amin(dim=1, keepdim=True)
    # The hue in sixths of the circle, times the chroma. Red is at 0, green at 2 and blue at 4.
    unless_red = torch.where(value == green, 2 * chroma + blue - red, 4 * chroma + red - green)
    hue = torch.where(value == red, green - blue, unless_red) / chroma.where(chroma > 0, 1)
    place = (hue + 6 * turn.view(-1, 1, 1, 1) + _numbers([5, 3, 1], like=hue).view(3, 1, 1)) % 6
    return value - chroma * place.minimum(4 - place).clamp(0, 1)


def colour_of(fill: Colour, channels: int) -> list[float]:
    values = list(fill) if isinstance(fill, list | tuple) else [fill] * channels
    for value in values:
        require_between(0, 1, fill=value)
    if len(values) != channels:
        raise InputError(f"data.fill={fill} does not suit these images. Give one number.")
    return values  # type: ignore[return-value]


def trim(images: Tensor, pixels: int) -> Tensor:
    """Cut `pixels` off each side of images [...,H,W]."""
    return pad(images, [-pixels] * 4) if pixels else images


def erase(images: Tensor, draws: Tensor, side: int) -> Tensor:
    """Blacken a square in each image [B,C,H,W], at the place that draws [B,2] decide."""
    inside = []
    for size, draw in zip(images.shape[2:], draws.unbind(dim=1), strict=True):
        start = (draw * (size - side + 1)).long()
        offset = torch.arange(size, device=images.device) - start[:, None]
        inside.append((offset >= 0) & (offset < side))
    return images.masked_fill(inside[0][:, None, :, None] & inside[1][:, None, None], 0)


def free_margins(images: Tensor) -> tuple[Tensor, Tensor]:
    """The rows and columns [B,2] of zeros before each image's content, and those after it."""
    ink = images.abs().amax(dim=1) > 0
    lines = ink.any(dim=2), ink.any(dim=1)
    before = torch.stack([each.int().argmax(dim=1) for each in lines], dim=1)
    after = torch.stack([each.flip(1).int().argmax(dim=1) for each in lines], dim=1)
    return before, after


def to_bytes(images: Tensor) -> Tensor:
    return (255 * images).round().byte()


@dataclass(frozen=True)
class Augmentation:
    """The most that an image is changed. Each image gets its own amounts."""

    shift: int = 2  # pixels
    rotate: float = 0.0  # degrees
    stretch: float = 0.0  # along each axis, as a fraction
    shear: float = 0.0
    squeeze: int = 0  # pixels of width
    erase: int = 0  # the side of a black square
    keep_in_frame: bool = False  # shift no further than the image's margin of `fill`
    normal: bool = False  # draw from a normal distribution, cut at three standard deviations
    trim: int = 0  # pixels that are then cut off each side
    brightness: float = 0.0  # added to pixels that run from 0 to 1
    contrast: float = 0.0  # about the image's mean, as a fraction
    extend_edges: bool = False  # fill what moves into the frame with the nearest pixel, not black
    fill: Colour | None = None  # or with this colour. A data set puts its background for None
    flip: bool = False  # left to right, for half the images
    flip_vertical: bool = False
    saturation: float = 0.0  # as a fraction
    hue: float = 0.0  # as a fraction of the colour circle
    unwarped: float = 0.0  # the share that is not rotated, stretched, sheared or squeezed
    # For `ArrayAugmentation` alone:
    slide: float = 0.0  # a shift, as a fraction of each axis
    gain: float = 0.0  # about each channel's mean, as a fraction
    noise: float = 0.0  # as a fraction of each channel's standard deviation

    def __post_init__(self) -> None:
        require_counts(0, shift=self.shift, squeeze=self.squeeze, erase=self.erase, trim=self.trim)
        require_between(0, 180, rotate=self.rotate)
        require_between(0, 0.9, stretch=self.stretch, shear=self.shear)
        require_between(0, 1, brightness=self.brightness, contrast=self.contrast)
        require_between(0, 1, unwarped=self.unwarped)
        require_between(0, 1, saturation=self.saturation, gain=self.gain, noise=self.noise)
        require_between(0, 0.5, hue=self.hue, slide=self.slide)
        require_flags(keep_in_frame=self.keep_in_frame, normal=self.normal)
        require_flags(flip=self.flip, flip_vertical=self.flip_vertical)

    def require_shape(self, shape: Sequence[int]) -> None:
        """Refuse the keys that do not suit examples of this shape."""
        for key in "slide", "gain", "noise":
            if getattr(self, key):
                raise InputError(f"data.{key} is for arrays, and these are pictures. Set it to 0.")
        channels = shape[0]
        if any(colour_of(self.fill or 0, channels)) and self.extend_edges:
            raise InputError("These images are filled with their edges. Leave data.fill at 0.")
        if (self.saturation or self.hue) and channels != 3:
            raise InputError("data.saturation and data.hue need colour images. Set both to 0.")

    @property
    def draws(self) -> int:
        """How many random numbers an image takes. What is off takes none, so old runs repeat."""
        moves = 10 if self.unwarped else 9 if self.squeeze or self.erase else 6
        return moves + 2 * bool(self.brightness or self.contrast) + 4 * self._flips_or_recolours

    @property
    def _flips_or_recolours(self) -> bool:
        return bool(self.flip or self.flip_vertical or self.saturation or self.hue)

    def __call__(self, images: Tensor, draws: Tensor) -> Tensor:
        """Augment images [B,C,H,W] as decided by draws [B,draws], which are uniform in [0, 1)."""
        amounts = self._amounts(draws)
        if self._flips_or_recolours:
            images = self._flip_and_recolour(images, amounts[:, -4:])
            amounts = amounts[:, :-4]
        images = filled(lambda each: self._move(each, amounts, draws), images, self.fill or 0)
        if self.brightness or self.contrast:
            lighter, harder = (2 * amounts[:, -2:] - 1).unbind(dim=1)
            images = relight(images, self.brightness * lighter, 1 + self.contrast * harder)
        if self.erase:
            images = erase(images, draws[:, 7:9], self.erase)
        return trim(images, self.trim)

    def _amounts(self, draws: Tensor) -> Tensor:
        if self.normal:  # by erfinv, since MPS has no ndtri
            return (0.5 + math.sqrt(2) * (2 * draws - 1).erfinv() / 6).clamp(0, 0.9999)
        return draws

    def _flip_and_recolour(self, images: Tensor, amounts: Tensor) -> Tensor:
        across, down, richer, turn = (2 * amounts - 1).unbind(dim=1)
        for wanted, axis, draw in (self.flip, 3, across), (self.flip_vertical, 2, down):
            if wanted:
                images = images.where(draw.view(-1, 1, 1, 1) < 0, images.flip(axis))
        if self.saturation or self.hue:
            hue = self.hue * turn if self.hue else None
            images = recolour(images, 1 + self.saturation * richer, hue)
        return images

    def _move(self, images: Tensor, amounts: Tensor, draws: Tensor) -> Tensor:
        if self.rotate or self.stretch or self.shear or self.squeeze:
            warps = 2 * amounts[:, 2:] - 1
            if self.unwarped:
                warps = warps * (draws[:, 9:10] >= self.unwarped)
            angle, x, y, slant, *extra = warps.unbind(dim=1)
            scale_x, scale_y = 1 + self.stretch * x, 1 + self.stretch * y
            if self.squeeze:
                scale_x = scale_x * (1 - self.squeeze / images.shape[3] * extra[0].abs())
            angle, slant = math.radians(self.rotate) * angle, self.shear * slant
            images = warp(images, angle, scale_x, scale_y, slant, self.extend_edges)
        back: Tensor | int = self.shift
        forth = back
        if self.keep_in_frame:
            back, forth = (margin.clamp(max=self.shift) for margin in free_margins(images))
        offsets = (amounts[:, :2] * (back + forth + 1)).long() - back
        return shift(images, offsets, self.shift, self.extend_edges)


def fixed_draws(count: int, width: int) -> Tensor:
    """Uniform numbers [count,width] in [0, 1) that no seed and no version of NumPy changes."""
    whole = np.random.RandomState(0).randint(2**24, size=(count, width))
    return torch.from_numpy(whole / 2**24).float()
