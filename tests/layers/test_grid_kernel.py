"""The fast form of dynamic routing on grids: its sizes, options and memory, and edits around it."""

import copy

import pytest
import torch
from torch.testing import assert_close

from capsnet.layers import (
    ClassCapsules,
    ConvCapsules,
    DynamicRouting,
    exponential_squash,
    recheck_fast_forms,
    squash,
    votes,
    windows,
)
from capsnet.layers.fast import forms
from capsnet.layers.fast.kernels import grid
from capsnet.layers.geometry import Geometry
from tests.layers.compare import error, loss, results, threads

UP = {"stride": 2, "padding": "same", "transposed": True}
LAYERS = {  # and their input. The larger grids take several bands
    "per place": (lambda r: ConvCapsules(3, 7, 2, 9, 3, 1, 1, r), (3, 17, 19, 3, 7)),
    "summed": (lambda r: ConvCapsules(3, 7, 2, 9, 3, 2, 1, r, summed=True), (1, 61, 43, 3, 7)),
    "up": (lambda r: ConvCapsules(3, 7, 2, 9, routing=r, **UP), (1, 30, 21, 3, 7)),
    "summed, up": (
        lambda r: ConvCapsules(3, 7, 2, 9, routing=r, summed=True, **UP),
        (2, 9, 11, 3, 7),
    ),
    "matrices": (lambda r: ConvCapsules(2, 4, 5, 4, 3, 2, 0, r, matrix=True), (2, 5, 6, 2, 4)),
    "classes": (lambda r: ClassCapsules((2, 3), 2, 4, 5, 4, r, matrix=True), (5, 2, 3, 2, 4)),
}


@pytest.fixture(autouse=True)
def fresh(compiled):
    torch.manual_seed(0)
    recheck_fast_forms()


def pair(name="per place", dtype=torch.float64, **routing):
    make, shape = LAYERS[name]
    fast = make(DynamicRouting(**routing)).to(dtype)
    plain = copy.deepcopy(fast)
    plain.fast = False
    return fast, plain, squash(torch.randn(shape, dtype=dtype) / 2)


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32], ids=str)
@pytest.mark.parametrize("name", LAYERS)
def test_the_kernel_gives_the_plain_results(name, dtype):
    fast, plain, u = pair(name, dtype)
    assert forms.routing_in_use(fast, u) == forms.COMPILED
    tolerance = 1e-10 if dtype == torch.float64 else 1e-4
    assert error(results(fast, u), results(plain.double(), u.double())) < tolerance
    with torch.no_grad():
        assert error([fast(u)], [plain(u.double())]) < tolerance


@pytest.mark.parametrize("name", ["per place", "summed"])
@pytest.mark.parametrize(
    "routing",
    [
        {"iterations": 1},
        {"iterations": 5},
        {"detach": True},
        {"bias": 0.1},
        {"squash": exponential_squash},
    ],
    ids=lambda each: next(iter(each)),
)
def test_the_routings_options(name, routing):
    fast, plain, u = pair(name, **routing)
    assert forms.routing_in_use(fast, u) == forms.COMPILED
    assert error(results(fast, u), results(plain, u)) < 1e-9


@pytest.mark.parametrize(
    ("name", "option", "runs"),
    [
        ("summed", "none_of_these", True),
        ("per place", "none_of_these", False),
        ("summed", "shared", False),
    ],
)
def test_an_option_without_a_kernel_runs_plain_and_says_so(name, option, runs, caplog):
    fast, plain, u = pair(name, **{option: True})
    assert error(results(fast, u), results(plain, u)) < 1e-9
    assert ("its kernel has no" in caplog.text) != runs


@pytest.mark.parametrize("name", ["per place", "summed"])
def test_second_derivatives(name):
    *layers, u = pair(name)
    found = []
    for layer in layers:
        (slope,) = torch.autograd.grad(loss(layer(u.requires_grad_())), u, create_graph=True)
        found.append(torch.autograd.grad(slope.square().sum(), [u, layer.weight]))
    assert error(*found) < 1e-8


@pytest.mark.parametrize("name", ["per place", "summed"])
def test_threads_do_not_change_a_bit(name):
    fast, _, u = pair(name, torch.float32)
    fast.norm, found = False, []  # which is torch's work
    for count in 1, 5:
        with threads(count):
            found.append(results(fast, u)[:2])
    assert_close(*found, rtol=0, atol=0)


@pytest.mark.parametrize("summed", [False, True])
@pytest.mark.parametrize("options", [{"padding": 4, "dilation": 4}, UP], ids=["dilated", "up"])
def test_bands_that_run_at_once_never_add_to_the_same_position(summed, options):
    cut = windows.Windows(1, (50, 70), Geometry.of(2, 3, **options))
    table, members, others = grid.plan(cut, summed, 2, 8, 64)
    assert members[members >= 0].sort().values.tolist() == list(range(2 * len(table)))
    assert len(members) > 4
    reached = []
    for band in members:
        own = band[band >= 0]
        ends = table[own % len(table)]
        reached.append((ends + (own // len(table) * others)[:, None])[ends < others].unique())
    for parity in 0, 1:
        together = torch.cat(reached[parity::2])
        assert len(together) == len(together.unique())


def test_nothing_larger_than_the_rounds_outputs_is_kept():
    fast, _, u = pair()
    output, sizes = fast(u), []  # its comparison with the plain form is over
    with torch.autograd.graph.saved_tensors_hooks(lambda x: sizes.append(x.numel()), id):
        fast(u)
    assert max(sizes) == 2 * output.numel()


def test_nan_stays_in_its_example():
    fast, _, u = pair(dtype=torch.float32)
    u[1, 0, 0, 0, 0] = torch.nan
    assert fast(u).isnan().flatten(1).any(dim=1).tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("name", "owner", "edited"),
    [
        ("per place", ConvCapsules, "votes"),
        ("per place", votes, "cast_votes"),
        ("summed", votes, "convolve"),
        ("classes", ClassCapsules, "votes"),
    ],
)
def test_an_edit_to_what_the_kernel_does_takes_effect(name, owner, edited, monkeypatch, caplog):
    fast, plain, u = pair(name)
    before, old = fast(u), getattr(owner, edited)
    monkeypatch.setattr(owner, edited, lambda *given, **named: old(*given, **named).tanh())
    assert_close(fast(u), plain(u))
    assert not torch.allclose(fast(u), before)
    assert "runs its plain form" in caplog.text
