import re

import numpy as np
import pytest
import torch
from scipy.io import savemat

from capsnet.data import AffNISTStyleDataModule, PlacedMNISTDataModule, SampleDataModule
from capsnet.data.sets.affine import read_affnist
from capsnet.data.transforms import free_margins
from capsnet.errors import InputError
from tests.commands import refusal

PIXELS = np.random.default_rng(0).integers(0, 256, (1600, 3), np.uint8)
LABELS = np.array([[7, 0, 9]], np.uint8)


def save(path, image=PIXELS, label_int=LABELS, name="affNISTdata"):
    savemat(path, {name: {"image": image, "label_int": label_int}})
    return path


def ink(split):
    return split.images.sum(dim=(1, 2, 3))


def test_digits_are_placed_whole_and_everywhere():
    data, digits = PlacedMNISTDataModule("unused", sample=True), SampleDataModule().splits
    assert data.splits.image_shape == (1, 40, 40)
    assert torch.equal(ink(data.splits.test), ink(digits.test))
    moved = free_margins(data.splits.test.images)[0] - free_margins(digits.test.images)[0]
    assert moved.unique().tolist() == list(range(13))


def test_centred_digits_are_neither_moved_nor_distorted():
    data, digits = AffNISTStyleDataModule("unused", sample=True), SampleDataModule().splits
    data.centred = True
    assert torch.equal(data.splits.val.images[..., 6:34, 6:34], digits.val.images)
    assert torch.equal(data.splits.test.images[..., 6:34, 6:34], digits.test.images)


def test_only_the_test_digits_are_distorted_and_no_seed_changes_them():
    placed = PlacedMNISTDataModule("unused", sample=True).splits
    first, second = (AffNISTStyleDataModule("unused", sample=True, seed=n).splits for n in (0, 1))
    assert torch.equal(first.val.images, placed.val.images)
    assert torch.equal(first.train.images, placed.train.images)
    assert torch.equal(first.test.images, second.test.images)
    areas = ink(first.test) / ink(placed.test)  # each axis is scaled by 0.8 to 1.2
    assert 0.6 < areas.min() < 0.7
    assert 1.35 < areas.max() < 1.5


def test_a_column_of_affnist_is_an_image_row_by_row(tmp_path):
    split = read_affnist(save(tmp_path / "test.mat"))
    assert split.labels.tolist() == [7, 0, 9]
    assert split.images[2, 0, 5, 11] == PIXELS[5 * 40 + 11, 2]


def test_a_folder_of_batches_is_one_set(tmp_path):
    save(tmp_path / "1.mat")
    save(tmp_path / "2.mat", PIXELS[:, :1], LABELS[:, :1]).rename(tmp_path / "2.MAT")
    (tmp_path / "._1.mat").write_bytes(b"from a Mac's zip")
    assert read_affnist(tmp_path).labels.tolist() == [7, 0, 9, 7]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"name": "other"}, "no struct affNISTdata"),
        ({"image": PIXELS[:784]}, "[784, 3]"),
        ({"label_int": LABELS[:, :2]}, "for 2 labels"),
        ({"image": PIXELS / 255}, "float64"),
        ({"label_int": LABELS + 1}, "not a digit"),
    ],
)
def test_a_malformed_file_is_named(tmp_path, change, cause):
    save(tmp_path / "1.mat")
    with pytest.raises(InputError, match=rf"2\.mat .*{re.escape(cause)}"):
        read_affnist(save(tmp_path / "2.mat", **change).parent)


def test_the_command_names_a_truncated_file(tmp_path, tiny_run):
    path = save(tmp_path / "cut.mat")
    path.write_bytes(path.read_bytes()[:2000])
    data = "data=affnist", "data.sample=true", "data.path=cut.mat"
    message = refusal("evaluate", f"ckpt_path={tiny_run}", *data, cwd=tmp_path)
    assert "cut.mat is truncated" in message
