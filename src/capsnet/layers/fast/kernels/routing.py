"""The passes of dynamic routing, fused in routing.c."""

from torch import Tensor, nn

from capsnet.layers.fast.kernels.library import Library, ceil, find, need

SUMMED, GATHERED = 48, 12  # inputs in a task, whose weights stay in the cache


def library(weight: Tensor) -> Library | None:
    return find("routing", weight.dtype, D=weight.shape[1], E=weight.shape[3])


class Votes:
    """A `rounds.Votes` for the CPU."""

    def __init__(self, u: Tensor, weight: Tensor) -> None:
        self.code, self.u, self.weight = need(library(weight)), u.contiguous(), weight.contiguous()

    def new_couplings(self, rounds: int) -> Tensor:
        (inputs, _, outputs, _), lanes = self.weight.shape, self.code.lanes
        return self.u.new_empty(rounds, ceil(len(self.u), lanes), inputs, outputs, lanes)

    def add_up(self) -> Tensor:
        return self._sum("add_up")

    def weigh(
        self, probe: Tensor, couplings: Tensor | None, kept: Tensor | None, slot: bool
    ) -> Tensor:
        return self._sum("weigh", probe.contiguous(), couplings, kept, slot)

    def gather(
        self, vectors: Tensor, couplings: Tensor, grad_logits: Tensor
    ) -> tuple[Tensor, Tensor]:
        (inputs, in_dim, outputs, dim), lanes = self.weight.shape, self.code.lanes
        if more := -len(self.u) % lanes:
            vectors = nn.functional.pad(vectors, [0, 0, 0, 0, 0, more])
        vectors = vectors.flatten(2).unflatten(1, (-1, lanes)).mT.contiguous()
        grads = self.u.new_empty(self.u.shape), self.u.new_empty(self.weight.shape)
        factors = vectors, couplings, grad_logits, len(couplings), len(vectors) - 1
        scratch = GATHERED * in_dim * (2 + outputs * ceil(dim, lanes)) * lanes
        arguments = *self._layer(GATHERED), *factors, *grads
        self.code.run("gather", ceil(inputs, GATHERED), *arguments, scratch=scratch)
        return grads

    def _sum(self, task: str, *arguments: Tensor | int | None) -> Tensor:
        (inputs, in_dim, outputs, dim), lanes = self.weight.shape, self.code.lanes
        sums = self.u.new_empty(ceil(inputs, SUMMED), len(self.u), outputs, dim)
        scratch = (SUMMED * in_dim + outputs * (3 * dim + 1)) * lanes
        tasks = len(sums) * ceil(len(self.u), lanes)
        self.code.run(task, tasks, *self._layer(SUMMED), sums, *arguments, scratch=scratch)
        return sums.sum(0)

    def _layer(self, part: int) -> tuple[Tensor | int, ...]:
        return self.u, self.weight, *self.u.shape[:2], self.weight.shape[2], part
