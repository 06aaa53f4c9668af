"""Mistakes that are in popular ports, and that accuracy hides."""

import pytest
import torch
from torch.nn.functional import pad
from torch.testing import assert_close

from capsnet.data import SampleDataModule
from capsnet.layers import DynamicRouting, PrimaryCapsules, squash
from capsnet.losses import CapsuleLoss
from capsnet.models import CapsNet
from capsnet.training.module import CapsuleModule


@pytest.fixture(params=[True, False], ids=["fast", "plain"])
def fast(request, went_fast):
    yield request.param
    whole_model = "primary_capsule" not in request.node.name
    expected = {"stem", "primary", "dense"} if whole_model else {"primary"}
    assert went_fast == (expected if request.param else set())


def small(**options):
    return CapsNet(stem_channels=32, primary_types=4, decoder=[16], **options)


def test_couplings_sum_to_one_over_the_outputs():
    for coupling, _ in DynamicRouting().steps(torch.randn(2, 7, 3, 4)):
        assert_close(coupling.sum(dim=2), torch.ones(2, 7))


def test_a_prediction_does_not_depend_on_its_batch(fast):
    model, images = small(fast=fast, class_std=0.5), torch.rand(64, 1, 28, 28)
    assert_close(model(images).capsules[3], model(images[3:4]).capsules[0], atol=1e-3, rtol=0)


def test_a_primary_capsule_is_the_channels_of_one_pixel(fast):
    # Each channel copies the corner of its window, and the input codes where it is.
    layer = PrimaryCapsules(16, types=4, dim=4, fast=fast).double()
    layer.conv.weight.data.zero_()[:, :, 0, 0] = torch.eye(16)
    layer.conv.bias.data.zero_()
    channel, row, column = torch.meshgrid(*map(torch.arange, (16, 20, 18)), indexing="ij")
    coded = (10_000 * row + 100 * column + channel + 1).double().expand(8, -1, -1, -1)
    expected = [
        [10_000 * 2 * y + 100 * 2 * x + 4 * kind + k + 1 for k in range(4)]
        for y in range(6)
        for x in range(5)
        for kind in range(4)
    ]
    assert_close(layer(coded)[0], squash(torch.tensor(expected).double()))


def test_losses_match_values_worked_by_hand():
    drawn = torch.full((3, 1, 1, 28, 28), 0.5)
    terms = CapsuleLoss()(torch.full((3, 10), 0.5), torch.tensor([[0], [4], [9]]), drawn, 0 * drawn)
    assert terms["margin"] == pytest.approx(0.4**2 + 9 * 0.5 * 0.4**2)
    assert terms["reconstruction"] == pytest.approx(784 * 0.25)
    assert terms["loss"] == pytest.approx(0.88 + 0.098)


def test_two_classes_can_both_be_present(fast):
    model = small(fast=fast)
    weight = model.classes.weight.data  # [I,D,J,E]
    weight[:, :, 0] = weight[:, :, 1] = 30 * weight[:, :, 2]
    assert (model(torch.rand(8, 1, 28, 28)).scores[:, :2] > 0.9).all()


@pytest.mark.parametrize("training", [True, False])
def test_the_true_capsule_is_decoded_in_training_and_the_longest_otherwise(training):
    module, images = CapsuleModule(small()).train(training), torch.rand(4, 1, 28, 28)
    scores = module(images).scores
    labels = scores.argmin(dim=1)
    outputs = []
    module.model.register_forward_hook(lambda *call: outputs.append(call[-1]))
    module.loss.register_forward_hook(lambda *call: outputs.append(call[-1]))
    module.step((images, labels), "train" if training else "val")
    (gradient,) = torch.autograd.grad(outputs[1]["reconstruction"], outputs[0].capsules)
    reached = gradient.abs().sum(dim=2).nonzero()[:, 1]
    assert reached.tolist() == (labels if training else scores.argmax(dim=1)).tolist()


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("value", [0, 1e-20, 1e4])
def test_gradients_are_finite_at_extreme_capsules(value, dtype):
    votes = torch.full((2, 3, 4, 16), value, dtype=dtype, requires_grad=True)
    for output in squash(votes), DynamicRouting(1)(votes):
        assert output.isfinite().all()
        assert torch.autograd.grad(output.sum(), votes)[0].isfinite().all()


def test_gradients_are_finite_for_a_blank_batch(fast):
    module = CapsuleModule(small(fast=fast))  # the biases start at 0, so every capsule is 0
    blank = torch.zeros(64, 1, 28, 28)
    module.step((blank, torch.arange(64) % 10), "train").backward()
    assert not module(blank).scores.any()
    assert all(parameter.grad.isfinite().all() for parameter in module.parameters())


@pytest.mark.parametrize("size", [28, 40, 64])
@pytest.mark.parametrize("picture", ["digits", "noise"])
def test_first_lengths_stay_off_zero_and_one(size, picture):
    digits = pad(SampleDataModule().splits.train.images[:4] / 255, [(size - 28) // 2] * 4)
    model = CapsNet((1, size, size), stem_channels=32, decoder=None)
    with torch.no_grad():
        scores = model(digits if picture == "digits" else torch.rand_like(digits)).scores
    assert 0.02 < scores.mean() < 0.8
