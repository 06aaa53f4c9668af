"""Small data sets of each field, which a few steps can learn. Each is written as users hold it."""

import numpy as np
import soundfile
from PIL import Image
from scipy.io import savemat


def waves(count, channels=2, length=48, seed=0):
    """Floats [N,C,T] far from 0..1, whose class 0, 1 or 2 is their frequency."""
    random, labels = np.random.default_rng(seed), np.arange(count) % 3
    phases = random.uniform(0, 6, (count, channels, 1))
    x = np.sin(np.arange(length) * 0.3 * (1 + 2 * labels[:, None, None]) + phases)
    x = 500 + 40 * x * np.arange(1, channels + 1)[:, None] + random.normal(0, 2, x.shape)
    return x.astype(np.float32), labels


def write_series(folder):
    (x, y), (x_test, y_test) = waves(90), waves(21, seed=1)
    np.savez(folder / "waves.npz", x_train=x, y_train=y, x_test=x_test, y_test=y_test)
    return folder / "waves.npz"


def write_marked_series(folder):
    """Label j is a bump in channel j, so an example has none to three."""
    random = np.random.default_rng(0)
    marks, x = random.random((160, 3)) < 0.4, random.normal(0, 0.1, (160, 3, 24))
    x[..., 8:14] += 2 * marks[..., None]
    np.savez(folder / "marked.npz", x=x, y=marks.astype(int))
    return folder / "marked.npz"


def write_marked_pictures(folder):
    """A table of a|b lists. Each label is a bright square in a place of its own."""
    random, lines = np.random.default_rng(0), ["Image Index,Finding Labels"]
    (root := folder / "xrays").mkdir()
    for n, marks in enumerate(random.random((120, 3)) < 0.4):
        pixels = random.integers(0, 90, (20, 20), dtype=np.uint8)
        for j in np.flatnonzero(marks):
            pixels[6 * j : 6 * j + 6, 6 * j : 6 * j + 6] += 160
        Image.fromarray(pixels).save(root / f"{n}.png")
        names = np.array(["Nodule", "Effusion", "Mass"])[marks]
        lines.append(f"{n}.png,{'|'.join(names) or 'No Finding'}")
    (root / "labels.csv").write_text("\n".join(lines), encoding="utf-8")
    return root


def tone(hertz, seconds, rate, seed=0):
    noise = np.random.default_rng(seed).normal(0, 0.01, count := round(seconds * rate))
    return 0.5 * np.sin(2 * np.pi * hertz * np.arange(count) / rate) + noise


def write_sounds(folder):
    for label, hertz in ("low", 300), ("high", 1500):
        (folder / "sounds" / label).mkdir(parents=True)
        for n in range(24):
            rate, suffix = (8000, 22050, 44100)[n % 3], ("wav", "flac")[n % 2]
            path = folder / "sounds" / label / f"voice{n % 8}_{n}.{suffix}"
            soundfile.write(path, tone(hertz, 0.15 + n / 200, rate, n + hertz), rate)
    return folder / "sounds"


def scene(side=60, bands=6):
    """A cube [H,W,bands] and its map: fields of classes 1 to 3, and one tiny field of class 4."""
    ys, xs = np.indices((side, side))
    labels = (ys // 10 + xs // 10) % 3 + 1
    labels[(ys % 10 == 0) | (xs % 10 == 0)] = 0
    labels[2:4, 2:4] = 4
    spectra = 1000 + 300 * np.sin(labels[..., None] * np.arange(1, bands + 1))
    return np.random.default_rng(0).normal(spectra, 30).astype(np.uint16), labels.astype(np.uint8)


def write_scene(folder):
    (root := folder / "scene").mkdir()
    cube, labels = scene()
    savemat(root / "farm.mat", {"farm": cube})
    savemat(root / "farm_gt.mat", {"farm_gt": labels})
    return root
