"""The paper's capsules on a deeper stem, and a CNN with that stem to compare them with."""

from collections.abc import Sequence

from torch import Tensor, nn

from capsnet.errors import InputError, require_between, require_widths
from capsnet.layers import DenseCapsules, PrimaryCapsules
from capsnet.layers.layout import channels_last, guard_norms
from capsnet.layers.squash import Squash
from capsnet.models import parts
from capsnet.models.output import Output
from capsnet.models.saveable import saveable

CLASS_STD = 0.05  # of the initial class weights


@saveable
class DeepStemCapsNet(nn.Module):
    """Convolutions with batch norm, primary capsules, and one routed capsule for each class.

    Args:
        channels, kernels, strides: One entry for each of the stem's unpadded convolutions.
        background, routing, squash, decoder, class_std, fast: As for `CapsNet`.
    """

    def __init__(
        self,
        image_shape: Sequence[int] = (1, 28, 28),
        num_classes: int = 10,
        *,
        background: parts.Background = None,
        channels: Sequence[int] = (32, 64, 64),
        kernels: Sequence[int] = (5, 3, 4),
        strides: Sequence[int] = (2, 1, 1),
        primary_types: int = 16,
        primary_dim: int = 8,
        primary_kernel: int = 3,
        primary_stride: int = 2,
        class_dim: int = 16,
        routing: nn.Module | None = None,
        squash: Squash | None = None,
        decoder: Sequence[int] | None = (128, 256),
        class_std: float | None = None,
        fast: bool = True,
    ) -> None:
        super().__init__()
        parts.declare_input(self, image_shape, num_classes, background)
        self.stem, (depth, *sides) = _stem(image_shape, channels, kernels, strides)
        primary = primary_types, primary_dim, primary_kernel, primary_stride
        self.primary = PrimaryCapsules(depth, *primary, squash=squash, fast=fast)
        if min(sides) < primary_kernel:
            raise _too_small(image_shape)
        nn.init.kaiming_normal_(self.primary.conv.weight, nonlinearity="linear")
        self.grid = self.primary.grid(*sides)
        sizes = self.grid[0] * self.grid[1] * primary_types, primary_dim, num_classes, class_dim
        if class_std is None and not hasattr(routing, "initial_std"):
            class_std = CLASS_STD
        self.classes = DenseCapsules(
            *sizes, routing, weight_std=class_std, squash=squash, fast=fast
        )
        self.decoder = parts.optional_decoder(num_classes, class_dim, image_shape, decoder)

    def forward(self, images: Tensor) -> Output:
        """Classify images [B,C,H,W] with values in 0..1."""
        images = channels_last(parts.take_in(self, images))
        features = self.stem(images)  # [B,64,7,7] for MNIST
        return parts.class_output(self.classes(self.primary(features)))

    decode = parts.decode


@saveable
class DeepStemCNN(nn.Module):
    """`DeepStemCapsNet` without capsules, and by default with as many parameters for ten classes.

    A last convolution stands for the primary capsules, and a hidden layer for the class capsules.
    Its scores are probabilities. It has no decoder, and each capsule is just that one score.
    """

    def __init__(
        self,
        image_shape: Sequence[int] = (1, 28, 28),
        num_classes: int = 10,
        *,
        background: parts.Background = None,
        channels: Sequence[int] = (32, 64, 64, 128),
        kernels: Sequence[int] = (5, 3, 4, 3),
        strides: Sequence[int] = (2, 1, 1, 2),
        hidden: Sequence[int] = (160,),
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        require_widths(hidden=hidden)
        require_between(0, 1, dropout=dropout)
        parts.declare_input(self, image_shape, num_classes, background)
        self.stem, (depth, height, width) = _stem(image_shape, channels, kernels, strides)
        self.head = parts.dense_head([depth * height * width, *hidden], dropout, num_classes)

    def forward(self, images: Tensor) -> Output:
        """Classify images [B,C,H,W] with values in 0..1."""
        features = self.stem(channels_last(parts.take_in(self, images)))
        return parts.logit_output(self, self.head(features))


def _stem(
    image_shape: Sequence[int],
    channels: Sequence[int],
    kernels: Sequence[int],
    strides: Sequence[int],
) -> tuple[nn.Sequential, list[int]]:
    """The layers, and the shape [C,H,W] of what they make of an image."""
    require_widths(channels=channels, kernels=kernels, strides=strides)
    if not len(channels) == len(kernels) == len(strides):
        raise InputError(
            f"channels={list(channels)}, kernels={list(kernels)} and strides={list(strides)} must "
            "be equally long: each has one entry for each convolution."
        )
    layers, (depth, *sides) = nn.Sequential(), image_shape
    for fan_out, kernel, stride in zip(channels, kernels, strides, strict=True):
        if min(sides) < kernel:
            raise _too_small(image_shape)
        conv = nn.Conv2d(depth, fan_out, kernel, stride, bias=False)
        layers.extend([conv, nn.BatchNorm2d(fan_out), nn.ReLU(inplace=True)])
        depth, sides = fan_out, [(side - kernel) // stride + 1 for side in sides]
    return guard_norms(layers), [depth, *sides]


def _too_small(image_shape: Sequence[int]) -> InputError:
    return InputError(
        f"A {image_shape[1]}×{image_shape[2]} image is too small for this model's kernels and "
        "strides. Use larger images, smaller kernels or strides, or fewer layers."
    )
