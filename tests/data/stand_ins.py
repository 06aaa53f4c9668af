"""Tiny files in the format of every data set that a preset trains on."""

import pickle
import struct
from pathlib import Path

import numpy as np
from scipy.io import savemat
from torchvision import datasets

from capsnet.data.sets import vision
from tests import fields
from tests.data import norb
from tests.data.photos import write_photos
from tests.segmentation import files as masks

LABELS = np.arange(60, dtype=np.uint8) % 10
PIXELS = np.random.default_rng(0).integers(0, 256, (60, 3, 32, 32), np.uint8)
PARTS = {"train": slice(48), "test": slice(48, 60)}


def write(data_dir):
    for name in "MNIST", "FashionMNIST":
        (raw := data_dir / name / "raw").mkdir(parents=True)
        for part, rows in PARTS.items():
            part = part.replace("test", "t10k")
            (raw / f"{part}-images-idx3-ubyte").write_bytes(idx(PIXELS[rows, 0, :28, :28]))
            (raw / f"{part}-labels-idx1-ubyte").write_bytes(idx(LABELS[rows]))

    (cifar := data_dir / datasets.CIFAR10.base_folder).mkdir()
    for name, _ in datasets.CIFAR10.train_list + datasets.CIFAR10.test_list:
        batch = {"data": PIXELS[:12].reshape(12, -1), "labels": LABELS[:12].tolist()}
        (cifar / name).write_bytes(pickle.dumps(batch))
    (cifar / "batches.meta").write_bytes(pickle.dumps({"label_names": list("abcdefghij")}))
    for part, rows in PARTS.items():
        savemat(data_dir / f"{part}_32x32.mat", {"X": PIXELS[rows].T, "y": LABELS[rows, None] + 1})

    write_photos(data_dir / "photos", (40, 30, 20))
    fields.write_series(data_dir)
    fields.write_sounds(data_dir)
    fields.write_scene(data_dir)
    np.savez(data_dir / "bands.npz", x=PIXELS[:, :2, :16, :16] / 7, y=LABELS % 3)
    masks.write(data_dir / "masked", numbers=range(24))
    return norb.write(data_dir)


def accept_any_checksum():
    """For the rest of this process."""
    for module in vision, datasets.cifar, datasets.svhn:
        module.check_integrity = lambda path, md5: Path(path).exists()


def overrides(data, data_dir):
    """What makes a preset's `data` config read these files, in batches of 4, and download none."""
    values = {"batch_size": 4, "min_epoch_size": 32, "val_size": 12, "mirrors": []}
    if "image_size" in data:
        values |= {"path": data_dir / "photos", "image_size": 32}
    elif "foreground" in data:
        values |= {"path": data_dir / "masked", "patch": 16}
    elif "patch" in data:
        values |= {"path": data_dir / "scene", "patch": 3}
    elif "axes" in data:
        arrays = "waves.npz" if data.axes == 1 else "bands.npz"
        values["path"] = data_dir / ("sounds" if "sample_rate" in data else arrays)
    settings = [f"data.{key}={value}" for key, value in values.items() if key in set(data)]
    return [f"paths.data_dir={data_dir}", *settings]


def idx(array):
    return struct.pack(f">I{array.ndim}I", 0x800 + array.ndim, *array.shape) + array.tobytes()
