"""The callbacks that `CapsuleModule` brings to any Trainer."""

from collections.abc import Sequence
from typing import Any

from lightning import Callback

from capsnet.errors import InputError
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
    return lacking(wanted, trainer.callbacks)


def lacking(wanted: Sequence[Callback], present: Sequence[Callback]) -> list[Callback]:
    """Those of `wanted` that have none of their kind among `present`."""
    return [new for new in wanted if not any(isinstance(each, type(new)) for each in present)]


def require_callbacks(module: Any) -> None:
    """Refuse a subclass that has dropped them, and would train with no metrics or schedule."""
    try:
        trainer = module.trainer
    except RuntimeError:  # a loop written by hand
        return
    # The tuner takes callbacks away for a time, so their absence alone is no fault.
    if missing := missing_callbacks(module, trainer):
        offered = module.configure_callbacks()
        if lacking(missing, offered if isinstance(offered, Sequence) else [offered]):
            raise InputError(
                f"{type(module).__name__}.configure_callbacks leaves out those that log metrics "
                "and follow the schedule. Return [*super().configure_callbacks(), yours]."
            )
