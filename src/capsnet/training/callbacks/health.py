"""Noticing that training has gone wrong."""

import math
from collections.abc import Mapping

from capsnet.errors import InputError

ADVICE = "Lower optimizer.lr, warm it up (schedule=one_cycle), or check the starting weights."


class DivergedError(InputError):
    """Raised on all ranks at once."""


def require_finite(value: float, what: str, step: int) -> None:
    if not math.isfinite(value):
        raise DivergedError(
            f"{what} became NaN or infinite by step {step}. "
            f"The last good checkpoint is kept. {ADVICE}"
        )


def diagnose(results: Mapping[str, float]) -> str | None:
    """Say so if even an image's shortest class capsule is long, or even its longest is short."""
    if (shortest := results["shortest"]) > 0.9:
        return f"All class capsules have saturated: the shortest averages {shortest:.3f}. {ADVICE}"
    if (longest := results["longest"]) < 0.02:
        return f"All class capsules have died: the longest averages {longest:.3f}. {ADVICE}"
    return None
