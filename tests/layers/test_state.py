"""Both forms share one state dict, and the kept kernel transform follows the weights."""

import copy
import pickle

import pytest
import torch

from capsnet.layers import PrimaryCapsules
from capsnet.layers.fast import convolution, forms
from tests.layers.compare import ALL, error, images, loss, network, results, without_kernels


@pytest.mark.parametrize("source_is_fast", [True, False])
def test_fast_and_plain_swap_state_dicts(source_is_fast, went_fast):
    source, target = network(source_is_fast, bias=0.1), network(not source_is_fast, bias=0.2)
    x = images()
    with torch.no_grad():
        source.eval()(x)
    target.load_state_dict(source.state_dict(), strict=True)
    assert error(results(source, x), results(target, x)) < 1e-3
    assert went_fast == ALL


@pytest.fixture
def layer():
    return PrimaryCapsules(16, types=2).eval()


@pytest.fixture
def features():
    return torch.rand(8, 16, 20, 20)


@pytest.fixture
def transforms(monkeypatch, compiled):
    """Grows by one each time a kernel is transformed."""
    calls, original = [], convolution._spread_kernel

    def watched(*args, **options):
        if args[0].shape[1] > forms.TRIED_CHANNELS:  # not the comparison with the plain form
            calls.append(True)
        return original(*args, **options)

    monkeypatch.setattr(convolution, "_spread_kernel", watched)
    return calls


def fused_adam(layer, features):
    loss(layer(features)).backward()
    torch.optim.Adam(layer.parameters(), lr=0.01, fused=True).step()


def load(layer, features):
    layer.load_state_dict(PrimaryCapsules(16, types=2).state_dict())


def load_by_assignment(layer, features):
    layer.load_state_dict(PrimaryCapsules(16, types=2).state_dict(), assign=True)


def edit_in_place(layer, features):
    with torch.no_grad():
        layer.conv.weight.mul_(2)


def edit_one_number_through_data(layer, features):
    layer.conv.weight.data[-1, -1, -1, -1] += 1


def edit_through_numpy(layer, features):
    layer.conv.weight.detach().numpy()[3] = 0


def change_dtype(layer, features):
    layer.double()


@without_kernels
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize(
    "change",
    [
        fused_adam,
        load,
        load_by_assignment,
        edit_in_place,
        edit_one_number_through_data,
        edit_through_numpy,
        change_dtype,
    ],
)
def test_the_kept_transform_is_never_stale(change, mode, layer, features, went_fast):
    with mode():
        layer(features)
    change(layer, features)
    features = features.to(layer.conv.weight.dtype)
    with mode():
        actual = layer(features)
    assert went_fast
    layer.fast = False
    assert error([actual], [layer(features)]) < 1e-3


@without_kernels
@torch.no_grad()
def test_the_kept_transform_follows_the_image_size(layer, features, compiled):
    layer(features)
    smaller = features[:, :, :17]
    assert torch.equal(layer(smaller), copy.deepcopy(layer)(smaller))


@without_kernels
@torch.no_grad()
def test_the_transform_is_kept_in_evaluation_only(layer, features, transforms):
    with torch.inference_mode():
        first = layer(features)
    assert torch.equal(layer(features), first)
    assert len(transforms) == 1
    assert torch.equal(layer.train()(features), first)
    layer.eval()(features)
    assert len(transforms) == 3


@without_kernels
@torch.no_grad()
def test_copies_and_pickles_leave_the_transform_behind(layer, features, transforms):
    size = len(pickle.dumps(layer))
    expected = layer(features)
    assert len(pickle.dumps(layer)) < 1.1 * size
    for twin in copy.deepcopy(layer), pickle.loads(pickle.dumps(layer)):
        assert torch.equal(twin(features), expected)
    assert len(transforms) == 3
