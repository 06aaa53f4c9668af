"""Listing a folder as its owner sees it."""

import re
from pathlib import Path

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
