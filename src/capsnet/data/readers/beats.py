"""Heartbeats from WFDB records, in the five classes of AAMI EC57 (de Chazal et al., 2004)."""

from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from capsnet.core.messages import warn
from capsnet.data.readers.record import Record
from capsnet.errors import InputError, listed

CLASSES = {"N": "NLRejB", "S": "AaJSn", "V": "VEr", "F": "F", "Q": "/fQ"}  # by WFDB's symbols
AAMI = {symbol: name for name, symbols in CLASSES.items() for symbol in symbols}
RATE, BEFORE, AFTER = 180, 54, 90  # in hertz, and the samples around a beat: 0.3 s and 0.5 s
SPANS = 21, 601  # intervals around a beat, whose means are the heart's pace there


def read_beats(header: Path, source: str, split: str) -> Iterator[Record]:
    """Each annotated beat of lead II, or else of the first, in five channels.

    Hearts differ more than beats do, so the second is its difference from the record's median beat.
    An early beat may look like any other, so the rest are its intervals over the usual ones.
    """
    if not find_spec("wfdb"):
        raise InputError('WFDB needs the wfdb extra. In the project folder: pip install ".[wfdb]"')
    import wfdb
    from scipy.ndimage import uniform_filter1d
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
    near, far = (uniform_filter1d(intervals.astype(float), size)[:-1] for size in SPANS)
    timing = np.log([intervals[:-1] / near, intervals[1:] / near, intervals[:-1] / far]).T
    starts = np.array([round(at * RATE / record.fs) for at, _ in beats])
    if starts.max() + BEFORE + AFTER > len(signal):
        raise InputError(f"The .atr file of {header} marks beats after its end. Use the right one.")
    waves = signal[starts[:, None] + np.arange(BEFORE + AFTER)]
    waves -= np.median(waves, axis=1, keepdims=True)
    if not (whole := np.isfinite(waves).all(axis=1)).all():
        gaps = [f"{source}[{beats[n][0]}]" for n in np.flatnonzero(~whole)]
        warn(f"Left out, since these beats have invalid samples: {listed(gaps)}.")
    usual = np.median(waves[whole], axis=0)
    for n in np.flatnonzero(whole):
        (at, label), ratios = beats[n], timing[n, :, None].repeat(BEFORE + AFTER, axis=1)
        values = np.vstack([waves[n], waves[n] - usual, ratios])
        yield Record(f"{source}[{at}]", values, label, header.stem, split)
