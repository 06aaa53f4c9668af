"""The switch for the GPU kernels, which are off until a GPU has shown them to be faster."""

import os
from functools import cache
from importlib.util import find_spec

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
    if not _has_triton():
        return "its GPU kernel needs Triton, which is not installed"
    from capsnet.layers.fast.kernels.gpu_routing import fits

    return None if fits(weight) else "it has too many classes or dimensions for its GPU kernel"


def routing() -> Kernel:
    from capsnet.layers.fast.kernels.gpu_routing import TritonVotes

    return TritonVotes


@cache
def _has_triton() -> bool:
    return find_spec("triton") is not None
