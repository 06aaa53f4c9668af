"""What each later routing promises whatever its input, and what the grid layers refuse."""

import copy

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from capsnet.errors import InputError
from capsnet.layers import (
    Capsules,
    CapsuleStack,
    ClassCapsules,
    ConvCapsules,
    DenseCapsules,
    DynamicRouting,
    EMRouting,
    InvertedAttentionRouting,
    RandomRouting,
    SelfRouting,
    VBRouting,
    squash,
)
from capsnet.layers.geometry import Geometry
from capsnet.layers.routing.mixture import weigh
from capsnet.layers.windows import Windows, softmax

KINDS = [EMRouting, VBRouting, SelfRouting, InvertedAttentionRouting, RandomRouting]
every_kind = pytest.mark.parametrize("kind", KINDS)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def capsules(*shape):
    return Capsules(torch.randn(shape).double(), torch.rand(shape[:-1]).double())


def shaken(layer):
    for parameter in layer.parameters():
        parameter.data.normal_(std=0.5)
    return layer.double().eval()


def built(kind, **options):
    """For votes [B,6,3,4] from poses [B,6,5]."""
    return DenseCapsules(6, 5, 3, 4, kind(**options)).double().routing


@every_kind
def test_reordering_the_inputs_with_their_weights_changes_nothing(kind):
    layer, inputs = shaken(DenseCapsules(7, 5, 3, 4, kind())), capsules(2, 7, 5)
    order, twin = torch.randperm(7), copy.deepcopy(layer)
    state = layer.state_dict()
    twin.load_state_dict({k: v[order] if v.shape[:1] == (7,) else v for k, v in state.items()})
    assert_close(twin(Capsules(*(x[:, order] for x in inputs))), layer(inputs))


@every_kind
def test_in_evaluation_a_sample_does_not_depend_on_its_batch(kind):
    layer, inputs = shaken(ConvCapsules(2, 4, 3, 4, routing=kind())), capsules(3, 4, 5, 2, 4)
    alone = Capsules.of(layer(Capsules(*(x[1:2] for x in inputs))))
    assert_close(list(alone), [x[1:2] for x in Capsules.of(layer(inputs))])


@every_kind
@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize(("pose", "activation"), [(1.0, 0.5), (0.0, 0.5), (1.0, 0.0), (0.0, 0.0)])
def test_equal_votes_and_absent_inputs_have_finite_gradients(kind, fast, pose, activation):
    layer = ConvCapsules(2, 4, 3, 4, routing=kind(), matrix=True, fast=fast)
    nn.init.ones_(layer.weight)
    inputs = Capsules(torch.full((2, 4, 4, 2, 4), pose), torch.full((2, 4, 4, 2), activation))
    wanted = [*(x.requires_grad_() for x in inputs), *layer.parameters()]
    total = sum((x * torch.randn_like(x)).sum() for x in Capsules.of(layer(inputs)))
    assert total.isfinite()
    assert all(x.isfinite().all() for x in torch.autograd.grad(total, wanted))


def test_em_ignores_an_absent_input():
    routing, inputs, votes = built(EMRouting), capsules(2, 6, 5), torch.randn(2, 6, 3, 4).double()
    inputs.activations[:, 2] = 0
    moved = votes.clone()
    moved[:, 2] += 50
    assert_close(routing(moved, inputs), routing(votes, inputs))


def test_em_follows_a_shift_of_one_outputs_votes():
    routing, inputs, votes = built(EMRouting), capsules(2, 6, 5), torch.randn(2, 6, 3, 4).double()
    shift = 5 * torch.randn(3, 4).double()
    poses, activations = routing(votes, inputs)
    assert_close(routing(votes + shift, inputs), Capsules(poses + shift, activations))


def test_equal_votes_have_the_floor_as_their_variance():
    votes = torch.randn(2, 3, 1, 4).double().expand(-1, -1, 6, -1)
    moments, _ = weigh(votes, torch.rand(2, 6, 3).double())
    gaussians, _ = built(EMRouting).m_step(moments, 1)
    assert_close(1 / gaussians.precision, torch.full((2, 3, 4), 0.0005).double())


def test_vb_falls_back_on_its_prior():
    routing, votes = built(VBRouting), torch.randn(2, 3, 6, 4).double()
    prior, _ = routing.m_step(weigh(votes, torch.zeros(2, 6, 3).double())[0], 1)
    assert not prior.mean.any()
    assert (prior.precision == 5).all()  # ν = E + 1, over S = 1

    moments, _ = weigh(votes[:, :, :1].expand_as(votes), torch.rand(2, 6, 3).double())
    gaussians, _ = routing.m_step(moments, 1)
    assert_close(gaussians.mean, votes[:, :, 0] * moments.mass / (1 + moments.mass))
    assert ((5 + moments.mass) / gaussians.precision >= 1).all()


def test_vb_keeps_one_set_of_statistics_for_each_pass():
    layer = DenseCapsules(6, 5, 3, 4, VBRouting(), fast=False).double()
    poses, activations = layer(capsules(50, 6, 5))
    assert layer.routing.pose_norm.num_batches_tracked == 1
    for values, axes in (poses, (0, 2)), (activations.logit(), 0):
        assert_close(values.mean(dim=axes), torch.zeros(3).double())


def test_self_routing_shares_out_the_activations():
    routing, inputs, votes = built(SelfRouting), capsules(2, 6, 5), torch.randn(2, 6, 3, 4).double()
    assert_close(routing(votes, inputs).activations, torch.full((2, 3), 1 / 3).double())
    output = shaken(routing)(votes, inputs)
    assert_close(output.activations.sum(dim=1), torch.ones(2).double())
    assert_close(routing(votes, inputs._replace(activations=inputs.activations / 7)), output)

    others = capsules(2, 6, 5)
    others.poses[:, 0] = inputs.poses[:, 0]
    ((coupling, _),), ((same, _),) = routing.steps(votes, inputs), routing.steps(-votes, others)
    assert_close(same[:, 0], coupling[:, 0])


def test_inverted_attention_starts_normalised():
    poses = built(InvertedAttentionRouting)(10 * torch.randn(2, 6, 3, 4).double()).poses
    variance, mean = torch.var_mean(poses, dim=2, correction=0)
    assert_close(
        [mean, variance], [torch.zeros_like(mean), torch.ones_like(mean)], atol=1e-4, rtol=0
    )


@pytest.mark.parametrize(("depth", "iterations"), [(1, 3), (2, 1), (2, 2)])
def test_concurrent_differs_only_with_several_layers_and_iterations(depth, iterations):
    routing = InvertedAttentionRouting(iterations)
    layers = [shaken(ConvCapsules(3, 4, 3, 4, 2, routing=routing)) for _ in range(depth)]
    inputs = capsules(2, 3, 3, 3, 4)
    concurrent, sequential = (CapsuleStack(*layers, concurrent=c)(inputs) for c in (True, False))
    assert torch.allclose(concurrent.poses, sequential.poses) == (1 in (depth, iterations))


def test_random_couplings_are_new_in_training_and_ignore_the_votes():
    routing, votes = built(RandomRouting), torch.randn(2, 6, 3, 4).double()
    ((first, _),), ((second, _),) = routing.steps(votes), routing.steps(votes)
    assert not torch.allclose(first, second)
    assert not torch.allclose(first[0], first[1])
    ((first, _),), ((second, _),) = routing.eval().steps(votes), routing.steps(3 * votes + 1)
    assert torch.equal(first, second)


@pytest.mark.parametrize(("size", "stride"), [(3, 1), (3, 2), (2, 3)])
def test_each_seen_childs_couplings_sum_to_one(size, stride):
    windows = Windows(2, (8, 7), Geometry.of(2, size, stride))
    rows, columns = windows.positions
    coupling = softmax(windows, 300 * torch.randn(3 * rows * columns, size * size * 2, 5).double())
    by_window = coupling.sum(dim=2).view(3, rows * columns, size * size, 2).permute(0, 3, 2, 1)
    totals, seen = (
        nn.functional.fold(x.flatten(1, 2), (8, 7), size, stride=stride)
        for x in (by_window, torch.ones_like(by_window))
    )
    assert_close(totals, (seen > 0).double())


def test_windows_that_do_not_overlap_do_not_compete():
    agreement = torch.randn(2 * 4, 9 * 2, 5)
    assert_close(
        softmax(Windows(2, (6, 6), Geometry.of(2, 3, 3)), agreement), agreement.softmax(dim=2)
    )


def test_a_routing_of_votes_alone_works_on_a_grid():
    class Mean(nn.Module):
        def forward(self, inputs):  # the first parameter is the votes, whatever its name
            return squash(inputs.mean(dim=1))

    layer, u = ConvCapsules(2, 4, 3, 6, 2, routing=Mean()), torch.randn(2, 3, 5, 2, 4)
    votes = torch.einsum("bid,idje->bije", u[:, 1:, 2:4].flatten(1, 3), layer.weight)
    assert_close(layer(u)[:, 1, 2], squash(votes.mean(dim=1)))


def test_a_subclass_whose_steps_take_no_softmax_still_runs():
    class Own(DynamicRouting):
        def steps(self, votes):
            yield from super().steps(2 * votes)

    layer = ConvCapsules(2, 4, 3, 6, 2, routing=Own())
    assert layer(torch.randn(2, 3, 3, 2, 4)).shape == (2, 2, 2, 3, 6)


@pytest.mark.parametrize("kind", [DynamicRouting, *KINDS])
def test_an_override_that_passes_its_arguments_on_changes_nothing(kind):
    class Wrapped(kind):
        def build(self, *arguments, **named):
            getattr(super(), "build", lambda *_: None)(*arguments, **named)

        def forward(self, *arguments, **named):
            return super().forward(*arguments, **named)

    base, wrapped = (shaken(ConvCapsules(2, 4, 3, 4, 2, routing=k())) for k in (kind, Wrapped))
    wrapped.load_state_dict(base.state_dict())
    inputs = capsules(2, 3, 3, 2, 4)
    assert_close(wrapped(inputs), base(inputs))


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: ConvCapsules(2, 8, 3, 8, matrix=True), "square number"),
        (lambda: ConvCapsules(2, 4, 3, 4, padding=-1), "padding"),
        (lambda: ConvCapsules(2, 4, 3, 4)(torch.ones(2, 18, 4)), r"\[B, rows, columns, 2, 4\]"),
        (lambda: ConvCapsules(2, 4, 3, 4)(torch.ones(1, 2, 5, 2, 4)), "2×5 grid"),
        (lambda: ConvCapsules(2, 4, 3, 4)((1, 2)), "tensor or Capsules"),
        (lambda: ClassCapsules(3, 2, 4, 5, 4), "grid must be"),
        (
            lambda: ClassCapsules((3, 3), 2, 4, 5, 4)(torch.ones(1, 3, 4, 2, 4)),
            r"\[B, 3, 3, 2, 4\]",
        ),
        (
            lambda: DenseCapsules(3, 2, 2, 2)(Capsules(*torch.ones(2, 1, 3, 2))),
            r"activations \[1, 3\]",
        ),
        (lambda: CapsuleStack(DenseCapsules(3, 2, 2, 2), concurrent=True), "DynamicRouting cannot"),
        (lambda: DenseCapsules(3, 2, 2, 2, EMRouting(), squash=squash), "no `squash`"),
        (lambda: DenseCapsules(3, 2, 2, 2, VBRouting())(torch.ones(1, 3, 2)), "2 images"),
        (lambda: EMRouting(variance_floor=0), "variance_floor"),
    ],
)
def test_refusals(attempt, message):
    with pytest.raises(InputError, match=message):
        attempt()
