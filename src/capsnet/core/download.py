"""Fetching a data set's files."""

import logging
import socket
import time
from collections.abc import Sequence
from http.client import HTTPException
from pathlib import Path
from ssl import SSLError
from urllib.error import HTTPError, URLError

from filelock import FileLock
from torch.hub import download_url_to_file
from torchvision.datasets.utils import check_integrity

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 30
FIRST_TIMEOUT_SECONDS = 5  # until a mirror is known to be there: a firewall may never answer
PAUSES_SECONDS = (1, 2, 4)  # between tries
OFFLINE_SECONDS = 1  # no new try starts after this long with no sign of a network


def download(mirrors: Sequence[str], path: Path, md5: str) -> None:
    """Fetch `path` from the first mirror that has it whole, or raise OSError with the reasons."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # Ranks and parallel jobs start together: one of them downloads while the others wait.
    with FileLock(path.parent / ".download.lock"):
        if not path.exists():
            _keep_trying(mirrors, path, md5)


def _keep_trying(mirrors: Sequence[str], path: Path, md5: str) -> None:
    failures: dict[str, Exception] = {}
    online, start = False, time.monotonic()
    for pause in *PAUSES_SECONDS, None:
        timeout = TIMEOUT_SECONDS if online else FIRST_TIMEOUT_SECONDS
        for mirror in mirrors:
            try:
                return _fetch(mirror, path, md5, timeout)
            except (OSError, HTTPException, ValueError) as error:
                failures[mirror] = error
        reasons = "; ".join(f"{mirror}: {error}" for mirror, error in failures.items())
        mirrors = [mirror for mirror in mirrors if _may_pass(failures[mirror])]
        online = online or any(_was_reached(failures[mirror]) for mirror in mirrors)
        offline = not online and time.monotonic() - start >= OFFLINE_SECONDS
        if pause is None or offline or not mirrors:
            break
        if online:
            log.warning(f"Downloading {path.name} failed ({reasons}). Trying again in {pause} s.")
        time.sleep(pause)
    raise OSError(reasons or "no mirror is set")


def _fetch(mirror: str, path: Path, md5: str, timeout: float) -> None:
    partial = path.with_name(f"{path.name}.part")
    before = socket.getdefaulttimeout()
    socket.setdefaulttimeout(timeout)  # torch's downloader takes no timeout
    try:
        download_url_to_file(f"{mirror.rstrip('/')}/{path.name}", str(partial))
        if not check_integrity(partial, md5):
            raise HTTPException("wrong checksum")  # which is how a transfer that was cut off shows
        partial.replace(path)
    except HTTPError as error:
        error.close()  # it holds the connection
        raise
    finally:
        socket.setdefaulttimeout(before)
        partial.unlink(missing_ok=True)


def _may_pass(error: Exception) -> bool:
    """Whether waiting could help, as it cannot with a wrong address or a full disk."""
    if isinstance(error, HTTPError):
        return error.code in (408, 429) or error.code >= 500
    if isinstance(error, URLError):
        return not isinstance(error.reason, FileNotFoundError | str)
    return isinstance(error, TimeoutError | ConnectionError | SSLError | HTTPException)


def _was_reached(error: Exception) -> bool:
    """urllib wraps what goes wrong while connecting in a plain URLError."""
    return type(error) is not URLError or isinstance(error.reason, ConnectionResetError)
