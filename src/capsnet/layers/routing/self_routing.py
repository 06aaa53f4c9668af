"""Hahn, Pyeon and Kim, "Self-routing capsule networks", 2019.

Departures from the authors' code:
- Both divisions are guarded against a sum of 0.
- The class layer has votes and poses like any other, so that a decoder can draw from them.
- The batch norm on the poses, `input_std`, is off by default. `routing=self` turns it on.
"""

import math
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from capsnet.layers.capsules import Capsules
from capsnet.layers.precision import full_precision
from capsnet.layers.routing.contract import GUARD


class SelfRouting(nn.Module):
    """One pass and no agreement: each input picks its outputs from its own pose.

    As in the paper, the softmax is over the output types at one position.

    Args:
        input_std: Batch-normalise the input poses to this. Squashed ones are short and much alike,
            so their couplings would hardly depend on the image.
    """

    def __init__(self, *, input_std: float | None = None) -> None:
        super().__init__()
        self.input_std = input_std

    def build(self, in_capsules: int, out_capsules: int, out_dim: int, in_dim: int) -> None:
        self.weight = nn.Parameter(torch.zeros(in_capsules, in_dim, out_capsules))
        self.bias = nn.Parameter(torch.zeros(in_capsules, out_capsules))

    def initial_std(self, in_capsules: int, out_capsules: int, fan_in: int) -> float:
        # Only without the next layer's norm must they make up for the mean over the inputs.
        return (0.3 if self.input_std else math.sqrt(in_capsules)) / math.sqrt(fan_in)

    def forward(self, votes: Tensor, inputs: Capsules) -> Capsules:
        *_, (_, output) = self.steps(votes, inputs)
        return output

    def steps(self, votes: Tensor, inputs: Capsules) -> Iterator[tuple[Tensor, Capsules]]:
        """Yield the one iteration's coupling [B,I,J] and output."""
        logits = torch.einsum("bid,idj->bij", inputs.poses, self.weight)
        coupling = (full_precision(logits) + self.bias).softmax(dim=2)
        present = full_precision(inputs.activations)[..., None]
        weights = coupling * present
        mass = weights.sum(dim=1)  # [B,J]
        poses = (weights[..., None] * votes).sum(dim=1) / (mass[..., None] + GUARD)
        activations = mass / (present.sum(dim=1) + GUARD)
        # Several devices fail if a weight gets no gradient, as the last votes would not.
        yield coupling, Capsules(poses, activations + 0 * poses[..., 0])
