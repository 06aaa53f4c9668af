"""Series, sound and other arrays of floats. conf/data/signals.yaml explains the keys."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from capsnet.data.manifest import Manifest
from capsnet.data.readers.record import Record
from capsnet.data.readers.series import SeriesReader
from capsnet.data.readers.sound import QUIET
from capsnet.data.user.datamodule import UserDataModule
from capsnet.data.windows import SPARE, Windows, checked, cut
from capsnet.errors import InputError, listed, require_counts, require_one_of


class ArrayDataModule(UserDataModule):
    """Examples of `axes` axes and any channels. Along a single axis they may differ in length."""

    is_lazy, method, quiet = True, "array", 0.0
    longest, usual_window = 5000, 1024  # recordings that are mostly longer are cut into windows
    sample_rate: int | None = None

    def __init__(
        self,
        path: str | Path | None = None,
        *,
        axes: int = 1,
        channels: int | None = None,
        window: int | None = None,
        **options: Any,
    ) -> None:
        super().__init__(path, **options)
        require_one_of([1, 2, 3], "data.axes", axes)
        sizes = {"channels": channels, "window": window}
        require_counts(**{key: size for key, size in sizes.items() if size is not None})
        if self.image_size or self.pixel_range or (window and axes > 1):
            raise InputError("Arrays keep their size and units. Only series take data.window.")
        self.axes, self.channels, self.window = axes, channels, window

    def examples(self, rows: Manifest) -> Any:
        return self.windows.of(rows)

    def find(self) -> Manifest:
        return self.windows.rows

    @cached_property
    def windows(self) -> Windows:
        shape = self.model_shape
        rate = self.preparation.get("sample_rate", self.sample_rate)
        axes, channels = (len(shape) - 1, shape[0]) if shape else (self.axes, self.channels)
        records, by_file = SeriesReader(axes, channels, rate, self.keys()).labelled(self.path)
        names = self.preparation.get("channels", list(records[0].names))
        records = checked([each.with_channels(names) for each in records])
        self.preparation |= {"channels": names} if names else {}
        self.notes += [f"Channels: {listed(names, 20)}"] if names else []
        self.preparation |= {"by_file": by_file} | ({"sample_rate": rate} if rate else {})
        windows = cut(records, shape or self._shape_for(records), self.quiet)
        lengths, length = np.array([each.values.shape[1] for each in records]), windows.size[0]
        changes = {
            "padded at the end": lengths < length,
            "cropped at both ends": (length < lengths) & (lengths <= SPARE * length),
            "cut into windows, which are scored one by one": lengths > SPARE * length,
        }
        if said := [f"{rows.sum():,} {what}" for what, rows in changes.items() if rows.any()]:
            span = f"{lengths.min():,} to {lengths.max():,}"
            self.notes.append(f"Lengths of {span}, for a window of {length:,}: {'; '.join(said)}")
        return windows

    def _shape_for(self, records: list[Record]) -> tuple[int, ...]:
        channels, *size = records[0].values.shape
        if len(size) == 1:
            lengths = [each.values.shape[1] for each in records]
            are_whole = np.median(lengths) <= self.longest or all(each.is_case for each in records)
            # One very long series must not make every other mostly padding.
            whole = min(max(lengths), 4 * int(np.median(lengths)))
            size = [self.window or (whole if are_whole else self.usual_window)]
        return self.channels or channels, *size


class SoundDataModule(ArrayDataModule):
    """WAV and FLAC files, as one channel at `sample_rate`."""

    method, quiet = "sound", QUIET

    def __init__(
        self, path: str | Path | None = None, *, sample_rate: int = 16000, **options: Any
    ) -> None:
        super().__init__(path, **options)
        require_counts(1000, sample_rate=sample_rate)
        self.sample_rate = sample_rate
        self.longest, self.usual_window = 4 * sample_rate, 2 * sample_rate
