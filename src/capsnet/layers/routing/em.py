"""Hinton, Sabour and Frosst, "Matrix capsules with EM routing", 2018 (Procedure 1).

This is the M-step, and `mixture.py` has the loop around it. The paper gives no variance floor and
no values of λ, so those are from its authors' code.
"""

import math

import torch
from torch import Tensor, nn

from capsnet.errors import require_between, require_positive
from capsnet.layers.routing.contract import GUARD
from capsnet.layers.routing.mixture import Gaussians, MixtureRouting, Moments


class EMRouting(MixtureRouting):
    """The paper's algorithm. Options from `mean_mass` on depart from it, and are off by default.

    Args:
        variance_floor: Added to each variance, which is 0 for an output with a single input.
        inverse_temperature: λ, the factor on the logits, is this times 1 − 0.95^iteration.
        mean_mass: Scale the mass in the cost by this times J / I, so that one λ suits layers of
            any size. From Gritzman, 2019 (arXiv 1907.00652), who takes 100.
        beta_a_scale: A factor on β_a, or an optimiser's step would barely move it against λ. From
            the authors' code, which takes 5000.
        initial_beta_u, initial_beta_a: Where the two start. Only while β_u + ln σ is below 0, as in
            the authors' code, does an output grow more active with the votes that it wins.
        input_std: Batch-normalise the input poses to this, so that one floor suits every layer.
    """

    # Random matrices would cancel each other in the mean, and the poses fade from layer to layer.
    identity_noise = 0.1

    def __init__(
        self,
        iterations: int = 3,
        *,
        variance_floor: float = 0.0005,
        inverse_temperature: float = 0.01,
        mean_mass: float | None = None,
        beta_a_scale: float = 1.0,
        initial_beta_u: float = 0.0,
        initial_beta_a: float = 0.0,
        input_std: float | None = None,
    ) -> None:
        super().__init__(iterations)
        require_positive(variance_floor=variance_floor, inverse_temperature=inverse_temperature)
        require_between(0, beta_a_scale=beta_a_scale)
        if mean_mass is not None:
            require_positive(mean_mass=mean_mass)
        self.variance_floor, self.inverse_temperature = variance_floor, inverse_temperature
        self.mean_mass, self.beta_a_scale = mean_mass, beta_a_scale
        self.initial_betas = float(initial_beta_u), float(initial_beta_a)
        self.input_std = input_std

    def build(self, in_capsules: int, out_capsules: int, out_dim: int) -> None:
        self.inputs_per_output = in_capsules / out_capsules
        self.beta_u, self.beta_a = (
            nn.Parameter(torch.full((out_capsules, 1), each)) for each in self.initial_betas
        )

    def initial_std(self, in_capsules: int, out_capsules: int, fan_in: int) -> float:
        # The votes of squashed inputs would otherwise vary less than the floor.
        return 0.3 / math.sqrt(fan_in) if self.input_std else 1.0

    def m_step(self, moments: Moments, iteration: int) -> tuple[Gaussians, Tensor]:
        mass, mean, scatter = moments
        variance = scatter / (mass + GUARD) + self.variance_floor
        log_std = variance.log().sum(dim=2, keepdim=True) / 2  # summed over the E entries
        if self.mean_mass is not None:
            mass = mass * (self.mean_mass / self.inputs_per_output)
        cost = mass * (mean.shape[2] * self.beta_u + log_std)
        sharpness = self.inverse_temperature * (1 - 0.95**iteration)
        logits = sharpness * (self.beta_a_scale * self.beta_a - cost)
        # The density's factor (2π)^(-E/2) is the same for every output, so the softmax drops it.
        log_weight = nn.functional.logsigmoid(logits) - log_std
        return Gaussians(log_weight, mean, variance.reciprocal()), logits[..., 0]
