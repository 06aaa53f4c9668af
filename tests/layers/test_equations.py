"""Both forms of each layer against the equations, for values and gradients."""

import pytest
import torch

from capsnet.errors import InputError
from capsnet.layers import (
    AttentionRouting,
    DenseCapsules,
    DynamicRouting,
    PrimaryCapsules,
    Stem,
    squash,
)
from capsnet.layers.fast import convolution, patches
from capsnet.models import CapsNet
from tests import reference
from tests.layers.compare import ALL, error, results, with_and_without_kernels


def check_both_forms(layer, x, equations, went_fast, *, fast_form=True):
    expected = results(layer.double(), x.double(), equations)
    for dtype, tolerance in (torch.float64, 1e-10), (torch.float32, 1e-3):
        for layer.fast in False, True:
            went_fast.clear()
            assert error(results(layer.to(dtype), x.to(dtype)), expected) < tolerance
            with torch.no_grad():
                assert error([layer(x.to(dtype))], expected[:1]) < tolerance
            assert bool(went_fast) == (layer.fast and fast_form)


def test_squash():
    s = torch.randn(4, 7, dtype=torch.float64) * torch.tensor([[1e-6], [0.3], [2], [1e4]])
    for actual, vector in zip(squash(s), s, strict=True):
        assert error([actual], [reference.squash(vector)]) < 1e-12


@with_and_without_kernels
@pytest.mark.parametrize(
    ("shape", "kernel"), [((8, 1, 13, 11), 9), ((9, 3, 7, 10), 4), ((8, 2, 5, 5), 5)]
)
def test_stem(shape, kernel, went_fast):
    layer = Stem(shape[1], 7, kernel)
    check_both_forms(
        layer, torch.randn(shape), lambda x: reference.stem(x, *layer.parameters()), went_fast
    )


def check_primary(height, width, kernel, stride, went_fast, *, fast_form=True, **options):
    layer = PrimaryCapsules(17, 2, 9, kernel, stride, **options)
    torch.nn.init.uniform_(layer.conv.bias, 0.1, 0.5)  # no capsule is all zero after a ReLU

    def equations(x):
        return reference.primary_capsules(x, *layer.parameters(), 9, stride, **options)

    features = torch.randn(9, 17, height, width).relu()
    check_both_forms(layer, features, equations, went_fast, fast_form=fast_form)


@pytest.mark.parametrize(
    ("compiled", "whole"),
    [(True, None), (False, True), (False, False)],
    indirect=["compiled"],
    ids=["kernels", "whole", "by_rows"],
)
@pytest.mark.parametrize(
    ("height", "width", "kernel", "stride"),
    [
        pytest.param(20, 20, 9, 2, id="paper"),
        pytest.param(19, 16, 9, 2, id="oblong"),
        pytest.param(21, 34, 9, 2, id="tiles_that_overhang"),
        pytest.param(14, 24, 9, 2, id="tiles_along_one_axis"),
        pytest.param(18, 19, 8, 2, id="even_kernel"),
        pytest.param(11, 10, 5, 1, id="stride_1"),
        pytest.param(27, 26, 11, 3, id="stride_3"),
    ],
)
def test_primary(height, width, kernel, stride, whole, went_fast, monkeypatch):
    monkeypatch.setattr(convolution, "WHOLE", 2**30 if whole else 0)
    check_primary(height, width, kernel, stride, went_fast)


@torch.no_grad()
def test_primary_on_an_image_or_two(went_fast, monkeypatch):
    monkeypatch.setattr(patches, "LARGE_KERNEL", 0)
    layer, features = PrimaryCapsules(6, 2, 5, 4, 3, scale=0.5), torch.randn(2, 6, 11, 14)
    expected = reference.primary_capsules(features, *layer.parameters(), 5, 3, scale=0.5)
    assert error([layer(features)], [expected]) < 1e-5
    assert went_fast == {"primary, few"}


def test_primary_with_relu_and_scale(went_fast):
    check_primary(17, 20, 9, 2, went_fast, relu=True, scale=0.25)


@pytest.mark.parametrize(
    ("size", "kernel", "stride"),
    [
        pytest.param(13, 11, 1, id="kernel_too_long_for_the_points"),
        pytest.param(9, 2, 3, id="stride_over_the_kernel"),
        pytest.param(9, 9, 2, id="one_output"),
        pytest.param(4, 1, 1, id="one_tap"),
    ],
)
def test_primary_stays_plain_where_no_products_are_saved(size, kernel, stride, went_fast):
    check_primary(size, size, kernel, stride, went_fast, fast_form=False)


@pytest.mark.parametrize(
    "options",
    [
        {"iterations": 1},
        {"iterations": 2},
        {},
        {"iterations": 5, "bias": 0.1},
        {"detach": True, "bias": 0.1},
        {"shared": True},
        {"shared": True, "detach": True},
        {"none_of_these": True},
        {"none_of_these": True, "iterations": 1},
        {"none_of_these": True, "shared": True, "bias": 0.1},
        {"none_of_these": True, "detach": True},
    ],
    ids=str,
)
def test_dense(options, went_fast):
    # Uneven parts of the inputs, and of the batch.
    layer = DenseCapsules(53, 5, 3, 6, DynamicRouting(**options), weight_std=0.5)
    if layer.routing.bias is not None:
        torch.nn.init.normal_(layer.routing.bias)

    def equations(u):
        return reference.dense_capsules(u, layer.weight, **options | {"bias": layer.routing.bias})

    check_both_forms(layer, squash(torch.randn(19, 53, 5)), equations, went_fast)


def test_attention(went_fast):
    layer = DenseCapsules(7, 5, 3, 6, AttentionRouting(), weight_std=0.8)
    assert not layer.routing.prior.any()
    torch.nn.init.normal_(layer.routing.prior, std=0.2)

    def equations(u):
        return reference.attention_capsules(u, layer.weight, layer.routing.prior)

    check_both_forms(layer, squash(torch.randn(8, 7, 5)), equations, went_fast, fast_form=False)


@pytest.mark.parametrize("size", [0, 1e-20, 1e4])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16], ids=str)
def test_attention_has_finite_gradients_at_any_size(size, dtype):
    layer = DenseCapsules(6, 3, 4, 5, AttentionRouting())
    votes = (size * torch.rand(2, 6, 4, 5)).to(dtype)
    assert all(value.isfinite().all() for value in results(layer.routing, votes))


@pytest.mark.parametrize("sizes", [(1, 1, 1, 1), (1, 3, 2, 4), (3, 1, 2, 1), (4, 2, 1, 3)], ids=str)
def test_dense_with_sizes_of_one(sizes, went_fast):
    layer = DenseCapsules(*sizes)
    u = torch.randn(5, *sizes[:2])
    check_both_forms(layer, u, lambda u: reference.dense_capsules(u, layer.weight), went_fast)


def test_votes_and_couplings_are_indexed_by_input_then_output():
    layer, u = DenseCapsules(7, 3, 4, 5).double(), torch.randn(2, 7, 3, dtype=torch.float64)
    votes = layer.votes(u)
    torch.testing.assert_close(votes[1, 6, 2], u[1, 6] @ layer.weight[6, :, 2])
    (_, first), (coupling, _), _ = layer.routing.steps(votes)
    torch.testing.assert_close(coupling[1, 6], (votes[1, 6] * first[1]).sum(1).softmax(0))


def test_the_papers_model_agrees_at_full_width(went_fast):
    model = CapsNet(decoder=None)
    # A ReLU input that rounds to the other side of zero would change a gradient by a whole step.
    images = torch.rand(8, 1, 28, 28).round()
    model.stem.conv.weight.data.mul_(256).round_().div_(256)
    fast = results(model, images, lambda x: model(x).capsules)
    assert went_fast == ALL
    model.stem.fast = model.primary.fast = model.classes.fast = False
    assert error(fast, results(model, images, lambda x: model(x).capsules)) < 1e-3


def test_zero_capsules_have_finite_gradients_in_the_fast_routing(went_fast):
    values = results(DenseCapsules(6, 3, 4, 5), torch.zeros(4, 6, 3))
    assert went_fast
    assert all(value.isfinite().all() for value in values)


@pytest.mark.parametrize("shape", [(8, 7, 3), (8, 6, 4), (8, 18)], ids=str)
def test_dense_names_a_wrong_shape(shape):
    with pytest.raises(InputError, match=r"\[B, 6, 3\]"):
        DenseCapsules(6, 3, 4, 5)(torch.zeros(shape))
