"""What EM and variational Bayes routing share: each output is a Gaussian, fitted to the votes.

They differ in the M-step alone. It sees only sums over the votes, so the fast form calls it too,
and an edit to it costs no speed.
"""

from collections.abc import Iterator
from typing import NamedTuple

from torch import Tensor, nn

from capsnet.errors import require_counts
from capsnet.layers.capsules import Capsules
from capsnet.layers.precision import full_precision
from capsnet.layers.routing.contract import GUARD, Softmax, over_outputs


class Moments(NamedTuple):
    """Of the votes, each weighted by r = its coupling times its input's activation."""

    mass: Tensor  # [B,J,1]: Σ r
    mean: Tensor  # [B,J,E]: Σ r û / Σ r
    scatter: Tensor  # [B,J,E]: Σ r (û − mean)²


class Gaussians(NamedTuple):
    """A vote's agreement is `log_weight` − ½ Σ_e `precision` (û − `mean`)²."""

    log_weight: Tensor  # [B,J,1]
    mean: Tensor  # [B,J,E]
    precision: Tensor  # [B,J,E]


def weigh(votes: Tensor, weights: Tensor) -> tuple[Moments, Tensor]:
    """The moments of votes [B,J,I,E] by weights [B,I,J], and each (û − mean)²."""
    weights = weights.mT[:, :, None]  # [B,J,1,I]
    mass = weights.sum(dim=3)
    mean = (weights @ votes)[:, :, 0] / (mass + GUARD)
    squares = squares_about(votes, mean)
    return Moments(mass, mean, (weights @ squares)[:, :, 0]), squares


def squares_about(votes: Tensor, mean: Tensor) -> Tensor:
    return (votes - mean[:, :, None]).square()


def agreement(squares: Tensor, gaussians: Gaussians) -> Tensor:
    """[B,I,J], from each (û − the Gaussian's mean)², [B,J,I,E]."""
    precision = gaussians.precision.expand_as(gaussians.mean)  # one may serve all the entries
    return (gaussians.log_weight - (squares @ precision[..., None])[..., 0] / 2).mT


class MixtureRouting(nn.Module):
    def __init__(self, iterations: int = 3) -> None:
        super().__init__()
        require_counts(iterations=iterations)
        self.iterations = iterations

    def m_step(self, moments: Moments, iteration: int) -> tuple[Gaussians, Tensor]:
        """The outputs' Gaussians, and the logits [B,J] of their activations. Count from 1."""
        raise NotImplementedError

    def output(self, poses: Tensor, logits: Tensor, iteration: int) -> Capsules:
        return Capsules(poses, logits.sigmoid())

    def forward(self, votes: Tensor, inputs: Capsules, softmax: Softmax = over_outputs) -> Capsules:
        *_, (_, output) = self.steps(votes, inputs, softmax)
        return output

    def steps(
        self, votes: Tensor, inputs: Capsules, softmax: Softmax = over_outputs
    ) -> Iterator[tuple[Tensor, Capsules]]:
        """Yield each iteration's coupling [B,I,J] and output."""
        votes = full_precision(votes)
        coupling = softmax(votes.new_zeros(votes.shape[:3]))
        votes = votes.transpose(1, 2).contiguous()  # [B,J,I,E]: or each product would copy them
        for iteration in range(1, self.iterations + 1):
            moments, squares = weigh(votes, coupling * inputs.activations[..., None])
            gaussians, logits = self.m_step(moments, iteration)
            yield coupling, self.output(gaussians.mean, logits, iteration)
            if iteration < self.iterations:  # the E-step
                if gaussians.mean is not moments.mean:
                    squares = squares_about(votes, gaussians.mean)
                coupling = softmax(agreement(squares, gaussians))

    def extra_repr(self) -> str:
        return f"iterations={self.iterations}"
