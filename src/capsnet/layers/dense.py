"""Fully connected capsules: the paper's DigitCaps."""

import math
from typing import cast

import torch
from torch import Tensor, nn

from capsnet.errors import InputError, require_counts
from capsnet.layers.fast import blocks
from capsnet.layers.fast.guard import fast_is_safe, is_eager, is_stock
from capsnet.layers.routing.dynamic import DynamicRouting


class DenseCapsules(nn.Module):
    """Every input capsule votes for every output capsule: [B,I,D] -> [B,J,E].

    Args:
        routing: Any module from votes [B,I,J,E] to capsules [B,J,E]; by default three rounds of
            dynamic routing. If it has a method `build(I, J, E)`, that is called once.
        weight_std: The spread of the starting weights. By default, inputs of length 1 add up to
            a vector of length 1 before the squash, whatever the number of capsules.
        fast: Take a faster route to the same result where there is one.
    """

    def __init__(
        self,
        in_capsules: int,
        in_dim: int,
        out_capsules: int,
        out_dim: int,
        routing: nn.Module | None = None,
        *,
        weight_std: float | None = None,
        fast: bool = True,
    ) -> None:
        super().__init__()
        require_counts(
            in_capsules=in_capsules, in_dim=in_dim, out_capsules=out_capsules, out_dim=out_dim
        )
        if not isinstance(routing, nn.Module | None):
            raise InputError(
                f"routing must be a module, not {routing!r}. On the command line, choose one with "
                "routing=NAME and not model.routing=NAME."
            )
        self.in_capsules, self.in_dim = in_capsules, in_dim
        self.out_capsules, self.out_dim = out_capsules, out_dim
        self.fast = fast
        if weight_std is None:
            weight_std = out_capsules / math.sqrt(in_capsules * out_dim)
        self.weight = nn.Parameter(torch.empty(in_capsules, in_dim, out_capsules, out_dim))
        nn.init.normal_(self.weight, std=weight_std)
        self.routing = DynamicRouting() if routing is None else routing
        if callable(build := getattr(self.routing, "build", None)):
            build(in_capsules, out_capsules, out_dim)

    def votes(self, u: Tensor) -> Tensor:
        """What each input predicts for each output, û = W u: [B,I,D] -> [B,I,J,E]."""
        self._check(u)
        return torch.einsum("bid,idje->bije", u, self.weight)

    def forward(self, u: Tensor) -> Tensor:
        if self._goes_fast(u):
            self._check(u)
            return blocks.route(u, self.weight, cast(DynamicRouting, self.routing))
        return self.routing(self.votes(u)).to(self.weight.dtype)

    def _goes_fast(self, u: Tensor) -> bool:
        # The fast form calls neither `votes` nor the routing module, so both must be ours.
        return (
            self.fast
            and is_eager(u)
            and blocks.pays(u)
            and fast_is_safe(u, self.weight, *self.routing.parameters())
            and is_stock(self.routing, DynamicRouting)
            and getattr(self.votes, "__func__", None) is DenseCapsules.votes
        )

    def _check(self, u: Tensor) -> None:
        if u.shape[1:] != (self.in_capsules, self.in_dim):
            raise InputError(
                f"Expected capsules [B, {self.in_capsules}, {self.in_dim}], got {list(u.shape)}."
            )

    def extra_repr(self) -> str:
        return f"{self.in_capsules}×{self.in_dim} -> {self.out_capsules}×{self.out_dim}"
