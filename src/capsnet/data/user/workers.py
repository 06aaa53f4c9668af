"""Reading files in worker processes, with the results in order."""

import atexit
import signal
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar
from weakref import WeakSet

import torch
from torch.utils.data import DataLoader, Dataset

from capsnet.errors import InputError

Task = TypeVar("Task")
Result = TypeVar("Result")

# Schedulers send these to every process of a job, and the run needs its workers until it has saved.
IGNORED = ["SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGBREAK"]
_running: WeakSet[Generator[Any]] = WeakSet()


def in_workers(
    work: Callable[[Task], Result], tasks: Sequence[Task], workers: int
) -> Iterator[Result]:
    """`map(work, tasks)`, with each of `workers` processes two tasks ahead."""
    if not workers or len(tasks) < 2:
        return map(work, tasks)
    _running.add(results := _results(work, tasks, min(workers, len(tasks))))
    return results


def _results(
    work: Callable[[Task], Result], tasks: Sequence[Task], workers: int
) -> Generator[Result]:
    for result in DataLoader(
        _Work(work),
        batch_size=None,
        sampler=tasks,
        num_workers=workers,
        collate_fn=_as_it_is,
        worker_init_fn=_ignore_signals,
        generator=torch.Generator(),  # or it would draw from the run's random numbers
    ):
        if isinstance(result, InputError):
            raise result
        yield result


@dataclass
class _Work(Dataset):
    work: Callable[[Any], Any]

    def __getitem__(self, task: Any) -> Any:
        try:
            return self.work(task)
        except InputError as error:  # torch would put a traceback into its message
            return error


def _as_it_is(result: Any) -> Any:
    return result


def _ignore_signals(worker: int) -> None:
    for name in IGNORED:
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.SIG_IGN)


@atexit.register
def _end_workers() -> None:
    """Before multiprocessing does, which would send them SIGTERM and wait for ever."""
    for results in list(_running):
        results.close()
