"""Convolutional capsules: the paper's PrimaryCapsules."""

from typing import Self

from torch import Tensor, nn

from capsnet.errors import (
    InputError,
    require_between,
    require_counts,
    require_flags,
    require_functions,
)
from capsnet.layers.fast import convolution, forms
from capsnet.layers.squash import Squash, squash


class PrimaryCapsules(nn.Module):
    """A convolution whose channels are read as `types` vectors of size `dim` at each position.

    Maps features [B,C,H,W] to capsules [B,I,D], ordered by row, then column, then type.

    Args:
        relu: Apply a ReLU before the squash, which the paper does not.
        scale: Multiply the convolution by this before its bias, as the authors' code does.
        squash: The non-linearity, in place of equation 1.
        fast: Take a faster route to the same result where there is one.
    """

    def __init__(
        self,
        in_channels: int,
        types: int = 32,
        dim: int = 8,
        kernel_size: int = 9,
        stride: int = 2,
        *,
        relu: bool = False,
        scale: float = 1.0,
        squash: Squash | None = None,
        fast: bool = True,
    ) -> None:
        super().__init__()
        require_counts(
            in_channels=in_channels, types=types, dim=dim, kernel_size=kernel_size, stride=stride
        )
        require_between(0, scale=scale)
        require_flags(relu=relu, fast=fast)
        require_functions(squash=squash)
        self.squash = squash
        self.types, self.dim = types, dim
        self.kernel_size, self.stride = kernel_size, stride
        self.relu, self.scale, self.fast = relu, scale, fast
        self.conv = nn.Conv2d(in_channels, types * dim, kernel_size, stride)
        self._kept = convolution.KeptKernel()

    def grid(self, height: int, width: int) -> tuple[int, int]:
        """The rows and columns of capsules that features of this size give."""
        size = self.kernel_size
        if min(height, width) < size:
            raise InputError(
                f"{height}×{width} features are smaller than the {size}×{size} kernel."
            )
        return (height - size) // self.stride + 1, (width - size) // self.stride + 1

    def forward(self, features: Tensor) -> Tensor:
        maps = self.maps(features)
        if self.relu:
            maps = maps.relu()
        return (self.squash or squash)(maps.flatten(1).unflatten(1, (-1, self.dim)))

    def maps(self, features: Tensor) -> Tensor:
        """The convolution: [B,C,H,W] -> [B,rows,columns,types·D]."""
        if self.fast and (form := forms.for_primary(self, features, plain=PrimaryCapsules.maps)):
            return form(self, features)
        maps = self.conv(features if self.scale == 1 else features * self.scale)
        # Channels go last, so that a capsule is D channels of one pixel and not D pixels.
        return maps.permute(0, 2, 3, 1)

    def train(self, mode: bool = True) -> Self:
        if mode:
            self._kept.clear()  # it is several times the size of the weights
        return super().train(mode)
