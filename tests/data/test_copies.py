from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from capsnet.data import SampleDataModule
from capsnet.data.copies import find_copies, thumbnail


def sets(pictures):
    thumbnails = np.array([thumbnail(each) for each in pictures])
    sides = np.array([min(each.size) for each in pictures])
    return find_copies(thumbnails, sides, pictures.__getitem__)


def jpeg(picture, quality):
    picture.save(file := BytesIO(), "JPEG", quality=quality)
    return Image.open(file)


@pytest.fixture(scope="module")
def digits():
    return [Image.fromarray(each[0].numpy()) for each in SampleDataModule().splits.train.images]


@pytest.mark.parametrize(
    "change",
    [
        lambda picture: jpeg(picture, 75),
        lambda picture: jpeg(picture, 50),
        lambda picture: picture.resize((14, 14), Image.Resampling.LANCZOS),
        lambda picture: picture.resize((56, 56), Image.Resampling.NEAREST),
        lambda picture: jpeg(picture.resize((90, 60), Image.Resampling.BILINEAR), 75),
    ],
    ids=["quality 75", "quality 50", "halved", "doubled", "stretched and saved"],
)
def test_a_copy_is_found_among_many_that_look_alike(digits, change):
    found = sets([*digits, *map(change, digits[:200])])
    assert np.mean(found[:200] == found[-200:]) >= 0.99


def test_distinct_digits_stay_apart(digits):
    assert len(set(sets(digits))) > 0.995 * len(digits)


@pytest.mark.parametrize("difference", ["texture", "speck", "shade", "colour"])
def test_what_a_thumbnail_hides_keeps_pictures_apart(difference):
    random = np.random.default_rng(0)
    coarse = Image.fromarray(random.integers(60, 190, (4, 4, 3), np.uint8))
    pixels = np.array([coarse.resize((128, 128))] * 6, dtype=int)
    for number, each in enumerate(pixels):
        if difference == "texture":
            each += random.integers(-8, 9, (128, 128, 1))
        elif difference == "speck":
            each[20 * number + 5 : 20 * number + 8, 60:63] = 255
        elif difference == "shade":
            each[:] = 100 + number
        else:  # of equal brightness
            each += np.array([-20, 10, 1]) * (number - 3)
    assert len(set(sets([Image.fromarray(each.astype(np.uint8)) for each in pixels]))) == 6


def test_many_copies_of_one_picture_are_one_set(digits):
    copies = [jpeg(digits[0].resize((side, side)), q) for side in (20, 60) for q in range(70, 95)]
    assert len(set(sets(copies))) == 1
