"""Capsule networks with dynamic routing (Sabour, Frosst and Hinton, 2017).

Axis letters, everywhere: B batch, I input capsules, J output capsules, D input capsule size,
E output capsule size, K objects in an image, C H W image.
"""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import nn

__all__ = ["load"]


def load(path: str | Path | None = None, *, trust_code: bool = False) -> "nn.Module":
    """Return the model of a checkpoint or a run folder, on the CPU and in eval mode.

    Without a path, return the shipped MNIST model. A checkpoint whose model names code from
    outside this package is refused unless `trust_code` is set.
    """
    from capsnet.runs.checkpoint import Checkpoint  # here, so that the layers load without Hydra

    return Checkpoint.read(path).model(trust_code=trust_code)
