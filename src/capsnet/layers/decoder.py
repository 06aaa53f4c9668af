"""The masked decoder of 2017 (figure 2), and the class-independent one of DeepCaps."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from capsnet.core.labels import is_multilabel
from capsnet.errors import InputError, require_counts, require_widths
from capsnet.layers.geometry import Geometry


class Decoder(nn.Module):
    """Draws an image from one capsule, with all the others set to zero."""

    def __init__(
        self,
        capsules: int,
        dim: int,
        image_shape: Sequence[int],
        hidden: Sequence[int] = (512, 1024),
    ) -> None:
        super().__init__()
        require_widths(decoder=hidden)
        self.image_shape = tuple(image_shape)
        widths = [capsules * dim, *hidden]
        self.layers = nn.Sequential()
        for fan_in, fan_out in pairwise(widths):
            self.layers.extend([nn.Linear(fan_in, fan_out), nn.ReLU(inplace=True)])
        self.layers.extend([nn.Linear(widths[-1], math.prod(image_shape)), nn.Sigmoid()])

    def forward(self, capsules: Tensor, labels: Tensor) -> Tensor:
        """Capsules [B,J,E] and labels [B,K] -> one image for each label, [B,K,C,H,W].

        Multi-label's bool [B,J] gives one image of all the labels together.
        """
        return self.layers(_masked(capsules, labels).flatten(2)).unflatten(2, self.image_shape)


class ClassIndependentDecoder(nn.Module):
    """Draws an image from one capsule's vector, without being told its class. So a dimension
    means the same in every class.

    Args:
        channels: Those of the small grid that a linear layer makes, and then of each transposed
            convolution but the last. All but the first and the last double the grid.
    """

    def __init__(
        self, dim: int, image_shape: Sequence[int], channels: Sequence[int] = (16, 64, 32, 16, 8)
    ) -> None:
        super().__init__()
        require_counts(dim=dim)
        require_widths(decoder=channels)
        if not channels:
            raise InputError("This decoder needs at least one width, like [16,64,32,16,8].")
        self.image_shape, (colours, *sides) = tuple(image_shape), image_shape
        grid = [math.ceil(side / 2 ** max(len(channels) - 2, 0)) for side in sides]
        self.layers = nn.Sequential(
            nn.Linear(dim, channels[0] * math.prod(grid)),
            nn.Unflatten(1, (channels[0], *grid)),
            nn.ReLU(),
        )
        for index, widths in enumerate(pairwise([*channels, colours])):
            stride = 2 if 0 < index < len(channels) - 1 else 1
            geometry = Geometry.of(len(sides), 3, stride, "same", transposed=True)
            self.layers.extend([geometry.module(*widths), nn.ReLU(inplace=True)])
        self.layers[-1] = nn.Sigmoid()

    def forward(self, capsules: Tensor, labels: Tensor) -> Tensor:
        """As `Decoder`. Multi-label's bool [B,J] gives one image of the sum of their capsules."""
        chosen = _masked(capsules, labels).sum(dim=2)
        images = self.layers(chosen.flatten(0, 1)).unflatten(0, chosen.shape[:2])
        return images[(..., *map(slice, self.image_shape))]


def _masked(capsules: Tensor, labels: Tensor) -> Tensor:
    """[B,K,J,E], with zeros for all but the capsules that each label picks."""
    if labels.ndim != 2 or len(labels) != len(capsules):
        raise InputError(f"Expected labels [{len(capsules)}, K], got {list(labels.shape)}.")
    one_hot = torch.eye(capsules.shape[1], dtype=capsules.dtype, device=capsules.device)
    mask = labels[:, None] if is_multilabel(labels) else one_hot[labels]
    return capsules[:, None] * mask[..., None]
