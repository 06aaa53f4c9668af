"""Batch norm for poses, as Hahn, Pyeon and Kim (2019) put before each self-routing layer."""

from typing import Any

from torch import Tensor, nn

from capsnet.errors import InputError, require_positive
from capsnet.layers.capsules import Capsules
from capsnet.layers.layout import batch_norm


class PoseNorm(nn.Module):
    """Brings each entry of each type's pose to a mean of 0 and a standard deviation of `std`.

    The statistics are over the batch and the positions. A vector's old length is its activation.
    """

    def __init__(self, types: int, dim: int, std: float) -> None:
        super().__init__()
        require_positive(input_std=std)
        self.std = std
        self.norm: Any = batch_norm(1, types * dim)

    def forward(self, inputs: Tensor | Capsules) -> Capsules:
        poses, activations = Capsules.of(inputs)
        rows = poses.flatten(-2).flatten(0, -2).to(self.norm.weight.dtype)
        if self.training and len(rows) == 1:
            raise InputError(
                "This routing's inputs are normalised over the batch, so it needs at least 2 "
                "images on each device. Raise data.batch_size."
            )
        return Capsules(self.std * self.norm(rows).reshape(poses.shape), activations)
