"""The switch for the GPU kernels, which are off by default: they save memory, but no time."""

import os
from functools import cache

import torch
from torch import Tensor

from capsnet.errors import InputError
from capsnet.layers.fast.rounds import Kernel

SWITCH = "CAPSNET_GPU_KERNELS"
DEVICE = "cuda"  # Triton's interpreter runs the same kernels on the CPU


def is_on(x: Tensor) -> bool:
    """Whether the kernels are asked for, and `x` is on their device."""
    if x.device.type != DEVICE:
        return False
    if (value := os.environ.get(SWITCH) or "0") not in ("0", "1"):
        raise InputError(f"{SWITCH} must be 0 or 1, not {value!r}.")
    return value == "1"


def obstacle(weight: Tensor) -> str | None:
    """Why routing has no kernel for these weights."""
    if reason := _failure(weight.device):
        return f"Triton cannot run its GPU kernel ({reason}). {SWITCH}=0 stops trying"
    from capsnet.layers.fast.kernels.gpu_routing import fits

    return None if fits(weight) else "it has too many classes or dimensions for its GPU kernel"


def routing() -> Kernel:
    from capsnet.layers.fast.kernels.gpu_routing import TritonVotes

    return TritonVotes


@cache
def _failure(device: torch.device) -> str | None:
    """Triton may be missing, as on Windows, or lack a C compiler, or not know the GPU."""
    try:
        one = torch.ones(1, 1, 1, 1, device=device)
        routing()(one[0], one).add_up()
    except Exception as error:  # of a different class for each reason
        return f"{type(error).__name__}: {str(error).strip()}".splitlines()[0][:200]
    return None
