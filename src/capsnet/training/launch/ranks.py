"""Making sure that no rank outlives its run."""

import ctypes
import os
import signal
import sys
from typing import TYPE_CHECKING

import psutil

from capsnet.lightning_internals import launched_ranks

if TYPE_CHECKING:
    from lightning import Trainer

PR_SET_PDEATHSIG = 1  # from Linux's prctl.h
LAUNCHER = "CAPSNET_LAUNCHER_PID"


def become_launcher() -> None:
    """Leave this process's id where the ranks that it starts will find it."""
    os.environ[LAUNCHER] = str(os.getpid())


def end_with_parent() -> None:
    """Without this, a rank whose launcher is killed during start-up waits half an hour for it."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        # No signal comes for a launcher that died before that call.
        if LAUNCHER in os.environ and _has_ended(int(os.environ[LAUNCHER])):
            sys.exit("The process that launched this rank has ended.")


def _has_ended(pid: int) -> bool:
    try:
        return bool(psutil.Process(pid).status() == psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return True


def wait_for_ranks(trainer: "Trainer") -> None:
    """Wait for the processes that Lightning started, once they have nothing left to exchange."""
    for process in launched_ranks(trainer):
        process.wait()
