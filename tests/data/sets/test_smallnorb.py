import gzip
import hashlib

import numpy as np
import pytest
import torch

from capsnet.data import SmallNORBDataModule
from capsnet.data.sets import smallnorb
from capsnet.errors import InputError
from tests.data import norb

ON_TEST_TOYS = {"val_test_toys": True, "val_toys": [], "viewpoints": "novel_elevation"}


@pytest.fixture
def folder(tmp_path):
    return norb.write(tmp_path / "data")


def load(folder, **options):
    return SmallNORBDataModule(folder, **{"mirrors": [], "batch_size": 4} | options)


def prepared(part, views=norb.VIEWS, toys=range(10)):
    """The paper's 48 px images of those views and toys, in grey levels, and their labels."""
    dat, cat, info = norb.arrays(part).values()
    rows = [toy in toys and (up, around) in views for toy, up, around, _ in info.tolist()]
    small = dat[rows].reshape(-1, 2, 48, 2, 48, 2).mean(axis=(3, 5))
    z = (small - small.mean((2, 3), keepdims=True)) / small.std((2, 3), keepdims=True)
    return 255 * (0.5 + z / 16), cat[rows].tolist()


def assert_centres(split, images, labels):
    np.testing.assert_allclose(split.images, images[..., 8:40, 8:40], atol=0.501)
    assert split.labels.tolist() == labels


def test_pairs_are_standardised_and_cropped_and_whole_toys_are_held_out(folder, monkeypatch):
    monkeypatch.setattr(smallnorb, "CHUNK", 5)
    splits = load(folder).splits
    assert_centres(splits.train, *prepared("training", toys=[4]))
    assert_centres(splits.val, *prepared("training", toys=[9]))
    assert_centres(splits.test, *prepared("testing"))
    assert splits.class_names == ["animal", "human", "plane", "truck", "car"]
    everything = load(folder, val_toys=[]).splits
    assert (len(everything.train), len(everything.val)) == (24, 0)


def test_a_flat_image_is_grey_and_an_outlier_clips():
    pairs = torch.full((1, 2, 96, 96), 200, dtype=torch.uint8)
    pairs[0, 1, :2, :2] = 0
    flat, spotted = smallnorb.standardize(pairs)[0]
    assert (flat.unique().tolist(), spotted[0, 0]) == ([128], 0)


@pytest.mark.parametrize(
    ("viewpoints", "familiar"),
    [
        ("novel_elevation", [(0, 30), (0, 4), (0, 6), (2, 28)]),
        ("novel_azimuth", [(0, 30), (0, 4), (3, 0)]),
    ],
)
def test_novel_views_are_only_tested(folder, viewpoints, familiar):
    splits = load(folder, viewpoints=viewpoints).splits
    assert_centres(splits.train, *prepared("training", familiar, [4]))
    assert_centres(splits.val, *prepared("training", familiar, [9]))
    assert_centres(splits.test, *prepared("testing", set(norb.VIEWS) - set(familiar)))
    assert len(splits.source) == len(splits.train)
    splits = load(folder, viewpoints=viewpoints, test_views="familiar").splits
    assert_centres(splits.test, *prepared("testing", familiar))
    splits = load(folder, viewpoints=viewpoints, val_toys=[], val_test_toys=True).splits
    assert_centres(splits.train, *prepared("training", familiar))
    assert_centres(splits.val, *prepared("testing", familiar))
    assert_centres(splits.test, *prepared("testing", set(norb.VIEWS) - set(familiar)))


def test_training_sees_crops_from_all_over_the_48_pixels(folder):
    data = load(folder, brightness=0, contrast=0)
    windows = data.splits.source.images.unfold(2, 32, 1).unfold(3, 32, 1)
    corners = set()
    for batch in data.train_dataloader():
        for image in (255 * batch.images).round().byte():
            ((_, *corner),) = (windows == image[:, None, None]).all(dim=(1, 4, 5)).nonzero()
            corners.add(tuple(map(int, corner)))
    assert len(corners) > 8


def test_warps_and_long_shifts_bring_in_no_black(folder):
    for batch in load(folder, rotate=45, stretch=0.5, shift=20).train_dataloader():
        assert batch.images.shape == (4, 2, 32, 32)
        assert batch.images.min() > 0.1


def test_a_turn_is_one_held_out_toy_at_one_elevation_in_order_of_azimuth(folder):
    turns = load(folder).splits.turns
    assert {name: turn.degrees.tolist() for name, turn in turns.items()} == {
        "human": [40, 60, 300],
        "car": [40, 60, 300],
    }
    images, _ = prepared("training", norb.VIEWS[:3], [9])
    np.testing.assert_allclose(turns["car"].images, images[[4, 5, 3], :, 8:40, 8:40], atol=0.501)


def test_files_may_be_unpacked_and_in_any_case(folder):
    expected = load(folder).splits.test.images
    for path in list(folder.glob("*/raw/*")):
        path.with_name(path.stem.upper()).write_bytes(gzip.decompress(path.read_bytes()))
        path.unlink()
    assert torch.equal(load(folder).splits.test.images, expected)


def test_missing_files_come_from_a_mirror_if_their_checksums_fit(folder, tmp_path, monkeypatch):
    raw = folder / "smallNORB/raw"
    data = load(tmp_path / "empty", mirrors=[raw.as_uri()])
    with pytest.raises(InputError, match=r"(?s)wrong checksum.*Put .*testing-info.* in .*empty"):
        data.read()
    for path in raw.iterdir():
        assert path.name in smallnorb.CHECKSUMS
        monkeypatch.setitem(
            smallnorb.CHECKSUMS, path.name, hashlib.md5(path.read_bytes()).hexdigest()
        )
    assert len(data.read().test) == 12


DAMAGE = {
    "empty": lambda array: b"",
    "a web page": lambda array: b"<html>" * 20,
    "cut gzip": lambda array: gzip.compress(norb.encoded(array), 0)[:-12],
    "gzip's checksum": lambda array: gzip.compress(norb.encoded(array), 0)[:-8] + bytes(8),
    "cut": lambda array: norb.encoded(array)[:-1],
    "too long": lambda array: norb.encoded(array) + b"\0",
    "no rows": lambda array: norb.encoded(array[:0]),
    "a row fewer": lambda array: norb.encoded(array[1:]),
    "another axis": lambda array: norb.encoded(array[..., None]),
    "huge count": lambda array: norb.encoded(array, (2**31 - 1, *array.shape[1:])),
    "negative sizes": lambda array: norb.encoded(array, [-1] * array.ndim),
}


@pytest.mark.parametrize("kind", ["dat", "cat", "info"])
@pytest.mark.parametrize("part", norb.STEMS)
def test_a_damaged_file_is_named(folder, part, kind):
    path, array = norb.path(folder, part, kind), norb.arrays(part)[kind]
    for damage in DAMAGE.values():
        path.write_bytes(damage(array))
        with pytest.raises(InputError, match=rf"{path.name}.*Replace"):
            load(folder).read()


@pytest.mark.parametrize(
    ("kind", "column", "value", "name"),
    [
        ("cat", (), 5, "label"),
        ("cat", (), -1, "label"),
        ("info", (0,), 0, "toy"),  # a test toy
        ("info", (1,), 9, "elevation"),
        ("info", (2,), 3, "azimuth"),
        ("info", (3,), 6, "light"),
    ],
)
def test_a_value_out_of_range_is_named(folder, kind, column, value, name):
    array = norb.arrays("training")[kind]
    array[3, *column] = value
    norb.path(folder, "training", kind).write_bytes(norb.encoded(array))
    with pytest.raises(InputError, match=f"training-{kind}.mat.gz holds the {name} {value},"):
        load(folder).read()


def test_labels_in_place_of_poses_are_refused(folder):
    norb.path(folder, "testing", "info").write_bytes(norb.encoded(norb.arrays("testing")["cat"]))
    with pytest.raises(InputError, match="is not a smallNORB info file"):
        load(folder).read()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"val_toys": [5]}, "some of the training toys"),
        ({"val_toys": 9}, "must be a list"),
        ({"val_toys": [4, 6, 7, 8, 9]}, "no toy to train on"),
        ({"val_toys": [6]}, "no validation images"),
        ({"viewpoints": "novel"}, "all, novel_elevation or novel_azimuth"),
        ({"test_views": "familiar"}, "Add data.viewpoints"),
        ({"test_views": "seen"}, "novel or familiar"),
        (ON_TEST_TOYS | {"viewpoints": "all"}, "It needs"),
        (ON_TEST_TOYS | {"test_views": "familiar"}, "It needs"),
        (ON_TEST_TOYS | {"val_toys": [9]}, "It needs"),
        ({"trim": 24}, "leaves nothing"),
    ],
)
def test_bad_settings_are_refused(folder, options, message):
    with pytest.raises(InputError, match=message):
        load(folder, **options).read()
