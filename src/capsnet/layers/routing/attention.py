"""The routing of Mazzia, Salvetti and Chiaberge, "Efficient-CapsNet", 2021, as in their code."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from capsnet.errors import require_functions
from capsnet.layers.precision import full_precision
from capsnet.layers.squash import Squash, exponential_squash


class AttentionRouting(nn.Module):
    """One pass, in which a vote counts by how well it agrees with the sum of the votes.

    Args:
        squash: The non-linearity, in place of `exponential_squash`.
    """

    def __init__(self, *, squash: Squash | None = None) -> None:
        super().__init__()
        require_functions(squash=squash)
        self.squash = squash

    def build(self, in_capsules: int, out_capsules: int, out_dim: int) -> None:
        self.prior = nn.Parameter(torch.zeros(in_capsules, out_capsules))

    def forward(self, votes: Tensor) -> Tensor:
        *_, (_, output) = self.steps(votes)
        return output

    def steps(self, votes: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield the one iteration's coupling [B,I,J] and output [B,J,E]."""
        votes = full_precision(votes)
        agreement = (votes * votes.sum(dim=1, keepdim=True)).sum(dim=3)  # [B,I,J]
        coupling = (agreement / math.sqrt(votes.shape[3])).softmax(dim=2) + self.prior
        total = (coupling[..., None] * votes).sum(dim=1)
        yield coupling, (self.squash or exponential_squash)(total)
