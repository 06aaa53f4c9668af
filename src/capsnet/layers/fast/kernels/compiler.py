"""Compiling a C file at its first use, for this processor, and keeping the result for the user."""

import ctypes
import hashlib
import os
import platform
import re
import shlex
import stat
import subprocess
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

FLAGS = ["-O2", "-std=gnu11", "-shared", "-fPIC", "-ffp-contract=fast", "-fno-math-errno"]
NATIVE = "-march=native" if platform.machine() == "x86_64" else "-mcpu=native"
PATIENCE = 120  # seconds; a kernel takes about one


class BuildError(Exception):
    """A kernel cannot be had. The message is one line."""


def cache_folder() -> Path:
    if chosen := os.environ.get("CAPSNET_CACHE_DIR"):
        return Path(chosen).expanduser().absolute() / "kernels"
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "capsnet/kernels"


def load(source: Path, constants: Mapping[str, object]) -> ctypes.CDLL:
    """`source` as a library, with `constants` defined. Its headers lie beside it."""
    if os.name != "posix":
        raise BuildError("they are not built on Windows")
    try:
        compiler = shlex.split(os.environ.get("CC", "")) or ["cc"]
        command = [*compiler, *FLAGS, NATIVE, *(f"-D{k}={v}" for k, v in constants.items())]
        texts = [path.read_bytes() for path in (source, *sorted(source.parent.glob("*.h")))]
        key = hashlib.sha256(repr([texts, command, _machine()]).encode()).hexdigest()[:32]
        library = _private_folder() / f"{source.stem}-{key}.so"
        with suppress(OSError):  # it is missing or damaged
            if _is_private(library):
                return ctypes.CDLL(str(library))
        _compile(command, source, library)
        return ctypes.CDLL(str(library))
    except (OSError, ValueError, RuntimeError, subprocess.TimeoutExpired) as error:
        raise BuildError(str(error)) from error


def _machine() -> list[object]:
    """What decides whether a library runs here. The nodes of a cluster share one home folder."""
    info = Path("/proc/cpuinfo")
    lines = r"^(?:model|cpu family|flags|Features|CPU part|cpu\s*:|isa).*"
    found = re.findall(lines, info.read_text(), re.MULTILINE) if info.exists() else []
    return [platform.machine(), platform.libc_ver(), sorted(set(found)) or platform.node()]


def _private_folder() -> Path:
    folder = cache_folder()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise _unwritable(folder, error) from error
    if not _is_private(folder):  # loading a library runs its code
        raise BuildError(
            f"another user can write to {folder}. Set CAPSNET_CACHE_DIR to a folder of your own"
        )
    return folder


def _is_private(path: Path) -> bool:
    status = path.stat()
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _unwritable(folder: Path, error: OSError) -> BuildError:
    return BuildError(
        f"{folder} cannot be written ({error.strerror}). Set CAPSNET_CACHE_DIR to a folder that can"
    )


def _compile(command: list[str], source: Path, library: Path) -> None:
    # Ranks start together. Each builds its own copy, and a rename puts a whole one in place.
    try:
        workshop = tempfile.TemporaryDirectory(dir=library.parent, prefix=".building-")
    except OSError as error:
        raise _unwritable(library.parent, error) from error
    with workshop as folder:
        built = Path(folder, library.name)
        try:
            done = subprocess.run(
                [*command, source, "-o", built, "-lm"],
                capture_output=True,
                stdin=subprocess.DEVNULL,
                errors="replace",
                timeout=PATIENCE,
            )
        except OSError as error:
            raise BuildError(
                f"the C compiler {command[0]} cannot be run ({error.strerror}). Install gcc or "
                "clang, or name one in CC"
            ) from error
        if done.returncode or not built.exists():
            lines = done.stderr.splitlines() or [f"exit code {done.returncode}"]
            first = next((line for line in lines if "error" in line), lines[0])
            raise BuildError(f"{command[0]} failed on {source.name}: {first}")
        built.chmod(0o700)
        with built.open("rb") as file:
            os.fsync(file.fileno())
        built.replace(library)
