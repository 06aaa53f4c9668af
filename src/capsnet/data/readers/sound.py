"""Sound files, as one channel at one rate."""

from pathlib import Path

import numpy as np

from capsnet.errors import InputError

QUIET = 0.02  # of the loudest stretch's amplitude, which is 34 dB below it


def read_sound(path: Path, rate: int) -> np.ndarray:
    """[1,T] without the silence at its ends, but for one hundredth of a second."""
    import soundfile  # here, since pictures do without these two
    from scipy.signal import resample_poly

    with path.open("rb") as file:
        samples, stored_rate = soundfile.read(file, dtype="float32", always_2d=True)
    if not len(samples):
        raise InputError(f"{path} holds no sound. Remove it.")
    wave, step = resample_poly(samples.mean(axis=1), rate, stored_rate, padtype="mean"), rate // 100
    levels = np.pad(wave, (0, -len(wave) % step), "edge").reshape(-1, step).std(axis=1)
    loud = np.flatnonzero(~(levels < QUIET * levels.max()))  # NaN stays, to be named
    return wave[None, max(loud[0] - 1, 0) * step : (loud[-1] + 2) * step]
