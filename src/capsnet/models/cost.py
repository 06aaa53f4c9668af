"""What a model costs, in figures that no machine changes."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode


@dataclass(frozen=True)
class Cost:
    parameters: int  # with the decoder's
    flops: int | None  # to classify one image. None if torch cannot count this model

    @classmethod
    def of(cls, model: nn.Module, image_shape: Sequence[int]) -> "Cost":
        """A multiplication and an addition are two, in convolutions and matrix products only.

        The counter hooks every module, so the layers run their plain form, which it can see into.
        """
        parameters = sum(each.numel() for each in model.parameters())
        try:
            # On a copy, and with the random state put back, so that training goes as without it.
            copy = deepcopy(model).cpu().float().eval().requires_grad_(False)
            with torch.random.fork_rng(devices=[]), FlopCounterMode(display=False) as counter:
                copy(torch.full([2, *image_shape], 0.5))
        except Exception:  # a user's model may run only on its GPU, which should not end the run
            return cls(parameters, None)
        return cls(parameters, counter.get_total_flops() // 2)

    def __str__(self) -> str:
        if self.flops is None:
            return f"{self.parameters:,} parameters"
        return f"{self.parameters:,} parameters and {self.flops / 1e6:,.1f} MFLOPs an example"
