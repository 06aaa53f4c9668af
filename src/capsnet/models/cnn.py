"""The convolutional baseline of Sabour, Frosst and Hinton, 2017 (section 5).

The paper mentions neither padding nor pooling. Its 35.4M parameters work out with padding alone.
"""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn

from capsnet.errors import (
    InputError,
    require_between,
    require_counts,
    require_flags,
    require_widths,
)
from capsnet.layers.layout import channels_last
from capsnet.models import parts
from capsnet.models.output import Output
from capsnet.models.saveable import saveable


@saveable
class CNN(nn.Module):
    """Convolutions, dense layers, dropout and a softmax.

    Its scores are probabilities. It has no decoder, and each capsule is just that one score.

    Args:
        background: Subtracted from the images, as one value or one for each channel.
        channels, hidden: The widths of the convolutions and of the dense layers.
        pad: Keep the image's size through each convolution.
        pool: Halve the size after each convolution, by max pooling.
    """

    def __init__(
        self,
        image_shape: Sequence[int] = (1, 28, 28),
        num_classes: int = 10,
        *,
        background: parts.Background = None,
        channels: Sequence[int] = (256, 256, 128),
        kernel: int = 5,
        pad: bool = True,
        pool: bool = False,
        hidden: Sequence[int] = (328, 192),
        dropout: float = 0.5,
    ) -> None:
        super().__init__()
        require_counts(kernel=kernel)
        require_widths(channels=channels, hidden=hidden)
        require_flags(pad=pad, pool=pool)
        require_between(0, 1, dropout=dropout)
        parts.declare_input(self, image_shape, num_classes, background)

        depths, sides = [image_shape[0], *channels], list(image_shape[1:])
        self.features = nn.Sequential()
        for fan_in, fan_out in pairwise(depths):
            self.features.append(nn.Conv2d(fan_in, fan_out, kernel, padding=pad * (kernel // 2)))
            if pool:  # before the ReLU, which gives the same for a quarter of the work
                self.features.append(nn.MaxPool2d(2))
            self.features.append(nn.ReLU(inplace=True))
            sides = [(side + pad * 2 * (kernel // 2) - kernel + 1) // (1 + pool) for side in sides]
            if min(sides) < 1:
                raise InputError(
                    f"A {image_shape[1]}×{image_shape[2]} image is too small for channels="
                    f"{list(channels)} with kernel={kernel}. Use larger images or fewer layers."
                )

        self.head = parts.dense_head(
            [depths[-1] * sides[0] * sides[1], *hidden], dropout, num_classes
        )

    def forward(self, images: Tensor) -> Output:
        """Classify images [B,C,H,W] with values in 0..1."""
        images = channels_last(parts.take_in(self, images))
        return parts.logit_output(self, self.head(self.features(images)))
