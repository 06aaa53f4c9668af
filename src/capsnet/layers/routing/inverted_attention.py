"""Tsai, Srivastava, Goh and Salakhutdinov, "Capsules with inverted dot-product attention routing",
2020. `CapsuleStack` has its concurrent schedule.

Departure from the paper: the primary capsules are the model's own, and get no layer norm.
`input_std` gives them a batch norm in its place.
"""

import math
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from capsnet.errors import require_counts
from capsnet.layers.capsules import Capsules
from capsnet.layers.precision import full_precision


class InvertedAttentionRouting(nn.Module):
    """The outputs compete for each input by dot product, and a layer norm replaces the squash.

    As in the paper, the softmax is over the output types at one position, and capsules have no
    activations. So on a grid they are all 1. Elsewhere they are the paper's class probabilities.
    """

    def __init__(self, iterations: int = 2, *, input_std: float | None = None) -> None:
        super().__init__()
        require_counts(iterations=iterations)
        self.iterations, self.input_std = iterations, input_std

    def build(self, in_capsules: int, out_capsules: int, out_dim: int, scored: bool = True) -> None:
        self.norm = nn.LayerNorm(out_dim)
        # A bias would be the same for every class.
        self.readout = nn.Linear(out_dim, 1, bias=False) if scored else None

    def initial_std(self, in_capsules: int, out_capsules: int, fan_in: int) -> float:
        return math.sqrt(out_capsules / (fan_in * in_capsules))

    def forward(self, votes: Tensor, parents: Tensor | None = None) -> Capsules:
        *_, (_, output) = self.steps(votes, parents)
        return output

    def steps(
        self, votes: Tensor, parents: Tensor | None = None
    ) -> Iterator[tuple[Tensor, Capsules]]:
        """Yield each iteration's coupling [B,I,J] and output. From `parents`, there is one."""
        votes = votes.transpose(1, 2).contiguous()  # [B,J,I,E]: or each einsum would copy them
        poses = torch.zeros_like(votes[:, :, 0]) if parents is None else parents
        for _ in range(self.iterations if parents is None else 1):
            agreement = torch.einsum("bje,bjie->bji", poses.to(votes.dtype), votes)
            coupling = (full_precision(agreement) / math.sqrt(votes.shape[3])).softmax(dim=1)
            total = torch.einsum("bji,bjie->bje", coupling.to(votes.dtype), votes)
            poses = self.norm(total.to(self.norm.weight.dtype))
            if self.readout is None:
                activations = torch.ones_like(poses[..., 0])
            else:
                activations = full_precision(self.readout(poses)[..., 0]).softmax(dim=1)
            yield coupling.mT, Capsules(poses, activations)

    def extra_repr(self) -> str:
        return f"iterations={self.iterations}"
