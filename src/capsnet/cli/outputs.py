"""Where a command writes: never over a file that is not capsnet's, or that another is writing.

No format that we write has room for a signature, and an edited output is the user's too. So the
cache folder keeps a hash of every output.
"""

import hashlib
import logging
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from omegaconf import ListConfig

from capsnet.core.files import cache_folder, write_atomically
from capsnet.errors import InputError

FORMATS = "png", "pdf", "svg"


def output_path(key: str, value: object, suffixes: Sequence[str]) -> Path:
    path = Path(str(value)).expanduser()
    if path.suffix.lower() not in suffixes or path.is_dir():
        raise InputError(f"{key} must name a {' or '.join(suffixes)} file, and {path} is not one.")
    return path


def figure_formats(value: object) -> list[str]:
    """What `format=` names: one format, or a list."""
    named = list(value) if isinstance(value, ListConfig) else [value]
    formats = list(dict.fromkeys(str(each).lower() for each in named))
    if not formats or not set(formats) <= set(FORMATS):
        raise InputError(f"format must be png, pdf, svg or a list like [png,pdf], not {value!r}.")
    return formats


def write_figure(picture: Any, folder: Path, name: str, formats: Sequence[str]) -> list[str]:
    """Write a file in each format, and return their names."""
    logging.getLogger("fontTools").setLevel(logging.WARNING)  # it narrates a PDF's fonts
    for each in formats:
        write_atomically(folder / f"{name}.{each}", picture.encode(each))
    return [f"{name}.{each}" for each in formats]


def output_folder(value: object) -> Path:
    folder = Path(str(value)).expanduser()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(
            f"Cannot write into the folder {folder}: {error.strerror}. Choose another output=."
        ) from error
    return folder


@contextmanager
def writing(paths: Iterable[Path], key: str = "output", inputs: Sequence = ()) -> Iterator[None]:
    """Reserve `paths` for the block, or refuse. `key` is how a user chooses others."""
    paths = list(dict.fromkeys(path.resolve() for path in paths))
    with ExitStack() as locks:
        for path in paths:
            try:
                locks.enter_context(FileLock(_note(os.fsencode(path), ".lock"), timeout=0))
            except Timeout as error:
                raise InputError(
                    f"Another command is writing {path}. Wait for it, or choose another {key}=."
                ) from error
            except (OSError, NotImplementedError):  # each file is still replaced in one piece
                pass
        for path in filter(Path.is_file, paths):
            if any(Path(each).exists() and path.samefile(each) for each in inputs):
                raise InputError(f"{path} is an input, and would be overwritten. Rename one.")
            if path.stat().st_size and not _receipt(path).exists():
                raise InputError(
                    f"{path} would be overwritten, and is not known to be an unedited output of "
                    f"capsnet. Choose another {key}=, or delete it."
                )
        try:
            yield
        finally:
            for path in filter(Path.is_file, paths):
                with suppress(OSError):  # the next command will then ask for it to be deleted
                    _receipt(path).touch()


def _receipt(path: Path) -> Path:
    with path.open("rb") as file:
        return _note(hashlib.file_digest(file, "sha256").digest())


def _note(key: bytes, suffix: str = "") -> Path:
    return cache_folder() / "outputs" / f"{hashlib.sha256(key).hexdigest()[:32]}{suffix}"
