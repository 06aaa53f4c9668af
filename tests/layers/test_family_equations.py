"""The later routings, in each kind of layer, against loops written from their equations."""

from functools import partial

import pytest
import torch
from torch.testing import assert_close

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
)
from tests import reference_family as reference

GRID, TYPES, DIM = (3, 4), 2, 4
CONVOLUTIONS = {  # out_dim, kernel size, stride, padding, matrix
    "overlapping matrices": (4, 2, 1, 0, True),
    "padded vectors": (3, 3, 2, 1, False),
}
CLASSES = {"shared matrices": (4, True, True), "unshared vectors": (5, False, False)}
LAYERS = [*CONVOLUTIONS, *CLASSES]
close = partial(assert_close, rtol=1e-6, atol=1e-7)


class Case:
    """A layer with random weights, one sample, and the sample's votes by the reference."""

    def __init__(self, name, routing, fast=False, weighted=False):
        torch.manual_seed(0)
        self.poses = torch.randn(*GRID, TYPES, DIM, dtype=torch.float64, requires_grad=True)
        self.activations = torch.rand(*GRID, TYPES, dtype=torch.float64, requires_grad=True)
        if name in CONVOLUTIONS:
            dim, *window, matrix = CONVOLUTIONS[name]
            layer = ConvCapsules(TYPES, DIM, 3, dim, *window, routing, matrix=matrix, fast=fast)
            wire = partial(
                reference.conv_votes, size=window[0], stride=window[1], padding=window[2]
            )
        else:
            dim, matrix, shared = CLASSES[name]
            options = {"shared": shared, "coordinates": 3.0}
            layer = ClassCapsules(
                GRID, TYPES, DIM, 3, dim, routing, matrix=matrix, fast=fast, **options
            )
            wire = partial(reference.class_votes, **options, entries=(1, 3) if matrix else (0, 1))
        self.layer = layer.double().eval()
        for parameter in layer.parameters():
            parameter.data.normal_(std=0.5)
        poses = self.poses * self.activations[..., None] if weighted else self.poses
        self.votes, self.numbers = wire(poses, layer.weight)

    def inside(self, child):
        return all(0 <= place < side for place, side in zip(child, GRID, strict=False))

    def a(self, child):
        return self.activations[child] if self.inside(child) else 0.0

    def u(self, child):
        return self.poses[child] if self.inside(child) else self.poses.new_zeros(DIM)

    def compare(self, poses, activations=None):
        """Outputs and gradients, with the reference's in the order of row, column and type."""
        output = Capsules.of(self.layer(Capsules(self.poses[None], self.activations[None])))
        actual, expected = [output.poses.flatten()], [torch.cat(list(poses))]
        if activations is not None:
            actual.append(output.activations.flatten())
            expected.append(torch.stack(list(activations)).flatten())
        actual, expected = torch.cat(actual), torch.cat(expected)
        close(actual, expected)
        wanted, grad = (
            [self.poses, self.activations, *self.layer.parameters()],
            torch.randn_like(actual),
        )
        ours, theirs = (
            torch.autograd.grad(each, wanted, grad, materialize_grads=True)
            for each in (actual, expected)
        )
        close(ours, theirs, rtol=1e-5, atol=1e-6)


@pytest.fixture(params=[False, True], ids=["plain", "fast"])
def fast(request, caplog):
    if request.param:
        request.getfixturevalue("compiled")
    yield request.param
    assert not caplog.get_records("call")  # or the layer went plain


@pytest.mark.parametrize("name", LAYERS)
def test_em(name, fast):
    case = Case(name, routing := EMRouting(), fast)
    found = reference.em(case.votes, case.a, routing.beta_u[:, 0], routing.beta_a[:, 0]).values()
    case.compare((mu for mu, _ in found), (z.sigmoid() for _, z in found))


def test_em_with_its_scalings(fast):
    case = Case(LAYERS[0], routing := EMRouting(2, mean_mass=100, beta_a_scale=500), fast)
    betas = routing.beta_u[:, 0], 500 * routing.beta_a[:, 0]
    found = reference.em(case.votes, case.a, *betas, 2, mass_factor=100 * 3 / 8).values()
    case.compare((mu for mu, _ in found), (z.sigmoid() for _, z in found))


@pytest.mark.parametrize("name", LAYERS)
def test_vb(name, fast):
    case = Case(name, routing := VBRouting(), fast)
    norms = routing.pose_norm, routing.logit_norm
    for norm in norms:
        norm.running_mean.normal_(), norm.running_var.uniform_(1, 2)
    poses, logits = (
        [
            (each[part] - norm.running_mean[j]) / (norm.running_var[j] + 1e-5).sqrt()
            for (_, j), each in reference.vb(case.votes, case.a).items()
        ]
        for part, norm in enumerate(norms)
    )
    case.compare(poses, map(torch.sigmoid, logits))


@pytest.mark.parametrize("name", LAYERS)
def test_self_routing(name):
    case = Case(name, routing := SelfRouting())
    found = reference.self_routing(
        case.votes, case.numbers, case.u, case.a, routing.weight, routing.bias
    )
    case.compare(*zip(*found.values(), strict=True))


@pytest.mark.parametrize("name", LAYERS)
def test_inverted_attention(name):
    case, poses = Case(name, routing := InvertedAttentionRouting(3), weighted=True), None
    for _ in range(3):
        poses = reference.attention_iteration(case.votes, poses, *routing.norm.parameters())
    if name in CLASSES:
        logits = torch.stack([routing.readout.weight[0] @ pose for pose in poses.values()])
        case.compare(poses.values(), logits.exp() / logits.exp().sum())
    else:
        case.compare(poses.values(), torch.ones(len(poses), dtype=torch.float64))


@pytest.mark.parametrize("name", LAYERS)
def test_dynamic_routing(name):
    case = Case(name, DynamicRouting(), weighted=True)
    case.compare(reference.dynamic(case.votes).values())


@pytest.mark.parametrize("name", LAYERS)
def test_random_routing(name):
    case = Case(name, routing := RandomRouting(std=2), weighted=True)
    logits = {(i, j): 2 * routing.noise[n, j[1]] for (i, j), n in case.numbers.items()}
    case.compare(reference.dynamic(case.votes, logits, iterations=1).values())


def test_concurrent_routing_reads_the_iteration_before():
    torch.manual_seed(0)
    routing = InvertedAttentionRouting(3)
    layers = DenseCapsules(4, 3, 3, 5, routing), DenseCapsules(3, 5, 2, 4, routing)
    stack, u = CapsuleStack(*layers).double(), torch.randn(4, 3, dtype=torch.float64)
    layers[0].routing.readout = None  # as on a grid

    def iteration(layer, children, before):
        outputs = range(layer.out_capsules)
        votes = {
            (i, (0, j)): x @ layer.weight[i, :, j] for i, x in enumerate(children) for j in outputs
        }
        return reference.attention_iteration(votes, before, *layer.routing.norm.parameters())

    middle = iteration(layers[0], u, None)
    top = iteration(layers[1], middle.values(), None)
    for _ in range(2):
        middle, top = iteration(layers[0], u, middle), iteration(layers[1], middle.values(), top)
    close(stack(u[None]).poses[0], torch.stack(list(top.values())))


@pytest.mark.parametrize(
    ("kind", "means", "logits"),
    [
        (EMRouting, [[1.0, 0.362101], [0.677194, 1.0]], [0.008926, 0.002400]),
        (VBRouting, [[0.534589, 0.243521], [0.150007, 0.360995]], [-1.173187, -0.793281]),
    ],
)
def test_worked_values(kind, means, logits):
    """Worked out apart from both the library and the loops."""
    first, second = [[1, 0], [1, 1], [0, 2]], [[0, 1], [2, -1], [1, 1]]
    votes = torch.tensor([first, second], dtype=torch.float64).transpose(0, 1)[None]
    routing = kind()
    routing.build(3, 2, 2)
    routing.output = lambda poses, logits, iteration: (poses[0], logits[0])
    actual = routing.double()(votes, Capsules(None, torch.tensor([[1, 0.5, 0.25]])))
    assert_close(
        [x.float() for x in actual], [*map(torch.tensor, (means, logits))], atol=1e-6, rtol=0
    )
