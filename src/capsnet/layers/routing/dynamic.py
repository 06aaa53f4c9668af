"""Routing by agreement (Procedure 1).

A routing module maps votes [B,I,J,E] to output capsules [B,J,E]. In the paper's symbols,
`votes` is û, `logits` b, `coupling` c, `total` s, `output` v and `agreement` û·v.
"""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from capsnet.errors import require_counts, require_flags, require_functions
from capsnet.layers.precision import full_precision
from capsnet.layers.routing.contract import Softmax, offer
from capsnet.layers.squash import Squash, squash


def couple(logits: Tensor, none_of_these: bool) -> Tensor:
    """Each input divides its vote among the outputs: a softmax over J of logits [B,J,I]."""
    if none_of_these:
        return nn.functional.pad(logits, [0, 0, 0, 1]).softmax(dim=1)[:, :-1]
    return logits.softmax(dim=1)


class DynamicRouting(nn.Module):
    """The paper's routing. Each option departs from it, and is off by default.

    Args:
        iterations: The number of routing iterations. With 1 the coupling stays uniform.
        detach: Let gradients through the last iteration only.
        shared: Keep one set of logits for the whole batch, so that a prediction depends on the
            other images in its batch.
        bias: The starting value of a learned bias that is added before the squash.
        none_of_these: Give the softmax one more slot, whose logit stays 0, so that an input need
            not send its whole vote to the outputs. The paper does this for CIFAR-10.
        squash: The non-linearity, in place of equation 1.
    """

    def __init__(
        self,
        iterations: int = 3,
        *,
        detach: bool = False,
        shared: bool = False,
        bias: float | None = None,
        none_of_these: bool = False,
        squash: Squash | None = None,
    ) -> None:
        super().__init__()
        require_counts(iterations=iterations)
        require_flags(detach=detach, shared=shared, none_of_these=none_of_these)
        require_functions(squash=squash)
        self.iterations = iterations
        self.detach = detach
        self.shared = shared
        self.none_of_these = none_of_these
        self.initial_bias = bias
        self.squash = squash
        self.bias: Tensor | None = None

    def build(self, in_capsules: int, out_capsules: int, out_dim: int) -> None:
        """Create the parameters whose shape depends on the layer. `DenseCapsules` calls this."""
        if self.initial_bias is not None:
            self.bias = nn.Parameter(torch.full((out_capsules, out_dim), float(self.initial_bias)))

    def forward(
        self, votes: Tensor, softmax: Softmax | None = None, norm: Squash | None = None
    ) -> Tensor:
        *_, (_, output) = offer(self.steps, votes, softmax=softmax, norm=norm)
        return output

    def steps(
        self, votes: Tensor, softmax: Softmax | None = None, norm: Squash | None = None
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield each iteration's coupling [B,I,J] and output [B,J,E]."""
        votes = votes.transpose(1, 2).contiguous()  # [B,J,I,E]: or each einsum would copy them
        logits = full_precision(votes.new_zeros(votes.shape[:3]))  # [B,J,I]
        for remaining in reversed(range(self.iterations)):
            coupling = couple(logits, self.none_of_these)
            # On a grid, an input first divides its vote among the windows that see it.
            if softmax is not None:
                coupling = coupling * softmax(logits.mT).sum(dim=2)[:, None]
            total = full_precision(torch.einsum("bji,bjie->bje", coupling.to(votes.dtype), votes))
            total = total if self.bias is None else total + self.bias
            output = (self.squash or squash)(total if norm is None else norm(total))
            yield coupling.mT, output
            if remaining:
                agreement = torch.einsum("bje,bjie->bji", output.to(votes.dtype), votes)
                if self.shared:
                    agreement = agreement.mean(dim=0, keepdim=True)
                logits = logits + (agreement.detach() if self.detach else agreement)

    def extra_repr(self) -> str:
        options = [name for name in ("detach", "shared", "none_of_these") if getattr(self, name)]
        return ", ".join([f"iterations={self.iterations}", *(f"{name}=True" for name in options)])
