"""Learning-rate schedules: the fraction of `optimizer.lr` to use at `step` of `total`.

They keep no state, so a resumed run that is made longer stretches its schedule.
"""

import math

from capsnet.errors import InputError, require_between, require_counts


def exponential(
    step: int, total: float, rate: float = 0.96, every: int = 2000, warmup_steps: int = 0
) -> float:
    """Decay smoothly by `rate` in each `every` steps, after an optional linear warm-up."""
    require_between(0, 1, rate=rate)
    require_counts(every=every)
    require_counts(0, warmup_steps=warmup_steps)
    return min(1, (step + 1) / (warmup_steps + 1)) * rate ** (step / every)


def one_cycle(step: int, total: float, warmup: float = 0.2) -> float:
    """Rise linearly for the `warmup` fraction of the run, then fall linearly towards zero."""
    require_between(0, 1, warmup=warmup)
    if math.isinf(total):
        raise InputError("schedule=one_cycle needs the run's length. Set trainer.max_epochs.")
    peak = min(warmup * total, total - 1)
    return min((step + 1) / (peak + 1), (total - step) / (total - peak))


def constant(step: int, total: float) -> float:
    return 1.0
