"""Layers that are built on one ordinary convolution, which has fast forms on a CPU."""

from typing import Self

from torch import Tensor, nn

from capsnet.errors import require_between, require_counts, require_flags
from capsnet.layers.fast import convolution, forms
from capsnet.layers.geometry import Geometry, PerAxis, Sides
from capsnet.layers.layout import batch_norm, contiguous_on_mps


class Convolving(nn.Module):
    scale = 1.0  # of the convolution, before its bias

    def __init__(
        self, geometry: Geometry, in_channels: int, channels: int, bias: bool, fast: bool
    ) -> None:
        super().__init__()
        require_flags(fast=fast)
        self.geometry, self.fast = geometry, fast
        self.conv = geometry.module(in_channels, channels, bias)
        self._kept = convolution.KeptKernel()

    def maps(self, features: Tensor) -> Tensor:
        """The convolution: [B,C,*sides] -> [B,*sides',channels]."""
        if self.fast and (form := forms.for_primary(self, features, plain=Convolving.maps)):
            return form(self, features)
        maps = self.conv(features if self.scale == 1 else features * self.scale)
        # Channels go last, so that a capsule is D channels of one pixel and not D pixels.
        return maps.movedim(1, -1)

    def train(self, mode: bool = True) -> Self:
        if mode:
            self._kept.clear()  # it is several times the size of the weights
        return super().train(mode)


class ConvBlock(Convolving):
    """A convolution, a max-pool, batch norm and a ReLU: [B,C,*sides] -> [B,channels,*sides'].

    Args:
        kernel_size, stride, padding, dilation, axes: As for `ConvCapsules`.
        pool: The side and the stride of the max-pool, which keeps an odd last row. 1 is none.
        dropout: Of the result.
    """

    def __init__(
        self,
        in_channels: int,
        channels: int,
        kernel_size: PerAxis = 3,
        stride: PerAxis = 1,
        padding: PerAxis | str = "same",
        *,
        dilation: PerAxis = 1,
        axes: int | None = None,
        pool: int = 1,
        dropout: float = 0.0,
        fast: bool = True,
    ) -> None:
        require_counts(in_channels=in_channels, channels=channels, pool=pool)
        require_between(0, 1, dropout=dropout)
        geometry = Geometry.of(axes, kernel_size, stride, padding, dilation)
        super().__init__(geometry, in_channels, channels, bias=False, fast=fast)
        self.shrink = pool
        kind = getattr(nn, f"MaxPool{len(geometry.size)}d")
        self.pool = kind(pool, ceil_mode=True) if pool > 1 else nn.Identity()
        self.norm = batch_norm(len(geometry.size), channels)
        self.dropout = nn.Dropout(dropout)

    def grid(self, *sides: int) -> Sides:
        """The sides of the features that features with these give."""
        return tuple(-(-side // self.shrink) for side in self.geometry.grid(sides, "features"))

    def forward(self, features: Tensor) -> Tensor:
        self.grid(*features.shape[2:])  # which refuses features that the kernel does not fit
        maps = contiguous_on_mps(self.maps(features).movedim(-1, 1))
        return self.dropout(self.norm(self.pool(maps)).relu_())
