"""The hand-written backward passes serve every use of autograd that the plain forms do."""

import pytest
import torch
from torch.autograd import forward_ad
from torch.utils.checkpoint import checkpoint

from capsnet.layers import PrimaryCapsules
from tests.layers.compare import (
    ALL,
    IN_TORCH,
    error,
    images,
    loss,
    network,
    results,
    threads,
    twins,
    with_and_without_kernels,
)


def gradient_penalty(model, x):
    (slope,) = torch.autograd.grad(loss(model(x.requires_grad_())), x, create_graph=True)
    return torch.autograd.grad(slope.square().sum(), [x, *model.parameters()])


def backward_twice(model, x):
    value = loss(model(x))
    value.backward(retain_graph=True)
    value.backward()
    return [p.grad for p in model.parameters()]


def image_gradient_of_a_frozen_model(model, x):
    with torch.inference_mode():  # nothing made here may end up in a graph
        model.eval().requires_grad_(False)(x)
    return results(model, x)


def frozen_stem(model, x):
    model[0].requires_grad_(False)
    return torch.autograd.grad(loss(model(x)), list(model[1:].parameters()))


def batched_jacobian(model, x):
    return [torch.autograd.functional.jacobian(lambda x: model(x)[0, 0], x, vectorize=True)]


def checkpointed(model, x):
    return results(model, x, lambda x: checkpoint(model, x, use_reentrant=False))


def edited_output(model, x):
    return results(model, x, lambda x: model[2](model[1](model[0](x)).mul_(2)).add_(1))


def func_grad(model, x):
    return [torch.func.grad(lambda x: loss(model(x)))(x)]


def func_vmap(model, x):
    return [torch.func.vmap(model)(torch.stack([x, 1 - x]))]


def inside_vmap_over_something_else(model, x):
    return [torch.func.vmap(lambda scale: scale * model(x))(torch.tensor([1.0, 2.0]))]


def forward_mode(model, x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(model(forward_ad.make_dual(x, x.cos())))


def check(use, **routing):
    (fast, plain), x = twins(**routing), images(dtype=torch.float64)
    assert error(use(fast.double(), x.clone()), use(plain.double(), x.clone())) < 1e-9


@pytest.mark.parametrize(
    "use",
    [
        backward_twice,
        image_gradient_of_a_frozen_model,
        frozen_stem,
        batched_jacobian,
        checkpointed,
        edited_output,
        gradient_penalty,
    ],
)
@with_and_without_kernels
def test_through_the_fast_forms(use, went_fast, compiled):
    check(use)
    assert went_fast == (ALL if compiled else IN_TORCH)


@pytest.mark.parametrize("routing", [{"detach": True}, {"shared": True, "bias": 0.1}], ids=str)
def test_double_backward(routing, went_fast):
    check(gradient_penalty, **routing)
    assert went_fast == ALL


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")  # forward mode loads scripted formulas
@pytest.mark.parametrize(
    "use", [func_grad, func_vmap, inside_vmap_over_something_else, forward_mode]
)
def test_function_transforms(use):
    check(use)


def edited_before_backward(layer, x):
    value = loss(layer(x.requires_grad_()))
    with torch.no_grad():
        next(layer.parameters()).mul_(2)
    return torch.autograd.grad(value, [x, *layer.parameters()])


def test_editing_weights_before_backward_is_an_error(went_fast):
    # 32 channels fill whole blocks on every processor, so the kernel holds the weights themselves.
    for layer, shape in (PrimaryCapsules(32, types=4), (32, 20, 20)), (network()[2], (72, 8)):
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            edited_before_backward(layer, torch.rand(8, *shape))
    assert went_fast == {"primary", "dense"}


def test_editing_weights_before_backward_leaves_a_padded_copy_alone(went_fast):
    layer, x = PrimaryCapsules(17, types=3), torch.rand(8, 17, 20, 20)
    _, *expected = results(layer, x)
    assert error(edited_before_backward(layer, x), expected) == 0
    assert went_fast == {"primary"}


@with_and_without_kernels
def test_results_repeat_bit_for_bit_on_two_threads(went_fast, compiled):
    model, x = network(), images(33)
    with threads(2):
        assert error(results(model, x), results(model, x)) == 0
    assert went_fast == (ALL if compiled else IN_TORCH)
