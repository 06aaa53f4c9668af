"""Routing whose logits are shared by the batch, which needs no votes at all.

The coupling is the same for every sample, so it folds into the weights, and a round's total is one
matrix product. So is the agreement, once it is averaged over the batch.
"""

from torch import Tensor

from capsnet.layers.routing import DynamicRouting, dynamic


def route(u: Tensor, weight: Tensor, routing: DynamicRouting) -> Tensor:
    """What `routing` makes of the votes of u [B,I,D] by weight [I,D,J,E]: [B,J,E]."""
    u, logits = u.flatten(1), weight.new_zeros(1, weight.shape[2], len(weight))  # [1,J,I]
    for remaining in reversed(range(routing.iterations)):
        coupling = dynamic.couple(logits, routing.none_of_these)[0].T
        matrix = (weight * coupling[:, None, :, None]).reshape(u.shape[1], -1)
        total = (u @ matrix).unflatten(1, weight.shape[2:])
        bias = 0 if routing.bias is None else routing.bias
        output = (routing.squash or dynamic.squash)(total + bias)
        if remaining:
            products = (u.T @ output.flatten(1)).view(weight.shape)
            agreement = (products * weight).sum((1, 3)).T / len(u)
            logits = logits + (agreement.detach() if routing.detach else agreement)
    return output
