"""Dynamic routing as a few passes over votes that are never stored, with its backward pass by hand.

The logits need no state, since they are the votes' agreement with `history`, the sum of the earlier
outputs. So a round is one pass, forward or back. The votes' gradient is a sum of a few outer
products, whose factors are collected for one last pass. Kernels make the passes, and the squash
runs between them, so that it can be any function.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor

from capsnet.layers.fast.guard import backward_is_safe, plain_gradients
from capsnet.layers.fast.squashing import Squashing, choose
from capsnet.layers.routing import DynamicRouting, dynamic
from capsnet.layers.squash import Squash, normalised


class Votes(Protocol):
    """The votes of u [B,I,D] by weight [I,D,J,E]. Sums over them are [B,J,E]."""

    def new_couplings(self, rounds: int) -> Tensor:
        """Room for each round's couplings, or for what they can be computed from."""

    def add_up(self) -> Tensor:
        """The sum over the inputs. One that several windows see has an equal share in each."""

    def weigh(
        self, probe: Tensor, couplings: Tensor | None, kept: Tensor | None, slot: bool
    ) -> Tensor:
        """The sum weighted by the softmax of each vote's agreement with `probe` [B,J,E].

        Given `couplings`, the agreement is their gradient, and the weights are that of their
        logits. The weights are stored in `kept`.
        """

    def gather(
        self, vectors: Tensor, couplings: Tensor, grad_logits: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The gradients of u and weight.

        That of the votes is the sum of `vectors` [B,K,J,E] times 1, each of `couplings`, and each
        of `grad_logits`.
        """


Kernel = Callable[[Tensor, Tensor], Votes]  # from u and weight
Plain = Callable[[DynamicRouting, Tensor, Tensor], Tensor]  # calls the routing on their votes


class Options(NamedTuple):
    """A routing module's settings as they were in the forward pass."""

    iterations: int
    detach: bool
    slot: bool
    squash: Squashing
    plain: Plain


def _dense(routing: DynamicRouting, u: Tensor, weight: Tensor) -> Tensor:
    return routing(torch.einsum("bid,idje->bije", u, weight))


def route(
    kernel: Kernel,
    u: Tensor,
    weight: Tensor,
    routing: DynamicRouting,
    plain: Plain = _dense,
    norm: bool = False,
) -> Tensor:
    """What `routing` makes of the votes of u [B,I,D] by weight [I,D,J,E]: [B,J,E]."""
    bias = weight.new_zeros(weight.shape[2:]) if routing.bias is None else routing.bias
    squash = squashing(routing, weight)
    if norm:
        squash = Squashing(partial(_after_norm, squash), compiled=False)
    options = Options(routing.iterations, routing.detach, routing.none_of_these, squash, plain)
    tensors = u, weight, bias.to(weight.device)
    if torch.is_grad_enabled() and any(x.requires_grad for x in tensors):
        return squash(_LastTotal.apply(*tensors, kernel, options))
    total, _ = _forward(kernel(*tensors[:2]), tensors[2], options, squash, None)
    return squash(total)


def squashing(routing: DynamicRouting, weight: Tensor) -> Squashing:
    return choose(routing.squash or dynamic.squash, weight)


def _after_norm(squash: Squash, totals: Tensor) -> Tensor:
    return squash(normalised(totals))


def _forward(
    votes: Votes, bias: Tensor, options: Options, squash: Squash, couplings: Tensor | None
) -> tuple[Tensor, list[Tensor]]:
    """The last total, and the history that each round but the first started from."""
    total = bias.add(votes.add_up(), alpha=1 / (len(bias) + options.slot))
    histories: list[Tensor] = []
    for step in range(options.iterations - 1):
        output = squash(total)
        histories.append(histories[-1] + output if histories else output)
        kept = None if couplings is None else couplings[step]
        total = votes.weigh(histories[-1], None, kept, options.slot).add_(bias)
    return total, histories


class _LastTotal(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, u: Tensor, weight: Tensor, bias: Tensor, kernel: Kernel, options: Options
    ) -> Tensor:
        votes = kernel(u, weight)
        couplings = votes.new_couplings(options.iterations - 1)
        ctx.kernel, ctx.options, ctx.unsquash = kernel, options, []

        def squash(total: Tensor) -> Tensor:
            output, backward = options.squash.by_hand(total)
            ctx.unsquash.append(backward)
            return output

        total, histories = _forward(votes, bias, options, squash, couplings)
        ctx.save_for_backward(u, weight, bias, couplings, *histories)
        return total

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        u, weight, bias, couplings, *histories = ctx.saved_tensors
        if not backward_is_safe(grad):
            plain = partial(_plain, ctx.options)
            return *plain_gradients(plain, (u, weight, bias), grad), None, None

        votes, slot = ctx.kernel(u, weight), ctx.options.slot
        grad_totals, grad_history = [grad], torch.zeros_like(grad)
        if ctx.options.detach and histories:  # only the last total has a gradient
            grad_totals, couplings, histories = [grad_history, grad], couplings[-1:], []
        grad_logits = votes.new_couplings(len(histories))
        for step in reversed(range(len(histories))):
            # An output is part of every later round's history.
            grad_history += votes.weigh(grad_totals[0], couplings[step], grad_logits[step], slot)
            grad_totals.insert(0, ctx.unsquash[step](grad_history))

        vectors = torch.stack([*grad_totals, *histories], dim=1)
        grad_bias = vectors[:, : len(grad_totals)].sum((0, 1)) if ctx.needs_input_grad[2] else None
        vectors[:, 0] /= len(bias) + slot
        return *votes.gather(vectors, couplings, grad_logits), grad_bias, None, None


def _plain(options: Options, u: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """The last total, which is what the plain form last gives to its squash."""
    iterations, detach, slot, squash, plain = options
    totals: list[Tensor] = []

    def noting(total: Tensor) -> Tensor:
        totals.append(total)
        return squash.plain(total)

    routing = DynamicRouting(iterations, detach=detach, none_of_these=slot, squash=noting)
    routing.bias = bias
    plain(routing, u, weight)
    return totals[-1]
