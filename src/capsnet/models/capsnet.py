"""The network of Sabour, Frosst and Hinton, "Dynamic Routing Between Capsules", 2017.

The defaults are the paper's. It gives no initial weights; ours keep the first capsule lengths
away from 0 and 1 at any image size.
"""

from collections.abc import Sequence

from torch import Tensor, nn

from capsnet.errors import InputError, require_between, require_counts, require_flags
from capsnet.layers import DenseCapsules, PrimaryCapsules, Stem
from capsnet.layers.primary import smallest_side
from capsnet.layers.squash import Squash
from capsnet.models import parts
from capsnet.models.output import Output
from capsnet.models.saveable import saveable


@saveable
class CapsNet(nn.Module):
    """Stem, primary capsules, one routed capsule for each class, and a decoder.

    Args:
        background: Subtracted from the images, as one value or one for each channel. Without it,
            a light background saturates the capsules within a few steps.
        primary_pool, primary_norm: The `pool` and `norm` of `PrimaryCapsules`, which the paper does
            not have. With few classes of photos or scans, the capsules saturate without the norm.
        routing: The class capsules' routing module; by default dynamic routing, three iterations.
        squash: The non-linearity of both capsule layers, in place of the paper's.
        decoder: The widths of the decoder's hidden layers, or None for no decoder.
        stem_std, primary_std, class_std: The standard deviation of each layer's initial weights.
            By default it follows the layer's size.
        conv_bias: The initial bias of both convolutions.
        truncate: Draw the initial weights within two standard deviations.
        fast: Take faster routes to the same result. The state dict is the same either way.
    """

    def __init__(
        self,
        image_shape: Sequence[int] = (1, 28, 28),
        num_classes: int = 10,
        *,
        background: parts.Background = None,
        stem_channels: int = 256,
        stem_kernel: int = 9,
        primary_types: int = 32,
        primary_dim: int = 8,
        primary_kernel: int = 9,
        primary_stride: int = 2,
        primary_relu: bool = False,
        primary_scale: float = 1.0,
        primary_pool: int = 1,
        primary_norm: bool = False,
        class_dim: int = 16,
        routing: nn.Module | None = None,
        squash: Squash | None = None,
        decoder: Sequence[int] | None = (512, 1024),
        stem_std: float | None = None,
        primary_std: float | None = None,
        class_std: float | None = None,
        conv_bias: float = 0.0,
        truncate: bool = False,
        fast: bool = True,
    ) -> None:
        super().__init__()
        require_counts(stem_kernel=stem_kernel)
        require_counts(
            primary_kernel=primary_kernel, primary_pool=primary_pool, class_dim=class_dim
        )
        require_flags(primary_norm=primary_norm, truncate=truncate)
        parts.declare_input(self, image_shape, num_classes, background)
        channels, height, width = image_shape
        smallest = stem_kernel + smallest_side(primary_kernel, primary_pool) - 1
        if min(height, width) < smallest:
            raise InputError(
                f"A {height}×{width} image is too small for stem_kernel={stem_kernel} and "
                f"primary_kernel={primary_kernel}, which need {smallest}×{smallest}. "
                "Use larger images or smaller kernels."
            )

        self.stem = Stem(channels, stem_channels, stem_kernel, fast=fast)
        self.primary = PrimaryCapsules(
            stem_channels,
            primary_types,
            primary_dim,
            primary_kernel,
            primary_stride,
            relu=primary_relu,
            scale=primary_scale,
            pool=primary_pool,
            norm=primary_norm,
            squash=squash,
            fast=fast,
        )
        self.grid = self.primary.grid(height - stem_kernel + 1, width - stem_kernel + 1)
        inputs = self.grid[0] * self.grid[1] * primary_types
        self.classes = DenseCapsules(
            inputs, primary_dim, num_classes, class_dim, routing, squash=squash, fast=fast
        )
        self.decoder = parts.optional_decoder(num_classes, class_dim, image_shape, decoder)

        for conv, std, gain in (self.stem.conv, stem_std, 2), (self.primary.conv, primary_std, 1):
            he_std = (gain / conv.weight[0].numel()) ** 0.5  # keeps the signal's variance
            _draw(conv.weight, he_std if std is None else std, truncate)
            assert conv.bias is not None
            nn.init.constant_(conv.bias, conv_bias)
        if class_std is not None:
            _draw(self.classes.weight, class_std, truncate)

    def forward(self, images: Tensor) -> Output:
        """Classify images [B,C,H,W] with values in 0..1."""
        images = parts.take_in(self, images)
        features = self.stem(images)  # [B,256,20,20] for MNIST
        primary = self.primary(features)  # [B,I,D]
        return parts.class_output(self.classes(primary))  # scores [B,J] and capsules [B,J,E]

    decode = parts.decode


def _draw(weight: Tensor, std: float, truncate: bool) -> None:
    require_between(0, std=std)
    if truncate:
        nn.init.trunc_normal_(weight, std=std, a=-2 * std, b=2 * std)
    else:
        nn.init.normal_(weight, std=std)
