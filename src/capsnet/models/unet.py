"""The U-Net (Ronneberger, Fischer and Brox, 2015), as the baseline of the capsule models.

It departs from the paper with padding, batch norm, strides for pooling, and one convolution at each
level on the way up.
"""

from collections.abc import Sequence

from torch import Tensor, nn

from capsnet.errors import require_widths
from capsnet.layers.layout import channels_last
from capsnet.models import parts, ushape
from capsnet.models.output import Output
from capsnet.models.saveable import saveable


@saveable
class UNet(nn.Module):
    """For patches of two or three axes. `widths` are the channels at each level."""

    def __init__(
        self,
        image_shape: Sequence[int] = (1, 64, 64),
        num_classes: int = 2,
        *,
        widths: Sequence[int] = (16, 32, 64, 128),
        fast: bool = True,
    ) -> None:
        super().__init__()
        parts.declare_input(self, image_shape, num_classes, any_axes=True)
        require_widths(widths=widths)
        strides = ushape.strides_for(image_shape, len(widths))
        self.levels = ushape.conv_levels([image_shape[0], *widths], strides, fast)
        self.ascent = ushape.conv_decoder(widths, strides, num_classes, fast)

    def forward(self, images: Tensor) -> Output:
        """Scores [B,J,*sides] for patches [B,C,*sides]."""
        skips = ushape.descend(self.levels, channels_last(parts.take_in(self, images)))
        return parts.logit_output(self, self.ascent(skips))
