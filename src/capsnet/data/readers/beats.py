"""Heartbeats from WFDB records, in the five classes of AAMI EC57 (de Chazal et al., 2004)."""

from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from capsnet.data.readers.record import Record
from capsnet.errors import InputError

CLASSES = {"N": "NLRejB", "S": "AaJSn", "V": "VEr", "F": "F", "Q": "/fQ"}  # by WFDB's symbols
AAMI = {symbol: name for name, symbols in CLASSES.items() for symbol in symbols}
RATE, BEFORE, AFTER = 180, 54, 90  # in hertz, and the samples around a beat: 0.3 s and 0.5 s
NEIGHBOURS = 21  # intervals, whose median is the heart's rate at a beat


def read_beats(header: Path, source: str, split: str) -> Iterator[Record]:
    """Each annotated beat: lead II or else the first, and its two intervals as two more channels.

    An early beat may look like any other, so those are logarithms of the ratio to the usual one.
    """
    if not find_spec("wfdb"):
        raise InputError('WFDB needs the wfdb extra. In the project folder: pip install ".[wfdb]"')
    import wfdb
    from scipy.ndimage import median_filter
    from scipy.signal import resample_poly

    if not header.with_suffix(".atr").exists():
        raise InputError(f"{header} has no .atr file beside it, which says where the beats are.")
    record = wfdb.rdrecord(name := str(header.absolute().with_suffix("")))
    marks = wfdb.rdann(name, "atr")
    lead = next((n for n, each in enumerate(record.sig_name) if each in ("MLII", "II")), 0)
    signal = resample_poly(record.p_signal[:, lead], 10 * RATE, round(10 * record.fs))
    signal = np.pad(signal, (BEFORE, AFTER), "edge")
    beats = [
        (int(at), AAMI[x]) for at, x in zip(marks.sample, marks.symbol, strict=True) if x in AAMI
    ]
    if len(beats) < 2:
        raise InputError(f"{header} has fewer than two annotated beats. Remove it.")
    intervals = np.pad(np.diff([at for at, _ in beats]).clip(min=1), 1, "edge")
    usual = median_filter(intervals, NEIGHBOURS, mode="reflect")
    for n, (at, label) in enumerate(beats):
        wave = signal[(start := round(at * RATE / record.fs)) : start + BEFORE + AFTER]
        timing = np.log(intervals[n : n + 2] / usual[n])[:, None].repeat(len(wave), axis=1)
        values = np.vstack([wave - np.median(wave), timing])
        yield Record(f"{source}[{at}]", values, label, header.stem, split)
