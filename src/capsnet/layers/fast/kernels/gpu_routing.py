"""The passes of dynamic routing, fused in Triton. Couplings lie as [I,B,J].

Importing this needs Triton. Under TRITON_INTERPRET=1 the kernels also run on CPU tensors.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton import cdiv, next_power_of_2

SUMMED = 16  # inputs in a program
SAMPLES, GATHERED = 4, 2  # samples that a program of `_weigh` and of `_gather` holds at once
WARPS = 2  # on an H100, more are up to five times slower
MAX_VOTE, MAX_WEIGHTS = 512, 4096  # of one input, padded. More would not fit in the registers


def fits(weight: Tensor) -> bool:
    in_dim, outputs, dim = map(next_power_of_2, weight.shape[1:])
    return outputs * dim <= MAX_VOTE and in_dim * outputs * dim <= MAX_WEIGHTS


class TritonVotes:
    """A `rounds.Votes` for the GPU."""

    def __init__(self, u: Tensor, weight: Tensor) -> None:
        self.u, self.weight = u.contiguous(), weight.contiguous()
        self.batch, (self.inputs, self.in_dim, self.outputs, self.dim) = len(u), weight.shape

    def new_couplings(self, rounds: int) -> Tensor:
        return self.u.new_empty(rounds, self.inputs, self.batch, self.outputs)

    def add_up(self) -> Tensor:
        return self.weigh(None, None, None, False)

    def weigh(
        self, probe: Tensor | None, couplings: Tensor | None, kept: Tensor | None, slot: bool
    ) -> Tensor:
        # Each program has its own sum, since atomic additions would come in any order.
        sums = self.u.new_empty(cdiv(self.inputs, SUMMED), self.batch, self.outputs, self.dim)
        tensors = None if probe is None else probe.contiguous(), couplings, kept, sums
        padded = next_power_of_2(self.outputs), next_power_of_2(self.dim)
        programs = len(sums) * cdiv(self.batch, SAMPLES)
        self._run(_weigh, programs, *tensors, slot, *padded, SUMMED, SAMPLES)
        return sums.sum(0)

    def gather(
        self, vectors: Tensor, couplings: Tensor, grad_logits: Tensor
    ) -> tuple[Tensor, Tensor]:
        grads = torch.empty_like(self.u), torch.empty_like(self.weight)
        factors = torch.cat([couplings, grad_logits])
        padded = next_power_of_2(self.in_dim), next_power_of_2(self.outputs * self.dim)
        tensors = vectors.contiguous(), factors if len(factors) else None, *grads
        self._run(_gather, self.inputs, *tensors, len(factors), *padded, GATHERED)
        return grads

    def _run(self, kernel: Any, programs: int, *arguments: Tensor | int | None) -> None:
        layer = self.u, self.weight, self.batch, self.inputs, *self.weight.shape[1:]
        with torch.cuda.device_of(self.u):  # Triton launches on the current device
            # Triton 3.9 warns that it will stop fusing multiplications and additions by default.
            kernel[(programs,)](*layer, *arguments, num_warps=WARPS, enable_fp_fusion=True)


# Triton reads the annotations, and takes none for pointers and whole numbers.
@triton.jit(do_not_specialize=["batch", "inputs"])
def _weigh(  # type: ignore[no-untyped-def]
    u,
    weight,
    batch,
    inputs,
    D: tl.constexpr,
    J: tl.constexpr,
    E: tl.constexpr,
    probe,
    couplings,
    kept,
    sums,
    SLOT: tl.constexpr,
    PADDED_J: tl.constexpr,
    PADDED_E: tl.constexpr,
    SUMMED: tl.constexpr,
    SAMPLES: tl.constexpr,
):
    program, groups = tl.program_id(0).to(tl.int64), tl.cdiv(batch, SAMPLES)
    # A block, since the interpreter of Triton 3.9 cannot make a mask by comparing scalars.
    part = program // groups + tl.zeros((1, 1, 1), tl.int64)
    b = (program % groups * SAMPLES + tl.arange(0, SAMPLES))[:, None, None]
    j, e = tl.arange(0, PADDED_J)[None, :, None], tl.arange(0, PADDED_E)[None, None, :]
    in_vote = (j < J) & (e < E)
    if probe is not None:
        direction = tl.load(probe + (b * J + j) * E + e, (b < batch) & in_vote, 0)

    total = tl.zeros((SAMPLES, PADDED_J, PADDED_E), sums.dtype.element_ty)
    for step in range(SUMMED):
        i = part * SUMMED + step
        present = (b < batch) & (i < inputs)
        votes = tl.zeros_like(total)
        for d in tl.static_range(D):
            row = tl.load(weight + ((i * D + d) * J + j) * E + e, in_vote & (i < inputs), 0)
            votes += tl.load(u + (b * inputs + i) * D + d, present, 0) * row
        if probe is not None:
            at, wanted = (i * batch + b) * J + j, present & (j < J)
            scores = tl.where(j < J, tl.sum(votes * direction, 2, keep_dims=True), 0)
            if couplings is not None:
                coupling = tl.load(couplings + at, wanted, 0)
                shares = coupling * (scores - tl.sum(coupling * scores, 1, keep_dims=True))
            else:
                shares = _softmax(tl.where(j < J, scores, -float("inf")), SLOT)
            if kept is not None:
                tl.store(kept + at, shares, wanted)
            votes *= shares
        total += votes
    tl.store(sums + ((part * batch + b) * J + j) * E + e, total, (b < batch) & in_vote)


@triton.jit
def _softmax(logits, SLOT: tl.constexpr):  # type: ignore[no-untyped-def]
    most = tl.max(logits, 1, keep_dims=True)
    if SLOT:
        most = tl.maximum(most, 0)
    powers = tl.exp(logits - most)
    total = tl.sum(powers, 1, keep_dims=True)
    if SLOT:
        total += tl.exp(-most)
    return powers / total


@triton.jit(do_not_specialize=["batch", "inputs"])
def _gather(  # type: ignore[no-untyped-def]
    u,
    weight,
    batch,
    inputs,
    D: tl.constexpr,
    J: tl.constexpr,
    E: tl.constexpr,
    vectors,
    factors,
    grad_u,
    grad_weight,
    TERMS: tl.constexpr,
    PADDED_D: tl.constexpr,
    PADDED_VOTE: tl.constexpr,
    SAMPLES: tl.constexpr,
):
    i = tl.program_id(0).to(tl.int64)
    d, n = tl.arange(0, PADDED_D)[None, :, None], tl.arange(0, PADDED_VOTE)[None, None, :]
    in_weights, weights_at = (d < D) & (n < J * E), (i * D + d) * J * E + n
    matrix = tl.load(weight + weights_at, in_weights, 0)

    total = tl.zeros_like(matrix)
    for first in range(0, batch, SAMPLES):
        b = (first + tl.arange(0, SAMPLES).to(tl.int64))[:, None, None]
        in_vote, vector = (b < batch) & (n < J * E), vectors + b * (1 + TERMS) * J * E + n
        grad = tl.load(vector, in_vote, 0)
        for term in tl.static_range(TERMS):
            at = ((i + term * tl.cast(inputs, tl.int64)) * batch + b) * J + n // E
            factor = tl.load(factors + at, in_vote, 0)
            grad += factor * tl.load(vector + (1 + term) * J * E, in_vote, 0)
        in_input, input_at = (b < batch) & (d < D), (b * inputs + i) * D + d
        tl.store(grad_u + input_at, tl.sum(matrix * grad, 2, keep_dims=True), in_input)
        total += tl.sum(tl.load(u + input_at, in_input, 0) * grad, 0, keep_dims=True)
    tl.store(grad_weight + weights_at, total, in_weights)
