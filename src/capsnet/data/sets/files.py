"""A public data set's files: finding them, downloading them, and reading their arrays."""

import gzip
import hashlib
import math
import shutil
import struct
import time
import zlib
from collections.abc import Mapping, Sequence
from http.client import HTTPException
from io import BytesIO
from pathlib import Path
from ssl import SSLError
from urllib.error import HTTPError, URLError
from urllib.request import urlopen

import numpy as np
import torch
from filelock import FileLock
from torch import Tensor
from tqdm import tqdm

from capsnet.core.files import write_atomically
from capsnet.core.messages import warn
from capsnet.errors import InputError

REPLACE = "Replace it, or delete it to have it downloaded."
TIMEOUT_SECONDS = 30
FIRST_TIMEOUT_SECONDS = 5  # until a mirror is known to be there: a firewall may never answer
PAUSES_SECONDS = (1, 2, 4)  # between tries


def fetch(
    folder: Path, checksums: Mapping[str, str], mirrors: Sequence[str], hint: str
) -> list[Path]:
    """The files that `checksums` names. Only those that must be downloaded are held to its MD5."""
    present = {_plain(path.name): path for path in sorted(folder.glob("*"))[::-1] if path.is_file()}
    for name in (name for name in checksums if _plain(name) not in present):
        try:
            folder.mkdir(parents=True, exist_ok=True)
            # Ranks and parallel jobs start together: one of them downloads while the others wait.
            with FileLock(folder / ".download.lock"):
                if not (folder / name).exists():
                    download(mirrors, folder / name, checksums[name])
        except OSError as error:
            raise InputError(
                f"{name} is missing and could not be downloaded ({error}).\n"
                f"Put {', '.join(checksums)} in {folder}, or set paths.data_dir.\n{hint}"
            ) from error
    return [present.get(_plain(name), folder / name) for name in checksums]


def download(mirrors: Sequence[str], path: Path, md5: str) -> None:
    """Fetch `path` from the first mirror that has it whole, or raise OSError with the reasons."""
    failures, timeout = dict[str, Exception](), FIRST_TIMEOUT_SECONDS
    for pause in *PAUSES_SECONDS, None:
        for mirror in mirrors:
            try:
                url = f"{mirror.rstrip('/')}/{path.name}"
                return write_atomically(path, _transfer(url, md5, timeout))
            except (OSError, HTTPException, ValueError) as error:
                failures[mirror] = error
                if isinstance(error, HTTPError):
                    error.close()  # it holds the connection
        reasons = "; ".join(f"{mirror}: {error}" for mirror, error in failures.items())
        mirrors, timeout = [each for each in mirrors if _may_pass(failures[each])], TIMEOUT_SECONDS
        if pause is None or not mirrors:
            break
        warn(f"Downloading {path.name} failed ({reasons}). Trying again in {pause} s.")
        time.sleep(pause)
    raise OSError(reasons or "no mirror is set")


def read_array(path: Path, kind: str, magic: bytes, sizes: str, dtype: str = "u1") -> Tensor:
    """An IDX or NORB file: `magic`, the sizes in `struct`'s notation, and the values by rows."""
    with path.open("rb") as file:
        is_zipped = file.peek(2).startswith(b"\x1f\x8b")  # browsers unpack one and keep its name
        try:
            shutil.copyfileobj(gzip.GzipFile(fileobj=file) if is_zipped else file, raw := BytesIO())
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InputError(f"{path} is truncated or damaged ({error}). {REPLACE}") from error
    content, start = raw.getbuffer(), len(magic) + struct.calcsize(sizes)
    if len(content) < start or content[: len(magic)] != magic:
        raise InputError(f"{path} is not {kind}. {REPLACE}")
    shape = struct.unpack_from(sizes, content, len(magic))
    if len(content) - start != (promised := math.prod(shape) * np.dtype(dtype).itemsize):
        raise InputError(
            f"{path} is truncated or damaged: its header promises {promised:,} bytes, and it "
            f"holds {len(content) - start:,}. {REPLACE}"
        )
    return torch.from_numpy(np.frombuffer(content, dtype, offset=start).reshape(shape))


def _plain(name: str) -> str:
    """A file may be gzipped or not, in any letter case, and named with dots or dashes."""
    return name.lower().removesuffix(".gz").replace(".", "-")


def _transfer(url: str, md5: str, timeout: float) -> bytes:
    with urlopen(url, timeout=timeout) as response:
        size = int(response.headers.get("Content-Length", 0))
        with tqdm.wrapattr(content := BytesIO(), "write", size, desc=url, disable=None) as counted:
            shutil.copyfileobj(response, counted)
    if hashlib.md5(content.getbuffer(), usedforsecurity=False).hexdigest() != md5:
        raise HTTPException("wrong checksum")  # which is how a transfer that was cut off shows
    return content.getvalue()


def _may_pass(error: Exception) -> bool:
    """Whether waiting could help, as it cannot offline, with a wrong address or a full disk."""
    if isinstance(error, HTTPError):
        return error.code in (408, 429) or error.code >= 500
    if isinstance(error, URLError):  # how urllib wraps what goes wrong while connecting
        return isinstance(error.reason, ConnectionResetError)
    return isinstance(error, TimeoutError | ConnectionError | SSLError | HTTPException)
