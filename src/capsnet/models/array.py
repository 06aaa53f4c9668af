"""Capsules on series, pictures of any bands and volumes, and a linear head to compare them with."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from capsnet.errors import (
    InputError,
    require_between,
    require_counts,
    require_flags,
    require_widths,
)
from capsnet.layers.layout import batch_norm, channels_last
from capsnet.layers.precision import full_precision
from capsnet.layers.squash import Squash
from capsnet.models import parts
from capsnet.models.output import Output
from capsnet.models.saveable import saveable
from capsnet.models.spectrogram import LogMel

CHANNELS, KERNELS, POSITIONS = (16, 32, 64, 64, 64), (5, 3, 3, 3, 3), 7


def with_rescaled(x: Tensor) -> Tensor:
    """[B,C,*axes] -> [B,3C,*axes]: then each channel and its slope, at their own mean and spread.

    Otherwise an example a hundred times fainter than the others would look flat.
    """
    axes, wide = tuple(range(2, x.ndim)), full_precision(x)
    slopes = wide - torch.cat([wide[..., :1], wide[..., :-1]], dim=-1)
    both = torch.cat([wide - wide.amax(axes, keepdim=True), slopes], dim=1)  # flat is exactly 0
    both = both - both.mean(axes, keepdim=True)
    both = both * (both.square().mean(axes, keepdim=True) + 1e-8).rsqrt()
    return torch.cat([x, both.to(x.dtype)], dim=1)


class Trunk(nn.Module):
    """Convolutions over one to three axes: [B,C,*axes] -> [B,channels,rows,columns].

    A longer input is pooled more, so the same weights span the same share of it. A series gives
    one row, and a volume the rows of one slice after another.
    """

    coordinates: Tensor

    def __init__(
        self,
        shape: Sequence[int],
        channels: Sequence[int],
        kernels: Sequence[int],
        positions: int,
        dropout: float,
        rescaled: bool,
        sample_rate: int | None,
        mels: int,
    ) -> None:
        super().__init__()
        require_widths(channels=channels, kernels=kernels)
        require_counts(positions=positions)
        require_between(0, 1, dropout=dropout)
        require_flags(rescaled=rescaled)
        if not 0 < len(channels) == len(kernels) or not all(size % 2 for size in kernels):
            raise InputError(f"channels={channels} needs an odd kernel for each, not {kernels}.")
        width, *sides = shape
        if not 1 <= len(sides) <= (3 if sample_rate is None else 1):
            wanted = "one to three axes" if sample_rate is None else "with a sample_rate, time"
            raise InputError(f"This model takes channels and {wanted}, not {list(shape)}.")
        self.spectrogram = None if sample_rate is None else LogMel(sample_rate, mels)
        if self.spectrogram:
            width, sides = width * mels, [self.spectrogram.frames(sides[0])]
        # One more channel for each axis tells the shared weights where they are.
        places = torch.meshgrid([torch.linspace(-1, 1, side) for side in sides], indexing="ij")
        self.register_buffer("coordinates", torch.stack(places), persistent=False)
        self.rescaled = rescaled
        width, axes = width * (3 if rescaled else 1) + len(sides), len(sides)
        sides = [1, *sides] if axes == 1 else sides  # a CPU convolves pictures fastest
        conv, pool = (nn.Conv3d, nn.MaxPool3d) if axes == 3 else (nn.Conv2d, nn.MaxPool2d)
        self.layers = nn.Sequential()
        for index, (out, size) in enumerate(zip(channels, kernels, strict=True)):
            kernel: Any = (1, size) if axes == 1 else (size,) * axes
            padding: Any = tuple(each // 2 for each in kernel)
            self.layers.append(conv(width, out, kernel, padding=padding, bias=False))
            # The layers before the last share the pooling that is still needed.
            left = max(len(channels) - 1 - index, 1)
            steps = [math.ceil((side / positions) ** (1 / left) - 1e-9) for side in sides]
            self.layers.append(
                pool(tuple(steps), ceil_mode=True) if max(steps) > 1 else nn.Identity()
            )
            self.layers.extend([batch_norm(len(sides), out), nn.ReLU(inplace=True)])
            width, sides = out, [math.ceil(a / b) for a, b in zip(sides, steps, strict=True)]
        # Centred features keep the capsules from all starting alike.
        self.layers.extend([batch_norm(len(sides), width, affine=False), nn.Dropout(dropout)])
        self.grid = math.prod(sides[:-1]), sides[-1]

    def forward(self, arrays: Tensor) -> Tensor:
        x = self.spectrogram(arrays) if self.spectrogram else arrays
        x = with_rescaled(x) if self.rescaled else x
        x = torch.cat([x, self.coordinates.expand(x.shape[0], *self.coordinates.shape)], dim=1)
        if x.ndim == 5:
            return self.layers(x).flatten(2, 3)
        return self.layers(channels_last(x[:, :, None] if x.ndim == 3 else x))


@saveable
class ArrayCapsNet(nn.Module):
    """Convolutions, primary capsules at each position, and one capsule for each class.

    All positions share their transformations, so no weight's size depends on the input's length.

    Args:
        image_shape: The channels, and one to three axes.
        channels, kernels: The width and the odd kernel size of each convolution.
        positions: The most that pooling leaves along an axis.
        dropout: Of the last convolution's features.
        rescaled: Also give it each channel and its slope, standardised by that example alone.
        sample_rate: If given, the input is sound, and is first made a spectrogram of `mels` bands.
        routing, squash, fast: As for `CapsNet`.
    """

    def __init__(
        self,
        image_shape: Sequence[int] = (1, 128),
        num_classes: int = 10,
        *,
        channels: Sequence[int] = CHANNELS,
        kernels: Sequence[int] = KERNELS,
        positions: int = POSITIONS,
        dropout: float = 0.0,
        rescaled: bool = False,
        sample_rate: int | None = None,
        mels: int = 40,
        primary_types: int = 4,
        primary_dim: int = 16,
        class_dim: int = 16,
        routing: nn.Module | None = None,
        squash: Squash | None = None,
        fast: bool = True,
    ) -> None:
        super().__init__()
        parts.declare_input(self, image_shape, num_classes, any_axes=True)
        self.trunk = Trunk(
            image_shape, channels, kernels, positions, dropout, rescaled, sample_rate, mels
        )
        self.grid = self.trunk.grid
        sizes = (primary_types, primary_dim), (num_classes, class_dim)
        head = parts.capsule_head(channels[-1], self.grid, *sizes, routing, squash, fast)
        self.primary, self.classes = head

    def forward(self, images: Tensor) -> Output:
        """Classify arrays [B,C,*axes], which training standardises."""
        primary = self.primary(self.trunk(parts.take_in(self, images)))
        return parts.class_output(self.classes(primary.unflatten(1, (*self.grid, -1))))


@saveable
class ArrayLinear(nn.Module):
    """`ArrayCapsNet` with the usual head: a mean over the positions, and a linear layer."""

    def __init__(
        self,
        image_shape: Sequence[int] = (1, 128),
        num_classes: int = 10,
        *,
        channels: Sequence[int] = CHANNELS,
        kernels: Sequence[int] = KERNELS,
        positions: int = POSITIONS,
        dropout: float = 0.0,
        rescaled: bool = False,
        sample_rate: int | None = None,
        mels: int = 40,
    ) -> None:
        super().__init__()
        parts.declare_input(self, image_shape, num_classes, any_axes=True)
        self.trunk = Trunk(
            image_shape, channels, kernels, positions, dropout, rescaled, sample_rate, mels
        )
        self.head = nn.Linear(channels[-1], num_classes)

    def forward(self, images: Tensor) -> Output:
        """Classify arrays [B,C,*axes], which training standardises."""
        features = self.trunk(parts.take_in(self, images))
        return parts.logit_output(self, self.head(features.mean(dim=(2, 3))))
