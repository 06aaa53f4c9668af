"""Mazzia, Salvetti and Chiaberge, "Efficient-CapsNet: capsule network with self-attention routing",
2021. The defaults are those of their code, apart from PyTorch's batch norm constants.
"""

import math
from collections.abc import Sequence

from torch import Tensor, nn

from capsnet.errors import InputError, require_counts
from capsnet.layers import AttentionRouting, DenseCapsules
from capsnet.layers.layout import channels_last, guard_norms
from capsnet.layers.squash import Squash, exponential_squash
from capsnet.models import parts
from capsnet.models.output import Output
from capsnet.models.saveable import saveable

CONVOLUTIONS = (32, 5, 1), (64, 3, 1), (64, 3, 1), (128, 3, 2)  # channels, kernel and stride
SMALLEST = 11  # pixels that leave one position after them


@saveable
class EfficientCapsNet(nn.Module):
    """Four convolutions, 16 primary capsules that each see the whole image, and attention routing.

    Args:
        routing: The class capsules' routing module; by default `AttentionRouting`.
        background, squash, decoder: As for `CapsNet`.
    """

    def __init__(
        self,
        image_shape: Sequence[int] = (1, 28, 28),
        num_classes: int = 10,
        *,
        background: parts.Background = None,
        primary_dim: int = 8,
        class_dim: int = 16,
        routing: nn.Module | None = None,
        squash: Squash | None = None,
        decoder: Sequence[int] | None = (512, 1024),
    ) -> None:
        super().__init__()
        require_counts(primary_dim=primary_dim)
        parts.declare_input(self, image_shape, num_classes, background)
        channels, height, width = image_shape
        if min(height, width) < SMALLEST:
            raise InputError(
                f"A {height}×{width} image is too small for this model, which needs "
                f"{SMALLEST}×{SMALLEST}. Use larger images."
            )

        self.features = nn.Sequential()
        for depth, kernel, stride in CONVOLUTIONS:
            conv = nn.Conv2d(channels, depth, kernel, stride)
            nn.init.kaiming_normal_(conv.weight)
            self.features.extend([conv, nn.ReLU(inplace=True), nn.BatchNorm2d(depth)])
            channels, height, width = depth, *((n - kernel) // stride + 1 for n in (height, width))
        guard_norms(self.features)
        if channels % primary_dim:
            raise InputError(f"primary_dim must divide {channels}, and {primary_dim} does not.")
        self.primary = nn.Conv2d(channels, channels, (height, width), groups=channels)  # 9×9
        he_std = math.sqrt(2 / (channels * num_classes))  # Keras's, for this tensor
        self.classes = DenseCapsules(
            channels // primary_dim,
            primary_dim,
            num_classes,
            class_dim,
            AttentionRouting() if routing is None else routing,
            weight_std=None if hasattr(routing, "initial_std") else he_std,
            squash=squash,
        )
        self.squash = squash
        self.decoder = parts.optional_decoder(num_classes, class_dim, image_shape, decoder)

    def forward(self, images: Tensor) -> Output:
        """Classify images [B,C,H,W] with values in 0..1."""
        images = channels_last(parts.take_in(self, images))
        channels = self.primary(self.features(images)).flatten(1)  # [B,128]
        squash = self.squash or exponential_squash
        primary = squash(channels.unflatten(1, (-1, self.classes.in_dim)))  # [B,I,D]
        return parts.class_output(self.classes(primary))  # scores [B,J] and capsules [B,J,E]

    decode = parts.decode
