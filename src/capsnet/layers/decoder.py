"""The masked decoder (figure 2)."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from capsnet.core.labels import is_multilabel
from capsnet.errors import InputError, require_widths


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
        if labels.ndim != 2 or len(labels) != len(capsules):
            raise InputError(f"Expected labels [{len(capsules)}, K], got {list(labels.shape)}.")
        one_hot = torch.eye(capsules.shape[1], dtype=capsules.dtype, device=capsules.device)
        mask = labels[:, None] if is_multilabel(labels) else one_hot[labels]
        masked = capsules[:, None] * mask[..., None]  # [B,K,J,E]
        return self.layers(masked.flatten(2)).unflatten(2, self.image_shape)
