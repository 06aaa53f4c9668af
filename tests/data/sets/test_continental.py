import numpy as np
import pytest
import torch
from scipy import ndimage

from capsnet.data import ContinentalMNISTDataModule, MNISTDataModule, SampleDataModule, Splits
from capsnet.data.sets.continental import restyle


@pytest.fixture
def stem():
    image = np.zeros((28, 28), np.uint8)
    image[4:24, 13:16] = 255
    return image


@pytest.mark.parametrize(("digit", "rows"), [(1, (4, 18)), (7, (10, 19)), (9, (18, 28))])
def test_the_new_stroke_lies_left_of_the_stem_at_its_height(stem, digit, rows):
    random = np.random.RandomState(0)
    drawn = np.mean([restyle(stem, digit, random) for _ in range(40)], axis=0)
    assert rows[0] <= ndimage.center_of_mass(drawn[:, :11])[0] <= rows[1]
    assert ndimage.center_of_mass(drawn) == pytest.approx((14, 14), abs=0.5)


def test_only_the_training_split_grows(monkeypatch):
    sample = SampleDataModule().splits
    plain = Splits(sample.train[:100], sample.val, sample.test, sample.class_names)
    monkeypatch.setattr(MNISTDataModule, "read", lambda _: plain)
    splits = ContinentalMNISTDataModule().splits
    assert splits.val is plain.val
    assert splits.test is plain.test
    assert torch.equal(splits.train.images[:100], plain.train.images)
    assert set(splits.train.labels[100:].tolist()) == {1, 7, 9}
