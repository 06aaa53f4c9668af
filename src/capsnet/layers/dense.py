"""Fully connected capsules: the paper's DigitCaps."""

from typing import Any

import torch
from torch import Tensor, nn

from capsnet.errors import InputError, require_counts
from capsnet.layers.capsules import Capsules
from capsnet.layers.fast import forms
from capsnet.layers.routed import RoutedLayer
from capsnet.layers.squash import Squash


class DenseCapsules(RoutedLayer):
    """Every input capsule votes for every output capsule: [B,I,D] -> [B,J,E].

    It also takes `Capsules`, and gives them if its routing does.

    Args:
        routing: Any module from votes [B,I,J,E] to capsules [B,J,E]; by default three iterations
            of dynamic routing. If it has a method `build(I, J, E)`, that is called once. If
            another layer already has this module, this one takes a copy.
        norm: Scale each example's totals to a root mean square length of 1 before the squash, so
            that a stack can neither fade nor saturate. It does not suit class capsules.
        weight_std: The standard deviation of the initial weights. By default it is the routing's
            `initial_std`. If it has none, it is min(J, 10) / sqrt(I·E): for up to ten outputs,
            inputs of length 1 add up to a vector of length 1 before the squash.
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
        norm: bool = False,
        weight_std: float | None = None,
        squash: Squash | None = None,
        fast: bool = True,
    ) -> None:
        super().__init__()
        require_counts(
            in_capsules=in_capsules, in_dim=in_dim, out_capsules=out_capsules, out_dim=out_dim
        )
        self.in_capsules, self.in_types, self.in_dim = in_capsules, in_capsules, in_dim
        self.out_capsules, self.out_dim = out_capsules, out_dim
        shape = in_capsules, in_dim, out_capsules, out_dim
        self._set_up(
            shape, (in_capsules, in_dim, out_dim), routing, weight_std, squash, fast, norm=norm
        )

    def votes(self, u: Tensor) -> Tensor:
        """What each input predicts for each output, û = W u: [B,I,D] -> [B,I,J,E]."""
        self.check(u)
        return torch.einsum("bid,idje->bije", u, self.weight)

    def forward(self, u: Tensor | Capsules, parents: Tensor | None = None) -> Any:
        may_be_fast = self.fast and parents is None and self.input_norm is None
        if (
            may_be_fast
            and isinstance(u, Tensor)
            and (form := forms.for_dense(self, u, DenseCapsules))
        ):
            return form(self, u)
        return super().forward(u, parents)

    def check(self, u: Tensor) -> None:
        if u.shape[1:] != self.weight.shape[:2]:
            raise InputError(
                f"Expected capsules [B, {self.in_capsules}, {self.in_dim}], got {list(u.shape)}."
            )

    def extra_repr(self) -> str:
        return (
            f"{self.in_capsules}×{self.in_dim} -> {self.out_capsules}×{self.out_dim}"
            + ", norm=True" * self.norm
        )
