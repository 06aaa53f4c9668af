"""A data set's official files, which may have been unpacked or renamed on their way here."""

import gzip
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path

from capsnet.core.download import download
from capsnet.errors import InputError

REPLACE = "Replace it, or delete it to have it downloaded."


def find(folder: Path, name: str) -> Path | None:
    """The file `name` in `folder`: gzipped or not, in any letter case, with dots or dashes."""

    def plain(name: str) -> str:
        return name.lower().removesuffix(".gz").replace(".", "-")

    files = (path for path in sorted(folder.glob("*")) if path.is_file())
    return next((path for path in files if plain(path.name) == plain(name)), None)


def fetch(
    folder: Path, checksums: Mapping[str, str], mirrors: Sequence[str], hint: str
) -> list[Path]:
    """The files that `checksums` names. Only those that must be downloaded are held to its MD5."""
    paths = []
    for name, md5 in checksums.items():
        if not (path := find(folder, name)):
            try:
                download(mirrors, path := folder / name, md5)
            except OSError as error:
                raise InputError(
                    f"{name} is missing and could not be downloaded ({error}).\n"
                    f"Put {', '.join(checksums)} in {folder}, or set "
                    f"paths.data_dir.\n{hint}"
                ) from error
        paths.append(path)
    return paths


@contextmanager
def unzipped(path: Path) -> Iterator[BufferedIOBase]:
    """Open a file, through gzip if its content says so: browsers unpack one and keep its name."""
    with path.open("rb") as file:
        try:
            yield gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InputError(f"{path} is truncated or damaged ({error}). {REPLACE}") from error
