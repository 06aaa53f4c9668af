"""Fully connected capsules: the paper's DigitCaps."""

import copy
import math
from typing import Any

import torch
from torch import Tensor, nn

from capsnet.errors import InputError, require_counts, require_functions
from capsnet.layers.fast import forms
from capsnet.layers.routing import DynamicRouting
from capsnet.layers.squash import Squash


class DenseCapsules(nn.Module):
    """Every input capsule votes for every output capsule: [B,I,D] -> [B,J,E].

    Args:
        routing: Any module from votes [B,I,J,E] to capsules [B,J,E]; by default three iterations
            of dynamic routing. If it has a method `build(I, J, E)`, that is called once. If
            another layer already has this module, this one takes a copy.
        weight_std: The standard deviation of the initial weights. By default, inputs of length 1
            add up to a vector of length 1 before the squash, whatever the number of capsules.
            That is J / sqrt(I·E), which is too large for a layer of many classes: for more than
            ten, pass 10 / sqrt(I·E), as `CapsNet` does.
        squash: The routing's non-linearity, unless the routing was given one of its own.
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
        squash: Squash | None = None,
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
        require_functions(squash=squash)
        self.in_capsules, self.in_dim = in_capsules, in_dim
        self.out_capsules, self.out_dim = out_capsules, out_dim
        self.fast = fast
        if weight_std is None:
            weight_std = out_capsules / math.sqrt(in_capsules * out_dim)
        self.weight = nn.Parameter(torch.empty(in_capsules, in_dim, out_capsules, out_dim))
        nn.init.normal_(self.weight, std=weight_std)
        self.routing = _adopt(DynamicRouting() if routing is None else routing, squash)
        if callable(build := getattr(self.routing, "build", None)):
            build(in_capsules, out_capsules, out_dim)

    def votes(self, u: Tensor) -> Tensor:
        """What each input predicts for each output, û = W u: [B,I,D] -> [B,I,J,E]."""
        self._check(u)
        return torch.einsum("bid,idje->bije", u, self.weight)

    def forward(self, u: Tensor) -> Tensor:
        if self.fast and (form := forms.for_dense(self, u, DenseCapsules)):
            return form(self, u)
        return self.routing(self.votes(u)).to(self.weight.dtype)

    def _check(self, u: Tensor) -> None:
        if u.shape[1:] != self.weight.shape[:2]:
            raise InputError(
                f"Expected capsules [B, {self.in_capsules}, {self.in_dim}], got {list(u.shape)}."
            )

    def extra_repr(self) -> str:
        return f"{self.in_capsules}×{self.in_dim} -> {self.out_capsules}×{self.out_dim}"


def _adopt(routing: Any, squash: Squash | None) -> nn.Module:
    """The routing as one layer's own. Shared, its parameters would have the last layer's sizes."""
    if getattr(routing, "_has_layer", False):
        routing = copy.deepcopy(routing)
    routing._has_layer = True
    if squash is not None:
        if not hasattr(routing, "squash"):
            raise InputError(
                f"{type(routing).__name__} has no `squash` attribute, so it cannot take another "
                "squash. Give it one and call that, or leave squash= out."
            )
        routing.squash = routing.squash or squash
    return routing
