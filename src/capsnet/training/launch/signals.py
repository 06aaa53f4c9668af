"""Turning Ctrl-C and SIGTERM into a request that training honours between batches."""

import signal
import threading
from collections.abc import Callable
from types import FrameType

received = 0  # the number of the signal that asked this process to stop


class StoppedError(Exception):
    """Raised on all ranks at once, after the run has been saved."""

    def __init__(self, number: int) -> None:
        super().__init__(f"Stopped by {signal.Signals(number).name}")
        self.exit_code = 128 + number


def listen(forward: Callable[[int], None] | None = None) -> None:
    """From now on, only note these signals in `received`, and pass them to `forward`."""

    def note(number: int, frame: FrameType | None) -> None:
        global received
        received = number
        if forward:
            forward(number)

    _handle(note)


def end_at_once() -> None:
    """Let these signals end the process, even while it waits in code that Python cannot break."""
    _handle(signal.SIG_DFL)


def _handle(handler: Callable[[int, FrameType | None], None] | signal.Handlers) -> None:
    if threading.current_thread() is threading.main_thread():  # no other may set a handler
        signal.signal(signal.SIGINT, handler)
        signal.signal(signal.SIGTERM, handler)
