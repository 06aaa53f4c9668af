"""Reading files in worker processes, with the results in order."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import torch
from torch.utils.data import DataLoader

from capsnet.errors import InputError

Task = TypeVar("Task")
Result = TypeVar("Result")

# Terminals and schedulers signal every process of a job, and it needs its workers until it saves.
NAMES = ["SIGINT", "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGBREAK"]
IGNORED = [getattr(signal, name) for name in NAMES if hasattr(signal, name)]


def in_workers(
    work: Callable[[Task], Result], tasks: Sequence[Task], workers: int
) -> Iterator[Result]:
    """`map(work, tasks)`, with each of `workers` processes two tasks ahead."""
    if not workers or len(tasks) < 2:
        yield from map(work, tasks)
        return
    loader: Any = DataLoader(
        tasks,  # type: ignore[arg-type]
        batch_size=None,
        num_workers=min(workers, len(tasks)),
        collate_fn=partial(_attempt, work),
        worker_init_fn=partial(_obey_only, os.getpid()),
        generator=torch.Generator(),  # or it would draw from the run's random numbers
    )
    with _sigterm_blocked():  # which a new worker inherits, until it is ready for the signal
        results = iter(loader)
    try:
        for result in results:
            if isinstance(result, InputError):
                raise result
            yield result
    finally:
        del results  # this ends the workers, which a traceback would keep


def _attempt(work: Callable[[Task], Result], task: Task) -> Result | InputError:
    try:
        return work(task)
    except InputError as error:  # torch would put a traceback into its message
        return error


@contextmanager
def _sigterm_blocked() -> Iterator[None]:
    if sys.platform != "linux":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _obey_only(parent: int, worker: int) -> None:
    """SIGTERM cannot simply be ignored too: a parent that exits sends it, and then waits."""
    for number in IGNORED:
        signal.signal(number, signal.SIG_IGN)
    if sys.platform == "linux":  # elsewhere a signal's sender is not known
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])

        def end_when_told() -> None:
            while signal.sigwaitinfo([signal.SIGTERM]).si_pid != parent:
                pass
            os._exit(0)

        threading.Thread(target=end_when_told, daemon=True).start()
