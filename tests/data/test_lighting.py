import pytest
import torch

from capsnet.data.transforms import Augmentation
from capsnet.errors import InputError


def test_contrast_scales_about_each_images_mean_and_brightness_adds():
    images = torch.tensor([[0.2, 0.4], [0.6, 1.0]]).view(2, 1, 1, 2)
    draws = torch.full((2, 8), 0.5)
    draws[:, -2:] = torch.tensor([[0.0, 0.0], [0.75, 0.75]])
    changed = Augmentation(shift=0, brightness=0.1, contrast=0.5)(images, draws)
    torch.testing.assert_close(changed.flatten(), torch.tensor([0.15, 0.25, 0.6, 1.0]))


def test_lighting_takes_draws_of_its_own_and_only_when_it_is_on():
    assert (Augmentation().draws, Augmentation(erase=2).draws) == (6, 9)
    lit = Augmentation(shift=0, erase=2, brightness=0.1)
    images, draws = torch.full((20, 1, 8, 8), 0.5), torch.rand(20, lit.draws)
    plain = Augmentation(shift=0, erase=2)(images, draws[:, :9])
    assert lit.draws == 11
    assert torch.equal(lit(images, draws) == 0, plain == 0)


@pytest.mark.parametrize("key", ["brightness", "contrast"])
def test_an_amount_in_grey_levels_is_refused(key):
    with pytest.raises(InputError, match=f"{key} must be a number from 0 to 1"):
        Augmentation(**{key: 63})
