"""Capsules on the features of a pretrained network, and a linear head to compare them with."""

from collections.abc import Sequence

from torch import Tensor, nn

from capsnet.errors import require_between
from capsnet.layers.layout import batch_norm
from capsnet.layers.squash import Squash
from capsnet.models import parts
from capsnet.models.output import Output
from capsnet.models.saveable import saveable
from capsnet.models.timm_features import TimmFeatures


@saveable
class BackboneCapsNet(nn.Module):
    """A timm backbone, primary capsules at each of its positions, and one capsule for each class.

    The backbone starts with random weights: `model.backbone.load_pretrained()` fetches timm's.
    All positions share their transformations, so a part need not be learnt anew in each place.

    Args:
        backbone: The name of a timm architecture.
        dropout: Of the backbone's features.
        routing, squash, decoder, fast: As for `CapsNet`.
    """

    def __init__(
        self,
        image_shape: Sequence[int] = (3, 160, 160),
        num_classes: int = 10,
        *,
        backbone: str = "resnet18",
        dropout: float = 0.0,
        primary_types: int = 8,
        primary_dim: int = 16,
        class_dim: int = 16,
        routing: nn.Module | None = None,
        squash: Squash | None = None,
        decoder: Sequence[int] | None = None,
        fast: bool = True,
    ) -> None:
        super().__init__()
        parts.declare_input(self, image_shape, num_classes, background=None)
        self.backbone = TimmFeatures(backbone, image_shape)
        self.neck = _neck(channels := self.backbone.channels, dropout)
        self.grid = self.backbone.grid
        sizes = (primary_types, primary_dim), (num_classes, class_dim)
        head = parts.capsule_head(channels, self.grid, *sizes, routing, squash, fast)
        self.primary, self.classes = head
        self.decoder = parts.optional_decoder(num_classes, class_dim, image_shape, decoder)

    def forward(self, images: Tensor) -> Output:
        """Classify images [B,C,H,W] with values in 0..1."""
        features = self.neck(self.backbone(parts.take_in(self, images)))  # [B,512,5,5] by default
        primary = self.primary(features).unflatten(1, (*self.grid, -1))  # [B,5,5,types,D]
        return parts.class_output(self.classes(primary))

    decode = parts.decode


@saveable
class BackboneLinear(nn.Module):
    """`BackboneCapsNet` with the usual head: a mean over the positions, and a linear layer.

    Its scores are probabilities. It has no decoder, and each capsule is just that one score.
    """

    def __init__(
        self,
        image_shape: Sequence[int] = (3, 160, 160),
        num_classes: int = 10,
        *,
        backbone: str = "resnet18",
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        parts.declare_input(self, image_shape, num_classes, background=None)
        self.backbone = TimmFeatures(backbone, image_shape)
        self.neck = _neck(self.backbone.channels, dropout)
        self.head = nn.Linear(self.backbone.channels, num_classes)

    def forward(self, images: Tensor) -> Output:
        """Classify images [B,C,H,W] with values in 0..1."""
        features = self.neck(self.backbone(parts.take_in(self, images)))
        return parts.logit_output(self, self.head(features.mean(dim=(2, 3))))


def _neck(channels: int, dropout: float) -> nn.Module:
    """Backbones differ widely in the scale of their features, and the squash depends on it."""
    require_between(0, 1, dropout=dropout)
    return nn.Sequential(batch_norm(2, channels, affine=False), nn.Dropout(dropout))
