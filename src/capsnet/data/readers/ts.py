"""The `.ts` files of the UCR and UEA archives."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from capsnet.data.readers.record import Record
from capsnet.errors import InputError


def read_ts(path: Path, split: str) -> Iterator[Record]:
    """A line for each case: its channels between colons, and then its label."""
    lines = [line.strip() for line in path.read_text("utf-8-sig", "replace").splitlines()]
    said = " ".join(" ".join(line.lower().split()) for line in lines if line.startswith("@"))
    if "@timestamps true" in said or "@targetlabel true" in said or "@data" not in said:
        raise InputError(f"{path} must be a .ts file of classes, with @data and no time stamps.")
    for row, line in enumerate(line for line in lines if line and line[0] not in "#%@"):
        channels = line.replace("?", "nan").split(":")
        label = channels.pop() if "@classlabel true" in said else ""
        values = [np.array(each.split(","), np.float32) for each in channels]
        if len({len(each) for each in values}) != 1:
            raise InputError(f"The channels of {path.name}[{row}] differ in length. Resample them.")
        yield Record(f"{path.name}[{row}]", np.stack(values), label, split=split)
