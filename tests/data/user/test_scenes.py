import numpy as np
import pytest
import tifffile
from scipy.spatial.distance import cdist

from capsnet.data import SceneDataModule
from capsnet.errors import InputError
from tests.fields import scene, write_scene

CUBE, LABELS = scene()


def places(data, split):
    sources = data.manifest.of(split).source
    return np.array([each.partition("[")[2].rstrip("]").split(",") for each in sources], int)


@pytest.mark.parametrize("layout", ["mat", "npy", "bands first", "tiff"])
def test_a_patch_is_the_square_around_its_pixel_in_any_format(tmp_path, layout):
    path = write_scene(tmp_path) if layout == "mat" else tmp_path
    if layout == "tiff":
        tifffile.imwrite(path / "cube.tif", CUBE.transpose(2, 0, 1), photometric="minisblack")
        tifffile.imwrite(path / "map.tif", LABELS)
    elif layout != "mat":
        np.save(path / "cube.npy", CUBE if layout == "npy" else CUBE.transpose(2, 0, 1))
        np.save(path / "map.npy", np.where(LABELS, LABELS, 255))
    data = SceneDataModule(path, patch=3)
    padded, test = np.pad(CUBE, [(1, 1), (1, 1), (0, 0)], "edge"), data.splits.test
    for (y, x), patch, label in zip(places(data, "test"), test.images[:], test.labels, strict=True):
        np.testing.assert_array_equal(patch.permute(1, 2, 0), padded[y : y + 3, x : x + 3])
        assert data.splits.class_names[label] == str(LABELS[y, x])
    assert test.images.nbytes == 4 * padded.size  # no patch is stored


@pytest.mark.parametrize("keys", [{"patch": 3}, {"patch": 7}, {"patch": 5, "folds": 3, "fold": 1}])
def test_no_two_splits_share_a_pixel_and_a_tiny_class_is_named(tmp_path, keys):
    data = SceneDataModule(write_scene(tmp_path), **keys)
    train, val, test = (places(data, name) for name in ("train", "val", "test"))
    for one, other in (train, val), (train, test), (val, test):
        assert cdist(one, other, "chebyshev").min() >= keys["patch"]
    assert data.splits.class_names == ["1", "2", "3", "4"]
    assert data.notes[-1] == "Too small to divide, so only trained on: classes 4"


def test_weights_from_the_same_scene_need_the_same_split(tmp_path):
    before = SceneDataModule(path := write_scene(tmp_path), patch=3)
    same, other = SceneDataModule(path, patch=3), SceneDataModule(path, patch=5)
    same.inherited = other.inherited = before.fingerprints
    assert same.fingerprints["test"].equal(before.fingerprints["test"])
    with pytest.raises(InputError, match="other pixels of this scene"):
        _ = other.splits


def test_a_random_split_uses_that_share_of_the_labels_and_says_what_it_is(tmp_path):
    data = SceneDataModule(write_scene(tmp_path), random_split=0.15)
    train, val, test = map(len, data.splits)
    assert train + val + test == np.count_nonzero(LABELS)
    assert train + val == pytest.approx(0.15 * np.count_nonzero(LABELS), abs=4)
    assert set(data.splits.train.labels.tolist()) == {0, 1, 2, 3}
    assert "random split" in data.warnings[0]


@pytest.mark.parametrize(
    ("files", "keys", "message"),
    [
        ({"c": CUBE}, {}, "0 maps of whole numbers fit it"),
        ({"c": CUBE, "m": LABELS[1:]}, {}, "0 maps of whole numbers fit it"),
        ({"c": CUBE, "d": CUBE, "m": LABELS}, {}, "Point data.path at one of c.npy, d.npy"),
        ({"c": CUBE, "m": LABELS, "n": LABELS}, {}, "data.label_file"),
        (
            {"c": np.where(CUBE[0, 1, 2] == CUBE, np.nan, CUBE), "m": LABELS},
            {},
            r"c.npy at \[0, 1\]",
        ),
        ({"c": np.where(LABELS[..., None], CUBE, -9999.0), "m": LABELS}, {}, "no-data value"),
        ({"c": CUBE, "m": LABELS}, {"random_split": 0.2, "test_fraction": 0.3}, "other keys"),
        ({"c": CUBE, "m": LABELS}, {"patch": 4}, "odd"),
        ({"c": CUBE, "m": LABELS}, {"patch": 41}, "too small|too few"),
        ({"c": CUBE, "m": LABELS}, {"groups": False}, "random_split"),
    ],
)
def test_what_cannot_be_a_scene_is_refused(tmp_path, files, keys, message):
    for name, values in files.items():
        np.save(tmp_path / name, values)
    with pytest.raises(InputError, match=message):
        _ = SceneDataModule(tmp_path, **keys).splits
