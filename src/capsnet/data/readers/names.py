"""What the names of files, folders and arrays say: whether they are clutter, or a split."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from capsnet.errors import InputError

SPLIT_WORDS = {
    word + ending: split
    for split, spellings in [
        ("train", ["train", "training"]),
        ("val", ["val", "valid", "validation"]),
        ("test", ["test", "testing"]),
    ]
    for word in spellings
    for ending in ("", "set", "data", "images", "imgs")
}

SPLIT_COLUMNS = ["split", "set", "subset", "dataset", "partition", "usage"]
# What network drives, systems, archivers and notebooks leave among a user's folders.
CLUTTER = re.compile(
    r"@eaDir|@tmp|@Recycle|@Recently-Snapshot|@Transcode|\.?@__thumb|#recycle|[#~.]snapshots?"
    r"|\$RECYCLE\.BIN|System Volume Information|lost\+found|Network Trash Folder|Temporary Items"
    r"|\.Trash.*|\.AppleDouble|\.thumbnails|\.cache|__MACOSX.*|PaxHeaders?(\.\w+)?"
    r"|[._]?ipynb_checkpoints|__pycache__|\.git|\.svn|\.venv",
    re.IGNORECASE,
)


def is_clutter(path: Path) -> bool:
    return bool(CLUTTER.fullmatch(path.name))


def visible_in(folder: Path) -> list[Path]:
    """What a folder holds, sorted by name, less what a file manager would hide."""
    paths = (path for path in folder.iterdir() if not (path.name[0] == "." or is_clutter(path)))
    return sorted(paths, key=lambda path: path.name)


def words(name: str) -> list[str]:
    """The words of `x_train`, `TRAIN` or `trainingSet`, in lower case."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def split_named(name: str) -> str | None:
    """The split that a name such as `Training`, `x_val` or `mnist_test` stands for, if any."""
    return next((SPLIT_WORDS[word] for word in reversed(words(name)) if word in SPLIT_WORDS), None)


def is_split(name: str) -> bool:
    """Whether a name says no more than that: `test_set` does, and `test_12` may be a patient."""
    return re.sub(r"[ _-]", "", name.lower()) in SPLIT_WORDS


def split_column(names: Sequence[str], rows: Iterable[Sequence[str]]) -> int | None:
    named = [column for column, name in enumerate(names) if "".join(words(name)) in SPLIT_COLUMNS]
    return next((c for row in (rows if named else ()) for c in named if split_named(row[c])), None)


def split_in(cell: str, line: int, path: Path) -> str:
    if (split := split_named(cell)) is None:
        raise InputError(f"Line {line} of {path} has the split {cell!r}. Use train, val or test.")
    return split


def by_split(paths: Iterable[Path]) -> dict[str, Path]:
    """Those of some files or folders whose names stand for a split."""
    found: dict[str, Path] = {}
    for path in paths:
        if (split := split_named(path.name)) and found.setdefault(split, path) != path:
            raise InputError(
                f"Both {found[split]} and {path} could be the {split} split. Move one."
            )
    return found
