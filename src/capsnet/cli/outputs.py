"""Keeping a command from replacing a file that is not capsnet's, or that another is writing.

No format that we write has room for a signature, and an edited output is the user's too. So the
cache folder keeps a hash of every output.
"""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from capsnet.core.files import cache_folder
from capsnet.errors import InputError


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
