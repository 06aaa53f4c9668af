"""What a user edits or patches takes effect, on the fast path too."""

import importlib
import random
import shutil
import sys
from collections import deque
from functools import partial
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import capsnet
from capsnet.errors import InputError
from capsnet.layers import (
    AttentionRouting,
    DenseCapsules,
    DynamicRouting,
    exponential_squash,
    recheck_fast_forms,
    squash,
)
from capsnet.layers.fast import agreement
from capsnet.layers.routing import dynamic
from capsnet.models import CapsNet, EfficientCapsNet
from tests.analysis.examples import MeanRouting
from tests.layers.compare import ALL, error, images, network, results, twins

ROUTING, AGREEMENT = "routing/dynamic.py", "            if remaining:\n"
EARLY_EXIT = """\
                if agreement.abs().mean() < 10:
                    return
                if self.shared:"""
EDITS = {  # the file, the text, what it becomes, and the layer that must go plain
    "softmax": (ROUTING, "logits.softmax(dim=1)", "(2 * logits).softmax(dim=1)", "Dense"),
    "sigmoid": (ROUTING, "logits.softmax(dim=1)", "logits.sigmoid()", "Dense"),
    "agreement": (ROUTING, "logits + (agreement", "logits + 2 * (agreement", "Dense"),
    "clamp": (ROUTING, "couple(logits, self", "couple(logits.clamp(max=3), self", "Dense"),
    "gradient": (ROUTING, "output.to(votes.dtype)", "output.detach()", "Dense"),
    "state": (ROUTING, AGREEMENT, f"            self.seen = coupling\n{AGREEMENT}", "Dense"),
    "early exit": (ROUTING, "                if self.shared:", EARLY_EXIT, "Dense"),
    "squash": ("squash.py", "(1 + norm.square())", "(0.5 + norm.square())", None),
    "batch squash": ("squash.py", "norm.square())", "norm.square() + norm.mean(0))", None),
    "votes": ("dense.py", "u, self.weight)\n", "u, self.weight).tanh()\n", "Dense"),
    "weights": ("dense.py", "u, self.weight)\n", "u, self.weight.clamp(-5, 5))\n", "Dense"),
    "activation": ("stem.py", ".relu_()", ".tanh()", "Stem"),
    "relu6": ("stem.py", ".relu_()", ".clamp(0, 6)", "Stem"),
    "primary": ("primary.py", "maps.permute(0, 2, 3, 1)", "maps.permute(0, 3, 2, 1)", "Primary"),
}


@pytest.fixture(autouse=True)
def nothing_compared_yet():
    recheck_fast_forms()


@pytest.fixture
def edited(tmp_path, monkeypatch):
    """Import the models from a copy of the package in which one line is changed."""
    ours = {name: module for name, module in sys.modules.items() if name.startswith("capsnet")}

    def load(file, old, new):
        skipped = shutil.ignore_patterns("*.ckpt", "*.npz", "__pycache__")
        shutil.copytree(Path(capsnet.__file__).parent, tmp_path / "capsnet", ignore=skipped)
        path = tmp_path / "capsnet/layers" / file
        assert path.read_text().count(old) == 1
        path.write_text(path.read_text().replace(old, new))
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.setattr(sys, "meta_path", [*sys.meta_path])
        for name in ours:
            del sys.modules[name]
        return importlib.import_module("capsnet.models")

    yield load
    for name in [name for name in sys.modules if name.startswith("capsnet")]:
        del sys.modules[name]
    sys.modules.update(ours)


def capsules_and_gradients(kind, fast, x):
    torch.manual_seed(1)
    model = kind(stem_channels=16, primary_types=2, decoder=None, class_std=2, fast=fast).double()
    return results(model, x, lambda x: model(x).capsules)


@pytest.mark.parametrize(("file", "old", "new", "layer"), EDITS.values(), ids=EDITS)
def test_an_edited_line_reaches_both_paths(edited, caplog, file, old, new, layer):
    x = 30 * images(64, torch.float64)
    unedited = capsules_and_gradients(CapsNet, False, x)
    kind = edited(file, old, new).CapsNet
    fast, plain, again = (capsules_and_gradients(kind, fast, x) for fast in (True, False, True))
    assert error(fast, plain) < 1e-9
    assert error(again, plain) < 1e-9
    assert error(unedited, plain) > 1e-6 or "self.seen" in new
    assert [message[:4] for message in caplog.messages] == ([layer[:4]] if layer else [])


def test_a_patch_after_the_first_call_is_noticed_and_so_is_its_end(went_fast, caplog):
    (fast, plain), x = twins(), images()
    unpatched = results(fast, x)
    assert went_fast == ALL
    went_fast.clear()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dynamic, "couple", lambda logits, _: (3 * logits).softmax(dim=1))
        assert (
            error(results(fast, x), results(plain, x)) < 1e-3 < error(results(fast, x), unpatched)
        )
    assert went_fast == ALL - {"dense"}
    assert caplog.text.count("skip its own") == 1
    fast(x)
    assert went_fast == ALL


def test_a_patched_helper_of_a_module_is_noticed(monkeypatch, caplog):
    (fast, plain), x = twins(), images()
    fast(x)
    monkeypatch.setattr(dynamic, "full_precision", lambda total: 2 * total)
    assert error(results(fast, x), results(plain, x)) < 1e-3
    assert caplog.text.count("other outputs") == 1


def test_a_patch_that_changes_nothing_at_first_takes_effect_later(monkeypatch):
    (fast, plain), x, temperature = twins(), images(), 1
    monkeypatch.setattr(dynamic, "couple", lambda logits, _: (logits / temperature).softmax(dim=1))
    fast(x)
    temperature = 0.2
    assert error(results(fast, x), results(plain, x)) < 1e-3


def test_a_setting_in_a_dict_is_noticed(monkeypatch):
    (fast, plain), x, votes = twins(), images(), DenseCapsules.votes
    fast[2].settings = plain[2].settings = settings = {"gain": 1}
    monkeypatch.setattr(DenseCapsules, "votes", lambda own, u: votes(own, u) * own.settings["gain"])
    fast(x)
    settings["gain"] = 3
    assert error(results(fast, x), results(plain, x)) < 1e-3


def test_a_patched_method_of_a_class_is_noticed(monkeypatch):
    (fast, plain), x = twins(), images()
    fast(x)
    votes = DenseCapsules.votes
    monkeypatch.setattr(DenseCapsules, "votes", lambda layer, u: votes(layer, u) / 2)
    assert error(results(fast, x), results(plain, x)) < 1e-3


def test_an_edit_that_needs_all_of_the_papers_capsules_is_noticed(monkeypatch, went_fast):
    def longest_thousand(layer, u, votes=DenseCapsules.votes):
        lengths = u.norm(dim=2, keepdim=True)
        least = lengths.topk(min(1000, u.shape[1]), dim=1).values[:, -1:]
        return votes(layer, u * (lengths >= least))

    monkeypatch.setattr(DenseCapsules, "votes", longest_thousand)
    DenseCapsules(1152, 8, 10, 16)(torch.rand(8, 1152, 8))
    assert not went_fast


@pytest.mark.parametrize("kept", [torch.zeros(()), {}, deque()], ids=type)
def test_an_edit_that_stores_a_value_is_noticed(monkeypatch, went_fast, kept):
    def storing(layer, u, votes=DenseCapsules.votes):
        if isinstance(kept, torch.Tensor):
            layer.kept = u.sum()
        elif isinstance(kept, dict):
            layer.kept["total"] = u.sum()
        else:
            layer.kept.append(1)
        return votes(layer, u)

    monkeypatch.setattr(DenseCapsules, "votes", storing)
    layer = DenseCapsules(6, 4, 3, 4)
    layer.kept = kept
    layer(torch.rand(8, 6, 4))
    assert not went_fast


def test_a_patch_to_torch_is_noticed_after_a_recheck(monkeypatch):
    (fast, plain), x = twins(), images()
    fast(x)
    monkeypatch.setattr(torch, "einsum", lambda *args, einsum=torch.einsum: einsum(*args) / 2)
    recheck_fast_forms()
    assert error(results(fast, x), results(plain, x)) < 1e-3


def test_a_subclass_goes_plain_and_says_so_once(caplog, went_fast):
    layer = DenseCapsules(6, 4, 3, 4, type("Mine", (DynamicRouting,), {})())
    for _ in range(2):
        layer(torch.rand(8, 6, 4))
    assert len(caplog.messages) == 1
    assert not went_fast


def test_dropout_that_only_training_has_is_noticed(monkeypatch, went_fast):
    votes = DenseCapsules.votes
    dropped = lambda layer, u: torch.dropout(votes(layer, u), 1e-9, layer.training)  # noqa: E731
    monkeypatch.setattr(DenseCapsules, "votes", dropped)
    model, x = network().eval(), images()
    model(x)
    assert "dense" in went_fast
    went_fast.clear()
    model.train()(x)
    assert "dense" not in went_fast


@pytest.mark.parametrize(
    "call",
    [
        lambda model, x: model(x),
        torch.inference_mode()(lambda model, x: model(x)),
        lambda model, x: checkpoint(model, x, use_reentrant=False).sum().backward(),
    ],
    ids=["training", "inference", "checkpointing"],
)
def test_the_comparison_passes_and_leaves_no_trace(call, went_fast, caplog):
    model, x = network(bias=0.1), images()
    before = torch.get_rng_state(), random.getstate()
    call(model, x)
    assert torch.equal(torch.get_rng_state(), before[0])
    assert random.getstate() == before[1]
    assert went_fast == ALL
    assert not caplog.messages


def test_layers_are_compared_once_for_all_their_copies(monkeypatch):
    network()(images())
    monkeypatch.setattr(agreement, "_difference", lambda *_: pytest.fail("compared again"))
    assert network()(images(9)).shape == (9, 5, 4)


def test_a_private_attribute_that_torch_has_lost_means_the_plain_form(monkeypatch, went_fast):
    monkeypatch.delattr(torch._C, "_has_storage")
    assert network()(images()).shape == (8, 5, 4)
    assert not went_fast


def test_a_chosen_squash_serves_both_layers_on_the_fast_path(went_fast):
    kind, x = partial(CapsNet, squash=exponential_squash), images(8, torch.float64)
    assert error(*(capsules_and_gradients(kind, fast, x) for fast in (True, False))) < 1e-9
    assert went_fast == ALL


@pytest.mark.parametrize("kind", [CapsNet, EfficientCapsNet])
def test_a_chosen_squash_is_the_only_one(kind):
    model, inputs = kind(squash=lambda s: nn.functional.normalize(s, dim=-1) / 4), []
    model.classes.register_forward_pre_hook(lambda _, arguments: inputs.extend(arguments))
    for lengths in model(images(2)).scores, inputs[0].norm(dim=-1):
        torch.testing.assert_close(lengths, torch.full_like(lengths, 0.25))


def test_a_squash_with_parameters_learns():
    layer = DenseCapsules(6, 4, 3, 4, squash=nn.Sequential(nn.LayerNorm(4), nn.Softsign()))
    layer(torch.rand(8, 6, 4)).sum().backward()
    assert all(parameter.grad.any() for parameter in layer.parameters())


@pytest.mark.parametrize("shared", [False, True])
def test_a_tensor_that_the_squash_reads_gets_its_whole_gradient(shared):
    gain, x = torch.ones(()), images()
    layers = twins(shared=shared, squash=lambda s: squash(gain * s))
    layers[0](x)
    gain.requires_grad_()
    fast, plain = (torch.autograd.grad(each(x).norm(), gain) for each in layers)
    assert error(fast, plain) < 1e-3


def test_a_squash_that_changes_before_the_backward_pass(went_fast):
    def gradient(layers):
        nonlocal gain
        gain = 1
        first = layers(x)
        gain = 3
        return torch.autograd.grad((first + layers(x)).norm(), layers[2].weight)

    gain, x = 1, images()
    assert error(*map(gradient, twins(squash=lambda s: squash(gain * s)))) < 1e-3
    assert went_fast == ALL


def test_a_routing_that_cannot_take_a_squash_refuses_it():
    with pytest.raises(InputError, match="MeanRouting has no `squash`"):
        DenseCapsules(6, 4, 3, 4, MeanRouting(), squash=exponential_squash)


@pytest.mark.parametrize("make", [partial(DynamicRouting, bias=0.1), AttentionRouting])
def test_each_layer_gets_a_routing_of_its_own(make):
    routing = make()
    model = nn.Sequential(DenseCapsules(6, 4, 5, 3, routing), DenseCapsules(5, 3, 2, 7, routing))
    assert model(torch.rand(8, 6, 4)).shape == (8, 2, 7)
    assert len(list(model.parameters())) == 4
