"""Hahn, Pyeon and Kim, "Self-routing capsule networks", 2019.

Departures from the authors' code:
- Both divisions are guarded against a sum of 0.
- The class layer has votes and poses like any other, so that a decoder can draw from them.
- No batch norm follows on the poses.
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
    """

    def build(self, in_capsules: int, out_capsules: int, out_dim: int, in_dim: int) -> None:
        self.weight = nn.Parameter(torch.zeros(in_capsules, in_dim, out_capsules))
        self.bias = nn.Parameter(torch.zeros(in_capsules, out_capsules))

    def initial_std(self, in_capsules: int, out_capsules: int, fan_in: int) -> float:
        return math.sqrt(in_capsules / fan_in)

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
