"""Keeping a run alive when nobody is left to read what it prints."""

import errno
import os
import signal
import sys
from collections.abc import Callable
from typing import Any, TextIO

from capsnet.training.launch import signals

CLOSED_PIPE = (errno.EPIPE, errno.EINVAL)  # the latter on Windows
CLOSED_TERMINAL = errno.EIO


def outlive_readers() -> None:
    """A closed pipe then stops the run as a signal does. A closed terminal sends its own."""
    sys.stdout, sys.stderr = _Outliving(sys.stdout), _Outliving(sys.stderr)


class _Outliving:
    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)

    def write(self, text: str) -> int:
        self._attempt(self.stream.write, text)
        return len(text)

    def flush(self) -> None:
        self._attempt(self.stream.flush)

    def _attempt(self, action: Callable[..., object], *arguments: str) -> None:
        try:
            action(*arguments)
        except OSError as error:
            if error.errno in CLOSED_PIPE:
                signals.received = signals.received or getattr(signal, "SIGPIPE", signal.SIGTERM)
            elif error.errno != CLOSED_TERMINAL:
                raise
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.stream.fileno())
