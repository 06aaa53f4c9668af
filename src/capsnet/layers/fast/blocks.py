"""Dynamic routing in blocks of inputs that fit in the cache, with its backward pass by hand.

Routing does little arithmetic for each vote, so its cost is the number of passes over them. Here a
round reads the votes once, and their gradient is never whole in memory: for each sample and output
it is a sum of a few outer products, which are gathered first and then multiplied block by block.

The logits need no state, since they are the votes' agreement with `history`, the sum of the earlier
outputs. Batch and outputs share one axis, so votes are [B·J,I,E] and vectors are rows, [B·J,1,·].
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from capsnet.layers.fast.guard import backward_is_safe, plain_gradients
from capsnet.layers.routing import DynamicRouting, dynamic
from capsnet.layers.squash import Squash

BLOCK = 3 * 2**19  # votes' elements in a block
LANES = 16  # a block's inputs come in multiples of this, which fill the vector registers
MIN_BATCH = 4
MAX_BATCH = 128  # samples routed at once, so that a block stays small at any batch size


def pays(u: Tensor) -> bool:
    """Whether `route` beats the plain form."""
    return u.ndim == 3 and len(u) >= MIN_BATCH


def route(u: Tensor, weight: Tensor, routing: DynamicRouting) -> Tensor:
    """What `routing` makes of the votes of u [B,I,D] by weight [I,D,J,E]: [B,J,E]."""
    bias = weight.new_zeros(weight.shape[2:]) if routing.bias is None else routing.bias
    squash = routing.squash or dynamic.squash
    options = (routing.iterations, routing.detach, routing.shared, routing.none_of_these, squash)
    if routing.shared or len(u) <= MAX_BATCH:
        return _Routing.apply(u, weight, bias, *options)
    parts = u.chunk(-(-len(u) // MAX_BATCH))
    return torch.cat([_Routing.apply(part, weight, bias, *options) for part in parts])


class _Routing(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        u: Tensor,
        weight: Tensor,
        bias: Tensor,
        iterations: int,
        detach: bool,
        shared: bool,
        slot: bool,
        squash: Squash,
    ) -> Tensor:
        batch, (inputs, _, outputs, dim) = len(u), weight.shape
        ctx.size = size = min(inputs, LANES * max(2, BLOCK // (LANES * batch * outputs * dim)))
        ctx.options = iterations, detach, shared, slot, squash

        totals = bias.repeat(iterations, batch, 1).unsqueeze(2)  # one [B·J,1,E] for each round
        votes, couplings, even = [], [], 1 / (outputs + slot)
        scratch = u.new_empty(size, batch, outputs * dim)
        for x, matrix in _blocks(size, u.transpose(0, 1), weight.flatten(2)):
            block = torch.bmm(x, matrix, out=scratch[: len(x)]).view(len(x), -1, dim)
            votes.append(block.transpose(0, 1).clone(memory_format=torch.contiguous_format))
            couplings.append(u.new_full((1, 1, len(x)), even).expand(totals.shape[1], 1, -1))
            totals[0].baddbmm_(couplings[-1], votes[-1])

        history = torch.zeros_like(totals[0])
        for step in range(1, iterations):
            history += squash(totals[step - 1])
            for block in votes:
                logits = _agreement(history, block, outputs, shared)
                couplings.append(_rows(dynamic.couple(logits, slot), batch))
                totals[step].baddbmm_(couplings[-1], block)

        ctx.save_for_backward(u, weight, bias, totals, *votes, *couplings)
        return squash(totals[-1].view(batch, outputs, dim))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        u, weight, bias, totals, *saved = ctx.saved_tensors
        iterations, detach, shared, slot, squash = ctx.options
        if not backward_is_safe(grad):
            routing = DynamicRouting(
                iterations, detach=detach, shared=shared, none_of_these=slot, squash=squash
            )
            return *plain_gradients(partial(_plain, routing), (u, weight, bias), grad), *[None] * 5

        batch, outputs, dim = grad.shape
        count = len(saved) // (iterations + 1)
        votes, *couplings = (saved[k : k + count] for k in range(0, len(saved), count))
        histories = squash(totals).cumsum(0)

        # The votes' gradient is the sum over k of by_input[k] [B·J,1,I] times by_dim[k] [B·J,1,E].
        by_input: list[list[Tensor]] = []
        by_dim: list[Tensor] = []
        grad_output = grad.reshape(-1, 1, dim)
        grad_history, grad_bias = torch.zeros_like(totals[0]), torch.zeros_like(bias)
        for step in reversed(range(iterations)):
            grad_total = _squash_backward(squash, totals[step], grad_output)
            grad_bias += grad_total.view_as(grad).sum(0)
            by_input.append(couplings[step])
            by_dim.append(grad_total)
            if step == 0 or detach:
                break
            by_input.append([])
            by_dim.append(histories[step - 1])
            for block, coupling in zip(votes, couplings[step], strict=True):
                grad_logits = _agreement(grad_total, block, outputs, shared)
                coupling = coupling.view(batch, outputs, -1)[: len(grad_logits)]
                grad_logits *= coupling  # these two lines go back through the softmax
                grad_logits.addcmul_(coupling, grad_logits.sum(1, keepdim=True), value=-1)
                by_input[-1].append(_rows(grad_logits, batch))
                grad_history.baddbmm_(by_input[-1][-1], block)
            grad_output = grad_history  # an output is part of every later round's history

        right = torch.cat(by_dim, dim=1)
        grad_u, grad_weight = u.new_empty(*u.shape[1:], batch), weight.new_empty(weight.shape)
        scratch = u.new_empty(2, votes[0].numel())
        blocks = _blocks(
            ctx.size, u.permute(1, 2, 0), weight.flatten(2), grad_u, grad_weight.flatten(2)
        )
        for (x, matrix, grad_x, grad_matrix), *left in zip(blocks, *by_input, strict=True):
            by_output, grad_votes = scratch[:, : len(x) * batch * outputs * dim]
            by_output = by_output.view(-1, len(x), dim)
            torch.bmm(torch.cat(left, dim=1).mT, right, out=by_output)
            grad_votes.view(len(x), -1, dim).copy_(by_output.transpose(0, 1))
            grad_votes = grad_votes.view(len(x), batch, -1)  # [I,B,J·E]
            torch.bmm(matrix, grad_votes.mT, out=grad_x)
            torch.bmm(x, grad_votes, out=grad_matrix)
        return grad_u.permute(2, 0, 1).contiguous(), grad_weight, grad_bias, *[None] * 5


def _plain(routing: DynamicRouting, u: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    routing.bias = bias
    return routing(torch.einsum("bid,idje->bije", u, weight))


def _blocks(size: int, *tensors: Tensor) -> list[tuple[Tensor, ...]]:
    return list(zip(*(tensor.split(size) for tensor in tensors), strict=True))


def _agreement(vectors: Tensor, votes: Tensor, outputs: int, shared: bool) -> Tensor:
    """Each vote's dot product with its output's vector: [B,J,I], or [1,J,I] if shared."""
    agreement = torch.bmm(vectors, votes.mT).view(-1, outputs, votes.shape[1])
    return agreement.mean(0, keepdim=True) if shared else agreement


def _rows(x: Tensor, batch: int) -> Tensor:
    return x.expand(batch, -1, -1).reshape(-1, 1, x.shape[2])  # [B or 1,J,I] -> [B·J,1,I]


def _squash_backward(squash: Squash, s: Tensor, grad: Tensor) -> Tensor:
    with torch.enable_grad():
        s = s.detach().requires_grad_()
        return torch.autograd.grad((squash(s) * grad).sum(), s)[0]
