"""How long the runs that a leaderboard lacks will take, from a few steps on this machine."""

import math
import time

from capsnet.tools.studies.record import Record
from capsnet.tools.studies.results import Result
from capsnet.tools.studies.step_times import config_of, step_seconds
from capsnet.tools.studies.study import Study

REPEATS = 7


def steps_to_do(study: Study, record: Record) -> dict[str, list[int]]:
    """The `trainer.max_steps` of each missing run, by setting. A search may yet grow."""
    found = {}
    for setting in study.settings:
        result = Result(study, setting, record)
        searches = sum(not record.find(run) for run in result.search)
        seeds = len(study.seeds) - len(result.rows)
        kinds = [study.tuning.overrides if study.tuning else ""] * searches + [""] * seeds
        if kinds:
            configs = {each: config_of(study.overrides_of(setting, each)) for each in set(kinds)}
            found[setting] = [configs[each].trainer.max_steps for each in kinds]
    return found


def estimate(study: Study, record: Record) -> str | None:
    """None if there is nothing to train, or the runs' length is not given in steps."""
    to_do = steps_to_do(study, record)
    runs = [steps for each in to_do.values() for steps in each]
    if not runs or min(runs) < 0:
        return None
    began = time.perf_counter()
    import torch

    from capsnet.core.devices import choose_device

    trainer = config_of(study.overrides_of(next(iter(to_do)))).trainer
    device = choose_device(trainer.accelerator).type
    seconds = step_seconds(study, to_do, device, torch.get_num_threads(), REPEATS)
    # Each run loads the libraries and the data too, as this has just done.
    start = time.perf_counter() - began - REPEATS * sum(seconds.values())
    total = len(runs) * start + sum(seconds[name] * sum(to_do[name]) for name in to_do)
    minutes = math.ceil(total / 60)
    return (
        f"This will take about {minutes} minute{'s' * (minutes > 1)}, for {len(runs)} runs of "
        f"{sum(runs):,} steps in all. It takes longer if the best learning rate lies further out."
    )
