"""The plain convolution in front of the capsules: the paper's Conv1."""

from torch import Tensor, nn

from capsnet.errors import require_counts
from capsnet.layers.fast import forms


class Stem(nn.Module):
    """An unpadded convolution of stride 1, and a ReLU.

    The result may be channels-last in memory, so flatten it with `reshape`, not `view`.
    """

    def __init__(
        self, in_channels: int, channels: int = 256, kernel_size: int = 9, *, fast: bool = True
    ) -> None:
        super().__init__()
        require_counts(in_channels=in_channels, channels=channels, kernel_size=kernel_size)
        self.fast = fast
        self.conv = nn.Conv2d(in_channels, channels, kernel_size)

    def forward(self, images: Tensor) -> Tensor:
        if self.fast and (form := forms.for_stem(self, images, plain=Stem.forward)):
            return form(self, images)
        return self.conv(images).relu_()
