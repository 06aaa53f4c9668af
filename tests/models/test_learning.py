"""The defaults learn two classes and a hundred, and the pool and the norm that it takes."""

import pytest
import torch
from hydra.utils import instantiate
from torch import nn
from torch.testing import assert_close

from capsnet.errors import InputError
from capsnet.layers import DenseCapsules, PrimaryCapsules, squash
from capsnet.losses import margin_loss
from capsnet.models import CapsNet


def accuracy_after(steps, model, scores, draw):
    """Train at the demo's learning rate on fresh batches of `draw(count)`, and score another."""
    optimizer = torch.optim.Adam(model.parameters(), lr=5e-3)
    for _ in range(steps):
        inputs, labels = draw(32)
        lengths = scores(model(inputs))
        optimizer.zero_grad()
        margin_loss(lengths, nn.functional.one_hot(labels, lengths.shape[1])).backward()
        optimizer.step()
    inputs, labels = draw(200)
    with torch.no_grad():
        return (scores(model(inputs)).argmax(dim=1) == labels).float().mean()


def spots(count):
    """Smooth scenes of any brightness, half of them with a white spot."""
    scenes = 0.4 * (torch.rand(count, 3, 3, 3) + torch.rand(count, 1, 1, 1))
    images, labels = nn.functional.interpolate(scenes, 32, mode="bicubic"), torch.arange(count) % 2
    for image in images[1::2]:
        y, x = torch.randint(6, 20, (2,)).tolist()
        image[:, y : y + 5, x : x + 5] = 1
    return images, labels


def test_the_demo_learns_two_classes_on_varied_backgrounds(config):
    torch.manual_seed(0)
    settings = config("experiment=demo", "model.background=0.4", "model.decoder=null").model
    model = instantiate(settings, image_shape=(3, 32, 32), num_classes=2, _convert_="all")
    assert accuracy_after(60, model, lambda output: output.scores, spots) > 0.9


def test_dense_capsules_learn_a_hundred_classes_with_no_argument():
    torch.manual_seed(0)
    patterns = torch.randn(100, 16, 8)

    def draw(count):
        labels = torch.randint(100, (count,))
        return squash(patterns[labels] + 0.3 * torch.randn(count, 16, 8)), labels

    assert accuracy_after(200, DenseCapsules(16, 8, 100, 16), lambda v: v.norm(dim=2), draw) > 0.8


def test_the_norm_undoes_any_growth_and_keeps_the_images_apart():
    layer, features = PrimaryCapsules(4, 2, 8, 3, 1, norm=True), torch.rand(3, 4, 6, 6)
    nn.init.zeros_(layer.conv.bias)
    assert_close(layer(100 * features + 5), layer(features), atol=1e-2, rtol=0)
    assert_close(layer(features[:1]), layer(features)[:1])


@pytest.mark.parametrize("shape", [(13, 13), (17, 30), (28, 28)])
def test_a_pooled_models_sizes_follow_the_data(shape):
    sizes = {"stem_channels": 2, "primary_types": 1, "primary_kernel": 3, "primary_stride": 1}
    model = CapsNet((1, *shape), 3, primary_pool=4, decoder=None, **sizes)
    assert model(torch.rand(2, 1, *shape)).scores.shape == (2, 3)
    with pytest.raises(InputError, match="need 13×13"):
        CapsNet((1, 12, 28), primary_pool=4, **sizes)


@pytest.mark.parametrize("pool", [1, 3])
def test_the_window_is_what_a_capsule_reads(pool):
    layer = PrimaryCapsules(1, 1, 2, kernel_size=3, stride=2, pool=pool)
    start, side, step = layer.window()
    one_column_each = torch.eye(24)[:, None, None].expand(24, 1, 24, 24)
    moved = (layer(one_column_each) - layer(torch.zeros(1, 1, 24, 24)))[:, 1].norm(dim=1) > 1e-6
    assert moved.nonzero()[:, 0].tolist() == list(range(start + step, start + step + side))


def test_the_norm_refuses_a_single_channel():
    with pytest.raises(InputError, match="single channel"):
        PrimaryCapsules(1, norm=True)
