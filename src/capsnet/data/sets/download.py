"""Fetching a data set's files."""

import socket
from collections.abc import Sequence
from http.client import HTTPException
from pathlib import Path

from filelock import FileLock
from torch.hub import download_url_to_file
from torchvision.datasets.utils import check_integrity

TIMEOUT_SECONDS = 5


def download(mirrors: Sequence[str], path: Path, md5: str) -> None:
    """Fetch `path` from the first mirror that has it whole, or raise OSError with the reasons."""
    path.parent.mkdir(parents=True, exist_ok=True)
    # Ranks and parallel jobs start together: one of them downloads while the others wait.
    with FileLock(path.parent / ".download.lock"):
        if path.exists():
            return
        partial = path.with_name(f"{path.name}.part")
        failures = []
        timeout = socket.getdefaulttimeout()
        socket.setdefaulttimeout(TIMEOUT_SECONDS)  # torch's downloader takes no timeout
        try:
            for mirror in mirrors:
                try:
                    download_url_to_file(f"{mirror.rstrip('/')}/{path.name}", str(partial))
                except (OSError, HTTPException) as error:
                    failures.append(f"{mirror}: {error}")
                    continue
                if check_integrity(partial, md5):
                    partial.replace(path)
                    return
                failures.append(f"{mirror}: wrong checksum")
        finally:
            socket.setdefaulttimeout(timeout)
            partial.unlink(missing_ok=True)
    raise OSError("; ".join(failures) or "no mirror is set")
