"""One series, recording or array, as a reader found it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from capsnet.errors import InputError, listed


@dataclass
class Record:
    source: str
    values: np.ndarray  # [C,*axes]
    label: str = ""
    group: str | None = None  # its subject or its recording. By default it stands alone
    split: str = "train"
    is_case: bool = True  # one example however long, and not a recording to cut
    names: tuple[str, ...] = ()  # of its channels, if a table's header gives them

    def with_channels(self, names: Sequence[str]) -> "Record":
        """With just these, in their order. Without names, or with just one, they go by place."""
        if not (self.names and names) or len(names) == len(self.names) == 1:
            return self
        if lacking := [name for name in names if name not in self.names]:
            raise InputError(f"{self.source} has no column {listed(lacking)}. Name them alike.")
        return replace(self, values=self.values[[self.names.index(name) for name in names]])


def channels_first(values: np.ndarray, axes: int, channels: int | None, where: str) -> np.ndarray:
    """One example as [C,*axes]. Unless `channels` tells, they are the odd or the shorter end."""
    whole = values[None] if values.ndim == axes else values
    if values.ndim == axes + 1:
        first, *inner, last = values.shape
        is_last = first != last and (first in inner or (last not in inner and last < first))
        if (first == channels) != (last == channels):
            is_last = last == channels
        whole = np.moveaxis(values, -1, 0) if is_last else values
    if whole.ndim == axes + 1 and channels in (None, len(whole)):
        return whole
    wanted = f"{channels} channels and " if channels else ""
    raise InputError(
        f"{where} has the shape {list(values.shape)}, and not {wanted}{axes} "
        f"{'axis' if axes == 1 else 'axes'}. Series take experiment=signals, pictures of several "
        "bands experiment=arrays, and volumes experiment=arrays data.axes=3."
    )
