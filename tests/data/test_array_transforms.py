"""Augmenting floats with one to three axes."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from capsnet.data.array_transforms import ArrayAugmentation
from capsnet.data.transforms import Augmentation, fixed_draws
from capsnet.errors import InputError

SHAPES = [(2, 30), (5, 9, 11), (1, 6, 7, 8)]
ALL = {"shift": 1, "slide": 0.1, "stretch": 0.2, "gain": 0.3, "noise": 0.2, "erase": 2}
ALL |= {"flip": True}


def augmented(array, count=200, **keys):
    augmentation = ArrayAugmentation(**{"shift": 0} | keys)
    augmentation.require_shape(array.shape)
    return augmentation(array.expand(count, *array.shape), fixed_draws(count, augmentation.draws))


def noise(shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_with_every_key_off_nothing_changes(shape):
    assert (augmented(noise(shape)) == noise(shape)).all()


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_the_units_do_not_matter(shape):
    keys = ALL | ({"rotate": 20, "shear": 0.1} if len(shape) == 3 else {})
    expected = 500 * augmented(noise(shape), **keys) - 3000
    assert_close(augmented(500 * noise(shape) - 3000, **keys), expected, atol=0.02, rtol=0)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_an_example_follows_from_its_own_draws_on_its_own_device(shape):
    augmentation = ArrayAugmentation(**ALL, normal=True)
    arrays, draws = noise((6, *shape)), fixed_draws(6, augmentation.draws)
    assert_close(augmentation(arrays[4:5], draws[4:5]), augmentation(arrays, draws)[4:5])
    assert torch.equal(arrays, noise((6, *shape)))
    assert augmentation(arrays.to("meta"), draws.to("meta")).dtype == torch.float32


@pytest.mark.parametrize("keys", [{"shift": 3}, {"slide": 0.1}], ids=str)
def test_a_series_moves_by_whole_samples_and_repeats_its_ends(keys):
    series = noise((1, 30))
    padded = np.pad(series[0], 3, "edge")
    expected = {tuple(padded[start : start + 30].tolist()) for start in range(7)}
    assert {tuple(each[0].tolist()) for each in augmented(series, **keys)} == expected


def test_half_the_series_are_stretched_from_their_start():
    ramps = augmented(torch.arange(50.0)[None], stretch=0.2)[:, 0]
    assert_close(ramps, (ramps[:, 1:2] * torch.arange(50)).clamp(max=49))
    factors = 1 / ramps[:, 1]
    assert (factors.min(), factors.max()) == pytest.approx((0.8, 1.2), abs=0.02)
    assert 80 < (factors == 1).sum() < 120


def test_a_picture_is_stretched_about_its_centre():
    picture = noise((2, 9, 11))
    changed = augmented(picture, stretch=0.5)
    assert (changed[..., 4, 5] == picture[:, 4, 5]).all()
    assert (changed[..., 3, 5] != picture[:, 3, 5]).any()


def test_a_rotation_turns_a_slope_by_up_to_its_angle():
    slopes = augmented(torch.arange(9.0).expand(1, 9, 9), rotate=30)[:, 0]
    angles = torch.atan2(slopes[:, 5, 4] - 4, slopes[:, 4, 5] - 4).rad2deg()
    assert (angles.min(), angles.max()) == pytest.approx((-30, 30), abs=1)


@pytest.mark.parametrize(("key", "axis"), [("flip", -1), ("flip_vertical", -2)])
def test_half_are_flipped(key, axis):
    volume = noise(SHAPES[2])
    changed = augmented(volume, **{key: True})
    same, flipped = ((changed == x).flatten(1).all(dim=1) for x in (volume, volume.flip(axis)))
    assert (same ^ flipped).all()
    assert 80 < flipped.sum() < 120


def test_gain_and_noise_go_by_each_channels_spread():
    series = torch.stack([7 + 3 * noise(2000), torch.full((2000,), 0.5)])
    louder, noisier = augmented(series, gain=0.3), augmented(series, noise=0.4)
    assert_close(louder.mean(dim=2), series.mean(dim=1).expand(200, 2))
    gains = louder[:, 0].std(dim=1) / series[0].std()
    assert (gains.min(), gains.max()) == pytest.approx((0.7, 1.3), abs=0.02)
    added = (noisier - series)[:, 0] / series[0].std()
    assert (added.std(dim=1).min(), added.std(dim=1).max()) == pytest.approx((0, 0.4), abs=0.02)
    assert (noisier[:, 1] == 0.5).all()
    # Neither neighbouring samples nor neighbouring examples share their noise.
    for pair in (added[:, 1:], added[:, :-1]), (added[1:], added[:-1]):
        assert abs(np.corrcoef(*(each.flatten() for each in pair))[0, 1]) < 0.03


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_erasing_puts_the_mean_in_a_box(shape):
    array = noise(shape)
    changed = augmented(array, erase=3)[:, 0]
    erased = changed != array[0]
    assert (erased.flatten(1).sum(dim=1) == 3 ** (len(shape) - 1)).all()
    assert_close(changed[erased], array[0].mean().expand(int(erased.sum())))


@pytest.mark.parametrize(
    ("kind", "shape", "key"),
    [
        *((ArrayAugmentation, (3, 9, 9), key) for key in ("hue", "brightness", "contrast", "fill")),
        *((ArrayAugmentation, shape, "rotate") for shape in (SHAPES[0], SHAPES[2])),
        *((Augmentation, (3, 9, 9), key) for key in ("slide", "gain", "noise")),
    ],
)
def test_a_key_that_does_not_apply_is_refused(kind, shape, key):
    kind().require_shape(shape)
    with pytest.raises(InputError, match=f"data.{key} "):
        kind(**{key: 0.1}).require_shape(shape)
