"""Random couplings: a control, after Paik, Kwak and Kim, "Capsule networks need an improved routing
algorithm", 2019. A routing that does no better than this has not shown that it helps.

The distribution is our own choice: the softmax of normal logits.
"""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from capsnet.errors import require_between, require_functions
from capsnet.layers.precision import full_precision
from capsnet.layers.routing.contract import Softmax, over_outputs
from capsnet.layers.squash import Squash, squash


class RandomRouting(nn.Module):
    """Dynamic routing's first iteration, with couplings that owe nothing to the votes.

    Training draws new ones for each sample. Evaluation uses one draw, which is stored with the
    weights, so that a prediction can be repeated.

    Args:
        std: The standard deviation of the logits. With 0 the coupling is uniform.
        squash: The non-linearity, in place of `squash`.
    """

    noise: Tensor

    def __init__(self, std: float = 0.5, *, squash: Squash | None = None) -> None:
        super().__init__()
        require_between(0, std=std)
        require_functions(squash=squash)
        self.std, self.squash = std, squash

    def build(self, in_capsules: int, out_capsules: int, out_dim: int) -> None:
        self.register_buffer("noise", torch.randn(in_capsules, out_capsules))

    def forward(self, votes: Tensor, softmax: Softmax = over_outputs) -> Tensor:
        *_, (_, output) = self.steps(votes, softmax)
        return output

    def steps(
        self, votes: Tensor, softmax: Softmax = over_outputs
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield the one iteration's coupling [B,I,J] and output [B,J,E]."""
        noise = full_precision(self.noise).expand(votes.shape[:3])
        coupling = softmax(self.std * (torch.randn_like(noise) if self.training else noise))
        yield coupling, (self.squash or squash)((coupling[..., None] * votes).sum(dim=1))

    def extra_repr(self) -> str:
        return f"std={self.std}"
