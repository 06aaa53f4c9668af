"""Small files in the published formats stand in for the data sets, with their own checksums."""

import hashlib
import os
import pickle
import shutil
import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hydra.utils import instantiate
from PIL import Image
from scipy.io import savemat
from torchvision import datasets

from capsnet.data import CIFAR10DataModule, SVHNDataModule
from capsnet.data.sets import files as sets_files
from capsnet.data.transforms import to_bytes
from capsnet.errors import InputError
from capsnet.inference.preparation import Preparation
from tests.experiment import Experiment

PIXELS = np.random.default_rng(0).integers(0, 256, (20, 3, 32, 32), np.uint8)
LABELS = list(range(10)) * 2
NAMES = list("abcdefghij")


def md5(path):
    return hashlib.md5(path.read_bytes()).hexdigest()


@pytest.fixture
def mirror(tmp_path):
    (tmp_path / "mirror").mkdir()
    return tmp_path / "mirror"


@pytest.fixture
def cifar(mirror, monkeypatch):
    folder = mirror / "cifar-10-batches-py"
    folder.mkdir()
    batch = pickle.dumps({"data": PIXELS.reshape(20, 3072), "labels": LABELS})
    (folder / "data_batch_1").write_bytes(batch)
    (folder / "test_batch").write_bytes(batch)
    (folder / "batches.meta").write_bytes(pickle.dumps({"label_names": NAMES}))
    shutil.make_archive(mirror / "cifar-10-python", "gztar", mirror, folder.name)
    official = datasets.CIFAR10
    monkeypatch.setattr(official, "train_list", [["data_batch_1", md5(folder / "data_batch_1")]])
    monkeypatch.setattr(official, "test_list", [["test_batch", md5(folder / "test_batch")]])
    monkeypatch.setattr(official, "tgz_md5", md5(mirror / "cifar-10-python.tar.gz"))
    monkeypatch.setitem(official.meta, "md5", md5(folder / "batches.meta"))
    return folder


def test_cifar_is_downloaded_once_by_jobs_that_start_together(tmp_path, mirror, cifar, monkeypatch):
    fetched, fetch = [], sets_files.download
    monkeypatch.setattr(sets_files, "download", lambda *a: fetched.append(fetch(*a)))
    options = {"val_size": 10, "mirrors": [mirror.as_uri()]}
    jobs = [CIFAR10DataModule(tmp_path / "data", **options) for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        for splits in pool.map(CIFAR10DataModule.read, jobs):
            assert np.array_equal(splits.test.images, PIXELS)
            assert (splits.test.labels.tolist(), splits.class_names) == (LABELS, NAMES)
            assert sorted(splits.val.labels.tolist()) == list(range(10))
    assert len(fetched) == 1


def test_unpacked_cifar_needs_no_archive(mirror, cifar):
    (mirror / "cifar-10-python.tar.gz").unlink()
    assert len(CIFAR10DataModule(mirror, val_size=5, mirrors=[]).splits.train) == 15


def test_changed_cifar_files_are_never_unpickled(tmp_path, mirror, cifar):
    class Witness:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "unpickled"),)

    (cifar / "data_batch_1").write_bytes(pickle.dumps(Witness()))
    shutil.make_archive(mirror / "cifar-10-python", "gztar", mirror, cifar.name)
    with pytest.raises(InputError, match="checksum differs"):
        CIFAR10DataModule(mirror, mirrors=[]).read()
    assert not (tmp_path / "unpickled").exists()


@pytest.fixture
def svhn(mirror, monkeypatch):
    stored = np.array([label or 10 for label in LABELS], np.uint8)
    for split in "train", "test":
        path = mirror / f"{split}_32x32.mat"
        savemat(path, {"X": PIXELS.transpose(2, 3, 1, 0), "y": stored[:, None]})
        monkeypatch.setitem(datasets.SVHN.split_list, split, [path.as_uri(), path.name, md5(path)])


def test_svhn_calls_its_tenth_class_zero(tmp_path, svhn):
    splits = SVHNDataModule(tmp_path / "data", val_size=10).splits
    assert np.array_equal(splits.test.images, PIXELS)
    assert [splits.class_names[label] for label in splits.test.labels] == list("0123456789") * 2


@pytest.mark.parametrize(
    ("name", "side", "votes"),
    [("cifar10", 24, (4 * 4 * 64, 8, 10, 16)), ("svhn", 32, (8 * 8 * 16, 6, 10, 8))],
)
def test_the_papers_colour_presets_train(config, mirror, cifar, svhn, name, side, votes):
    small = f"data.mirrors=['{mirror.as_uri()}']", "data.val_size=10", "data.batch_size=5"
    short = "trainer.max_steps=1", "trainer.accelerator=cpu", "~callbacks.dashboard"
    experiment = Experiment.build(config(f"experiment={name}", *small, *short))
    experiment.fit()
    assert experiment.test_best()["test/count"] == 20
    model = experiment.module.model
    assert (model.image_shape, model.classes.weight.shape) == ((3, side, side), votes)
    assert model.classes.routing.none_of_these == (name == "cifar10")


def test_trimmed_cifar_trains_on_whole_crops_and_tests_on_the_middle(tmp_path, mirror, cifar):
    data = CIFAR10DataModule(mirror, val_size=10, batch_size=10, trim=4, shift=4)
    assert np.array_equal(data.splits.test.images, PIXELS[..., 4:28, 4:28])
    windows = np.lib.stride_tricks.sliding_window_view(PIXELS, (3, 24, 24), axis=(1, 2, 3))
    for crop in to_bytes(next(iter(data.train_dataloader())).images).numpy():
        assert (windows == crop).all(axis=(-3, -2, -1)).any()

    Image.fromarray(PIXELS[0].transpose(1, 2, 0)).save(tmp_path / "first.png")
    preparation = Preparation(image_shape=[3, 24, 24], **data.splits.preparation)
    assert np.array_equal(preparation.read(tmp_path / "first.png")[1], data.splits.test.images[0])


@pytest.mark.parametrize(
    ("name", "folder", "first"),
    [("fashion_mnist", "FashionMNIST", "T-shirt/top"), ("kmnist", "KMNIST", "o")],
)
def test_mnist_look_alikes_are_not_read_as_digits(tmp_path, config, name, folder, first):
    raw = tmp_path / "data" / folder / "raw"
    raw.mkdir(parents=True)
    for split in "train", "t10k":
        images = struct.pack(">4I", 2051, 20, 32, 32) + PIXELS[:, 0].tobytes()
        (raw / f"{split}-images-idx3-ubyte").write_bytes(images)
        (raw / f"{split}-labels-idx1-ubyte").write_bytes(struct.pack(">2I20B", 2049, 20, *LABELS))
    splits = instantiate(config(f"data={name}", "data.mirrors=[]").data).splits
    assert (splits.class_names[0], splits.preparation) == (first, {"method": "resize"})


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("fashion_mnist", "train-images-idx3-ubyte.gz"),
        ("kmnist", "train-images-idx3-ubyte.gz"),
        ("cifar10", "cifar-10-python.tar.gz"),
        ("svhn", "train_32x32.mat"),
    ],
)
def test_offline_the_message_says_where_to_put_the_files(tmp_path, config, mirror, name, file):
    data = instantiate(config(f"data={name}", f"data.mirrors=['{mirror.as_uri()}']").data)
    with pytest.raises(InputError) as refusal:
        data.read()
    advice = str(refusal.value).partition("Put ")[2]
    assert file in advice
    assert str(tmp_path / "data") in advice
