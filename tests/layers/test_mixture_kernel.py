"""The fast form of EM and VB routing: its sizes, its memory, and edits to what it stands for."""

import copy
import inspect
import textwrap

import pytest
import torch
from torch.testing import assert_close

from capsnet.layers import (
    Capsules,
    ClassCapsules,
    ConvCapsules,
    DenseCapsules,
    EMRouting,
    VBRouting,
    recheck_fast_forms,
    windows,
)
from capsnet.layers.fast import forms
from capsnet.layers.routing import mixture

LAYERS = {  # and the poses of one sample. The outputs fill part of a vector, one, or several
    "matrices": (lambda r: ConvCapsules(3, 16, 19, 16, 3, 2, 1, r, matrix=True), (6, 5, 3, 16)),
    "gaps": (lambda r: ConvCapsules(2, 16, 16, 16, 1, 2, 0, r, matrix=True), (3, 4, 2, 16)),
    "3×3": (lambda r: ConvCapsules(2, 9, 1, 9, 2, 1, 0, r, matrix=True), (3, 3, 2, 9)),
    "volume, transposed": (
        lambda r: ConvCapsules(2, 4, 3, 4, (2, 1, 3), 2, 0, r, transposed=True),
        (2, 3, 2, 2, 4),
    ),
    "classes": (lambda r: ClassCapsules((2, 3), 4, 16, 5, 16, r, matrix=True), (2, 3, 4, 16)),
    "vectors": (lambda r: DenseCapsules(20, 8, 10, 16, r), (20, 8)),
}


@pytest.fixture(autouse=True)
def fresh(compiled):
    torch.manual_seed(0)
    recheck_fast_forms()


def pair(name="matrices", kind=EMRouting, batch=3, dtype=torch.float64):
    make, shape = LAYERS[name]
    fast = make(kind()).to(dtype)
    plain = copy.deepcopy(fast)
    plain.fast = False
    poses, activations = torch.randn(batch, *shape), torch.rand(batch, *shape[:-1])
    return fast, plain, Capsules(*(x.to(dtype).requires_grad_() for x in (poses, activations)))


def results(layer, inputs, twice=False):
    output = layer(inputs)
    total = sum((x * torch.arange(x.numel()).view_as(x).sin()).sum() for x in output)
    wanted = [*inputs, *layer.parameters()]
    grads = torch.autograd.grad(total, wanted, create_graph=twice)
    if twice:
        grads = torch.autograd.grad(grads[0].square().sum(), wanted, materialize_grads=True)
    return [*output, *grads, *layer.buffers()]


@pytest.mark.parametrize("kind", [EMRouting, VBRouting])
@pytest.mark.parametrize("name", LAYERS)
def test_the_kernel_gives_the_plain_results(name, kind):
    fast, plain, inputs = pair(name, kind, batch=3 if name == "matrices" else 35)
    assert forms.routing_in_use(fast, inputs) == forms.COMPILED
    assert_close(results(fast, inputs), results(plain, inputs), rtol=1e-6, atol=1e-7)


def test_float32_keeps_a_small_variance_around_a_large_mean():
    fast, plain, inputs = pair("classes", dtype=torch.float32)
    fast.offsets += 300
    output, exact = fast(inputs), plain.double()(inputs)
    assert_close(output.activations, exact.activations.float(), rtol=0, atol=1e-5)


def test_second_derivatives():
    fast, plain, inputs = pair()
    assert_close(results(fast, inputs, True), results(plain, inputs, True), rtol=1e-6, atol=1e-6)


def test_threads_do_not_change_the_result():
    fast, _, inputs = pair(batch=9, dtype=torch.float32)
    before, found = torch.get_num_threads(), []
    try:
        for threads in 1, 3:
            torch.set_num_threads(threads)
            found.append(results(fast, inputs)[:5])
    finally:
        torch.set_num_threads(before)
    assert_close(*found, rtol=1e-5, atol=1e-6)


def test_the_votes_are_never_kept():
    fast, plain, inputs = pair()
    fast(inputs)  # its comparison with the plain form is over
    votes = fast.votes(inputs.poses).numel()

    def largest(layer):
        sizes = []
        with torch.autograd.graph.saved_tensors_hooks(lambda x: sizes.append(x.numel()), id):
            layer(inputs)
        return max(sizes)

    assert largest(plain) == votes
    assert largest(fast) < votes / 4


def test_nan_reaches_the_output():
    fast, _, inputs = pair(dtype=torch.float32)
    inputs.poses.data[1, 2, 2, 0, 0] = torch.nan
    assert fast(inputs).activations.isnan().flatten(1).any(dim=1).tolist() == [False, True, False]


def test_an_own_m_step_takes_effect_and_stays_fast():
    class Spherical(EMRouting):
        def m_step(self, moments, iteration):
            gaussians, logits = super().m_step(moments, iteration)
            precision = gaussians.precision.mean(dim=2, keepdim=True)
            return gaussians._replace(precision=precision), logits

    fast, plain, inputs = pair(kind=Spherical)
    assert forms.routing_in_use(fast, inputs) == forms.COMPILED
    assert_close(results(fast, inputs), results(plain, inputs), rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("edit", ["agreement", "children", "steps", "votes"])
def test_an_edit_to_what_the_kernel_does_takes_effect(edit, monkeypatch, caplog):
    fast, plain, inputs = pair()
    before = fast(inputs)
    owner = {"agreement": mixture, "children": windows, "steps": EMRouting, "votes": ConvCapsules}
    old = getattr(owner[edit], edit)
    new = {
        "agreement": lambda *arguments: old(*arguments) / 2,
        "children": lambda *arguments: old(*arguments).flip(1),
        "steps": lambda self, votes, *others: old(self, 2 * votes, *others),
        "votes": lambda self, u: old(self, u).tanh(),
    }
    monkeypatch.setattr(owner[edit], edit, new[edit], raising=False)
    assert_close(fast(inputs), plain(inputs))
    assert not torch.allclose(fast(inputs).poses, before.poses)
    assert "runs its plain form" in caplog.text


@pytest.mark.parametrize("kind", [EMRouting, VBRouting])
@pytest.mark.parametrize("name", ["matrices", "classes"])
@pytest.mark.parametrize(
    "step",
    [
        "agreement(squares, gaussians) / getattr(self, 'temperature', 1)",
        "agreement(squares, gaussians) * (1 if self.training else 0.1)",
        "agreement(squares, gaussians._replace(precision=gaussians.precision.clamp(max=1000)))",
    ],
)
def test_an_e_step_that_is_edited_in_place_runs(step, name, kind, monkeypatch):
    source = textwrap.dedent(inspect.getsource(mixture.MixtureRouting.steps))
    edited = {}
    exec(source.replace("agreement(squares, gaussians)", step), vars(mixture), edited)
    monkeypatch.setattr(mixture.MixtureRouting, "steps", edited["steps"])
    fast, _, inputs = pair(name, kind)
    fast.eval().routing.temperature = 100
    assert forms.routing_in_use(fast, inputs) == "the plain form"


def test_own_transformations_that_both_forms_read_stay_fast():
    class Negated(ConvCapsules):
        def transforms(self):
            return -super().transforms()

    fast, plain, inputs = pair()
    fast.__class__ = plain.__class__ = Negated
    assert forms.routing_in_use(fast, inputs) == forms.COMPILED
    assert_close(results(fast, inputs), results(plain, inputs), rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("name", ["weigh", "squares_about", "full_precision", "__call__"])
def test_a_patch_that_changes_no_result_still_runs(name, monkeypatch, caplog):
    fast, _, inputs = pair()
    fast(inputs)
    owner, calls = EMRouting if name == "__call__" else mixture, []
    old = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *a, **k: calls.append(name) or old(*a, **k))
    fast(inputs)
    assert calls
    assert len(caplog.messages) == 1


def test_a_patch_that_only_the_fast_form_would_read_is_noticed(monkeypatch):
    fast, plain, inputs = pair("vectors")
    fast(inputs)
    monkeypatch.setattr(DenseCapsules, "transforms", lambda layer: 2 * layer.weight)
    assert_close(fast(inputs), plain(inputs))
