"""Augmentation of series, pictures of any bands and volumes, whose values have any units."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from capsnet.data.transforms import Augmentation, warp
from capsnet.errors import InputError

FOR_PICTURES = (
    *("squeeze", "unwarped", "keep_in_frame", "trim", "fill"),
    *("brightness", "saturation", "hue"),
)


def resample(arrays: Tensor, axis: int, places: Tensor) -> Tensor:
    """Read each array at its own places [B,size] along an axis. Beyond an end, the end repeats."""
    last = arrays.shape[axis] - 1
    places = _along(axis, places.clamp(0, last), arrays)
    below = places.long()
    ends = (arrays.gather(axis, n.expand_as(arrays)) for n in (below, (below + 1).clamp(max=last)))
    return next(ends).lerp(next(ends), places - below)


def white_noise(like: Tensor, draws: Tensor) -> Tensor:
    """Uniform noise of variance 1. Draws [B] pick each array's part of one hashed sequence."""
    count, starts = like[0].numel(), 2**14
    bits = torch.arange(count + starts, device=like.device)
    for _ in range(3):
        bits = ((bits >> 16) ^ bits) * 0x45D9F3B & 0xFFFFFFFF
    sequence = (bits.to(like.dtype) / 2**31 - 1) * math.sqrt(3)
    return sequence.unfold(0, count, 1)[(draws * starts).long()].view(like.shape)


def _along(axis: int, values: Tensor, arrays: Tensor) -> Tensor:
    """Values [B,size], shaped to broadcast along one axis of the arrays."""
    return values.view(len(values), *(-1 if n == axis else 1 for n in range(1, arrays.ndim)))


@dataclass(frozen=True)
class ArrayAugmentation(Augmentation):
    """For floats [B,C,*axes]. Values change relative to each channel's own mean and spread.

    What moves into the frame repeats the edge, and what is erased becomes the mean.
    """

    def require_shape(self, shape: Sequence[int]) -> None:
        reasons = dict.fromkeys(FOR_PICTURES, "is for pictures of 8 bits")
        reasons["contrast"] = "is called data.gain for arrays"
        if len(shape) != 3:
            reasons |= dict.fromkeys(("rotate", "shear"), "needs two axes")
        if len(shape) == 2:
            reasons["flip_vertical"] = "needs a second axis"
        for key, reason in reasons.items():
            if getattr(self, key):
                raise InputError(f"data.{key} {reason}, and these are {list(shape)}. Turn it off.")

    @property
    def draws(self) -> int:
        return 6 + 3 * 5  # for the whole array, and for each of up to three axes

    def __call__(self, images: Tensor, draws: Tensor) -> Tensor:
        """Augment arrays [B,C,*axes] as decided by draws [B,draws], which are uniform in [0, 1)."""
        axes, amounts = tuple(range(2, images.ndim)), self._amounts(draws)
        angle, slant, gain = (2 * amounts[:, :3] - 1).unbind(dim=1)
        mean = images.mean(dim=axes, keepdim=True)
        centred = images - mean
        spread = centred.square().mean(dim=axes, keepdim=True).sqrt()
        if self.rotate or self.shear:
            angle, same = math.radians(self.rotate) * angle, torch.ones_like(angle)
            images = warp(images, angle, same, same, self.shear * slant, extend_edges=True)
        stretched = draws[:, 5:6] < 0.5  # it blurs, so the model also needs some that are sharp
        for axis in axes:
            images = self._move_along(images, axis, amounts[:, 5 * axis - 4 : 5 * axis], stretched)
        if self.gain:
            images = images + (images - mean) * _along(1, self.gain * gain, images)
        if self.noise:
            level = spread * _along(1, self.noise * draws[:, 3], images)
            images = images + level * white_noise(images, draws[:, 4])
        if self.erase:
            inside = torch.ones_like(images, dtype=torch.bool)
            for axis in axes:
                size = images.shape[axis]
                start = (draws[:, 5 * axis, None] * (size - self.erase + 1)).long()
                offset = _along(axis, torch.arange(size, device=images.device) - start, images)
                inside = inside & (offset >= 0) & (offset < self.erase)
            images = mean.where(inside, images)
        return images

    def _move_along(self, arrays: Tensor, axis: int, amounts: Tensor, stretched: Tensor) -> Tensor:
        shift, slide, stretch, flip = amounts.split(1, dim=1)
        if {1: self.flip, 2: self.flip_vertical}.get(arrays.ndim - axis):
            arrays = arrays.where(_along(axis, flip < 0.5, arrays), arrays.flip(axis))
        if not (self.shift or self.slide or self.stretch):
            return arrays
        size = arrays.shape[axis]
        offset = (shift * (2 * self.shift + 1)).floor() - self.shift
        offset = offset + (self.slide * size * (2 * slide - 1)).round()
        anchor = 0 if arrays.ndim == 3 else (size - 1) / 2  # a short series is padded at its end
        places = torch.arange(size, device=arrays.device) - offset - anchor
        return resample(
            arrays, axis, anchor + places / (1 + self.stretch * (2 * stretch - 1) * stretched)
        )
