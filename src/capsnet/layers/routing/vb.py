"""De Sousa Ribeiro, Leontidis and Kollias, "Capsule routing via variational Bayes", 2020.

This is the M-step, and `mixture.py` has the loop around it. The priors are those of the authors'
code: Dirichlet count 1, mean 0 with weight 1, identity scale, and E + 1 degrees of freedom.

Departures from that code:
- There is no β_a or β_u. The batch norm cancels them, so they never learn there.
- The softmax is exact, where theirs lets a distant input's couplings sum to less than 1.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn

from capsnet.errors import InputError, require_flags
from capsnet.layers.capsules import Capsules
from capsnet.layers.layout import contiguous_on_mps, guard_norms
from capsnet.layers.routing.mixture import Gaussians, MixtureRouting, Moments


class VBRouting(MixtureRouting):
    """EM's mixture with priors, which take the place of its variance floor and its λ.

    Both options depart from the authors' code, and are off by default.

    Args:
        affine: Give the logits' batch norm a scale and a shift to learn, in the place of the two β.
        input_std: Batch-normalise the input poses to this. The votes must be small beside the
            prior's scale of 1, or an output grows less active with the votes that it wins.
    """

    def __init__(
        self, iterations: int = 3, *, affine: bool = False, input_std: float | None = None
    ) -> None:
        super().__init__(iterations)
        require_flags(affine=affine)
        self.affine, self.input_std = affine, input_std

    def build(self, in_capsules: int, out_capsules: int, out_dim: int) -> None:
        self.pose_norm = guard_norms(nn.BatchNorm1d(out_capsules, affine=False))
        self.logit_norm = guard_norms(nn.BatchNorm1d(out_capsules, affine=self.affine))

    def initial_std(self, in_capsules: int, out_capsules: int, fan_in: int) -> float:
        return 0.1 / math.sqrt(fan_in)

    def m_step(self, moments: Moments, iteration: int) -> tuple[Gaussians, Tensor]:
        mass, dim = moments.mass, moments.mean.shape[2]
        kappa, nu = 1 + mass, dim + 1 + mass
        mean = moments.mean * (mass / kappa)  # drawn towards the prior's 0
        # This equals 1 + μ² + Σ r (û − μ)².
        scale = 1 + moments.scatter + moments.mean * mean
        log_mixing = kappa.digamma() - kappa.sum(dim=1, keepdim=True).digamma()
        entries = torch.arange(dim, dtype=mass.dtype, device=mass.device)
        log_determinant = (
            ((nu - entries) / 2).digamma().sum(dim=2, keepdim=True)
            + dim * math.log(2)
            - scale.log().sum(dim=2, keepdim=True)
        )
        entropy = (dim * math.log(2 * math.pi) + dim - log_determinant) / 2
        # The term −E ln(2π) / 2 is the same for every output, so the softmax drops it.
        log_weight = log_mixing + (log_determinant - dim / kappa) / 2
        return Gaussians(log_weight, mean, nu / scale), (-log_mixing.exp() * entropy)[..., 0]

    def output(self, poses: Tensor, logits: Tensor, iteration: int) -> Capsules:
        if self.training and len(logits) == 1:
            raise InputError(
                "VB routing normalises over the batch, so it needs at least 2 images on each "
                "device. Raise data.batch_size."
            )
        last = iteration == self.iterations
        poses = _normalise(self.pose_norm, poses, last)
        return Capsules(poses, _normalise(self.logit_norm, logits, last).sigmoid())


def _normalise(norm: Any, x: Tensor, last: bool) -> Tensor:
    """The earlier iterations' outputs are only looked at, so they leave the statistics alone."""
    x = contiguous_on_mps(x.to(norm.running_mean.dtype))
    if last:
        return norm(x)
    statistics = norm.running_mean, norm.running_var
    return nn.functional.batch_norm(x, *statistics, norm.weight, norm.bias, eps=norm.eps)
