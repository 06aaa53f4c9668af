"""The callbacks that `CapsuleModule` brings to any Trainer."""

from typing import Any

from lightning import Callback

from capsnet.training.callbacks.record import Record
from capsnet.training.callbacks.schedule import LossProgress, Schedule
from capsnet.training.callbacks.seeding import SeedEachStep


def missing_callbacks(module: Any, trainer: Any) -> list[Callback]:
    """Those that the trainer lacks, since Lightning would replace one that it has."""
    wanted: list[Callback] = [Record()]
    if module.schedule is not None:
        wanted.append(Schedule(module.schedule))
    if hasattr(module.loss, "progress"):
        wanted.append(LossProgress())
    if module.seed is not None:
        wanted.append(SeedEachStep(module.seed))
    return [new for new in wanted if not any(isinstance(c, type(new)) for c in trainer.callbacks)]
