"""Convolutional capsules as loops over the equations, in float64, for one example.

A grid is a dict from a position to its capsules [types,D]. Weights are [taps·types,D,J,E].
"""

from collections import defaultdict
from itertools import product

import torch


def squash(s):
    square = (s * s).sum()
    return square / (1 + square) * s / square.sqrt() if square else 0 * s


def wires(sides, size, stride, padding, dilation, transposed=False, output_padding=None):
    """The output's sides, and each (child, tap, parent). The sides follow torch's docs."""
    axes = list(zip(sides, size, stride, padding, dilation, strict=True))
    if transposed:
        outputs = [
            (n - 1) * s - 2 * p + d * (k - 1) + more + 1
            for (n, k, s, p, d), more in zip(axes, output_padding, strict=True)
        ]
    else:
        outputs = [(n + 2 * p - d * (k - 1) - 1) // s + 1 for n, k, s, p, d in axes]
    coarse, fine = (sides, outputs) if transposed else (outputs, sides)
    found = []
    for here in product(*map(range, coarse)):
        for number, tap in enumerate(product(*map(range, size))):
            steps = zip(here, tap, stride, padding, dilation, strict=True)
            there = tuple(x * s - p + t * d for x, t, s, p, d in steps)
            if all(0 <= x < n for x, n in zip(there, fine, strict=True)):
                found.append((here, number, there) if transposed else (there, number, here))
    return outputs, found


def routed(u, weight, geometry, summed, iterations=3, norm=False):
    """u [*sides,types,D] -> [*outputs,J,E]."""
    outputs, wired = wires(u.shape[:-2], **geometry)
    types, (_, _, kinds, dim) = u.shape[-2], weight.shape
    votes = defaultdict(int)  # by the voter, and the parent's position and type
    for (child, tap, parent), i, j in product(wired, range(types), range(kinds)):
        voter = (parent if summed else child, i)
        votes[voter, parent, j] += u[child][i] @ weight[tap * types + i, :, j]

    logits = {key: u.new_zeros(()) for key in votes}
    for _ in range(iterations):
        denominators, totals = defaultdict(int), defaultdict(int)
        for (voter, _, _), logit in logits.items():
            denominators[voter] += logit.exp()
        for (voter, parent, j), vote in votes.items():
            totals[parent, j] += logits[voter, parent, j].exp() / denominators[voter] * vote
        for parent in {parent for parent, _ in totals} if norm else ():
            size = (sum(totals[parent, j].square().sum() for j in range(kinds)) / kinds).sqrt()
            totals |= {(parent, j): totals[parent, j] / size for j in range(kinds)}
        capsules = {key: squash(total) for key, total in totals.items()}
        logits = {key: logit + votes[key] @ capsules[key[1:]] for key, logit in logits.items()}
    places = product(product(*map(range, outputs)), range(kinds))
    return torch.stack([capsules.get(key, u.new_zeros(dim)) for key in places]).view(
        *outputs, -1, dim
    )


def unrouted(features, conv, geometry, dim):
    """features [*sides,C] -> [*outputs,types,dim]: the squashed sum of the votes and the bias."""
    outputs, wired = wires(features.shape[:-1], **geometry)
    weight = conv.weight.flatten(2)
    weight = weight if geometry["transposed"] else weight.transpose(0, 1)  # [in,out,tap]
    totals = dict.fromkeys(product(*map(range, outputs)), conv.bias)
    for child, tap, parent in wired:
        totals[parent] = totals[parent] + features[child] @ weight[:, :, tap]
    capsules = [squash(s) for total in totals.values() for s in total.split(dim)]
    return torch.stack(capsules).view(*outputs, -1, dim)
