"""What a user edits or patches takes effect, on the fast path too."""

import importlib
import json
import linecache
import pkgutil
import random
import shutil
import sys
import threading
from collections import deque
from functools import cache, partial
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations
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
from capsnet.layers.fast import agreement, forms
from capsnet.layers.fast.kernels import compiler, library
from capsnet.layers.routing import dynamic
from capsnet.models import CapsNet, EfficientCapsNet
from tests.analysis.examples import MeanRouting
from tests.layers import record_digests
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
    "primary": ("convolving.py", "maps.movedim(1, -1)", "maps.permute(0, 3, 2, 1)", "Primary"),
}

FAR_OFF = "        if len(votes) > 1000:\n            votes = votes / 2\n"
RARE_EDITS = {  # that no small random input would show
    "large batch": (ROUTING, "        logits = full", f"{FAR_OFF}        logits = full", "Dense"),
    "huge logits": (ROUTING, "logits.softmax(dim=1)", "logits.clamp(max=1e30).softmax(1)", "Dense"),
    "helper": ("precision.py", "return x.to(", "return x.nan_to_num().to(", "Dense"),
    "stem": ("stem.py", ".relu_()", ".clamp(0, 1e30)", "Stem"),
    "primary": (
        "convolving.py",
        "return maps.movedim",
        "return maps.nan_to_num().movedim",
        "Primary",
    ),
    "comment": (ROUTING, AGREEMENT, f"            # Mine.\n\n{AGREEMENT}", None),
    "docstring": (ROUTING, "Each input divides", "An input divides", None),
    "layout": ("dense.py", "u, self.weight)\n", "u,\n self.weight,)\n", None),
    "__init__": (ROUTING, "iterations: int = 3", "iterations: int = 2", None),
    "initialiser": (
        "routed.py",
        "normal_(self.weight, std=weight_std)",
        "uniform_(self.weight)",
        None,
    ),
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
        assert path.read_text(encoding="utf-8").count(old) == 1
        path.write_text(path.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")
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


@pytest.mark.parametrize(("file", "old", "new", "layer"), RARE_EDITS.values(), ids=RARE_EDITS)
def test_only_an_edit_to_what_a_fast_form_skips_costs_it(
    edited, compiled, caplog, file, old, new, layer
):
    model = edited(file, old, new).CapsNet(stem_channels=16, primary_types=2, decoder=None)
    ran = sys.modules[forms.__name__].in_use(model, images())
    assert [*ran.values()].count("the plain form") == bool(layer)
    assert [message[:4] for message in caplog.messages] == ([layer[:4]] if layer else [])


@pytest.mark.parametrize(
    ("new", "kernel"), [("norm.square()", True), ("norm.clamp(max=1e9) ** 2", False)]
)
def test_only_the_papers_squash_takes_its_kernel(edited, compiled, caplog, new, kernel):
    model = edited("squash.py", "norm.square()", new).CapsNet(stem_channels=16, primary_types=2)
    capsules = model.primary(model.stem(images()))
    for each in capsules, model.classes(capsules):
        assert ("CompiledSquash" in each.grad_fn.name()) == kernel
    assert not caplog.messages


def test_the_digests_are_those_of_the_plain_forms(compiled):
    functions, _ = record_digests.skipped_functions()
    assert record_digests.digests(functions) == json.loads(record_digests.FILE.read_text()), (
        "A plain form has changed, so its layer now runs it and not the fast form. If you changed "
        "the maths, that is as it should be: leave the digests alone. Only if the fast form still "
        "computes the same for every input, run `python -m tests.layers.record_digests`."
    )


def test_digests_are_not_recorded_for_forms_that_differ(compiled, monkeypatch):
    monkeypatch.setattr(dynamic, "couple", lambda logits, _: logits.sigmoid())
    monkeypatch.setattr(Path, "write_text", lambda *_: pytest.fail("recorded"))
    with pytest.raises(SystemExit, match="Nothing was recorded: the fast form gives other"):
        record_digests.main()


def test_all_that_only_a_plain_form_calls_has_a_digest(compiled):
    def called(layer, x, fast):
        for module in layer.modules():
            module.fast = fast
        layer(x)  # the comparison calls both forms
        found = set()
        sys.setprofile(lambda frame, *_: found.add(frame.f_code))
        try:
            layer(x)
        finally:
            sys.setprofile(None)
        ours = str(Path(capsnet.layers.__file__).parent)
        return {each.co_qualname.split(".<")[0] for each in found if ours in each.co_filename}

    functions, _ = record_digests.skipped_functions()
    recorded = {each.__qualname__ for each in functions}
    unused = {"RoutedLayer.windows"}  # without a grid, dynamic routing ignores its result
    unused |= {"Geometry.overhangs", "Windows.count", "Windows.present"}  # sizes of padding
    for layer, x in record_digests.examples():
        assert called(layer, x, False) - called(layer, x, True) <= recorded | unused


def test_autoreload_of_an_edit_is_noticed_and_so_is_its_end(edited, tmp_path, compiled):
    edited(ROUTING, AGREEMENT, AGREEMENT)
    layers, own = sys.modules["capsnet.layers"], sys.modules[forms.__name__]
    layer, path = layers.DenseCapsules(6, 4, 3, 4), tmp_path / "capsnet/layers" / ROUTING
    source, module = path.read_text(encoding="utf-8"), layers.routing.dynamic
    rare = source.replace("logits.softmax(dim=1)", "logits.clamp(max=1e30).softmax(dim=1)")
    for text, fast in (source, True), (rare, False), (f"# Mine.\n{source}", True):
        path.write_text(text, encoding="utf-8")
        exec(compile(text, str(path), "exec"), new := {})
        module.couple.__code__ = new["couple"].__code__  # as IPython does
        assert (own.routing_in_use(layer, torch.rand(8, 6, 4)) == own.COMPILED) == fast


def test_a_layer_from_before_a_reload_runs_its_plain_form(edited, compiled, caplog):
    edited(ROUTING, AGREEMENT, AGREEMENT)
    layer = sys.modules["capsnet.layers"].DenseCapsules(6, 4, 3, 4)
    importlib.reload(sys.modules["capsnet.layers.dense"])
    assert layer(torch.rand(8, 6, 4)).shape == (8, 3, 4)
    assert "runs its plain form" in caplog.text


def test_an_edit_runs_even_if_its_file_is_restored_after_the_import(edited, tmp_path, caplog):
    models = edited(*RARE_EDITS["stem"][:3])
    shutil.copy(Path(capsnet.__file__).parent / "layers/stem.py", tmp_path / "capsnet/layers")
    models.CapsNet(stem_channels=16, primary_types=2, decoder=None).stem(images())
    assert "Stem.forward is not the code" in caplog.text


@pytest.mark.parametrize("method", ["votes", "check", "_route", "_placed", "routing.steps"])
@pytest.mark.parametrize("how", ["instance", "class", "subclass"])
def test_a_method_that_changes_no_result_still_runs(method, how, monkeypatch, went_fast, caplog):
    layer, u, calls = DenseCapsules(6, 4, 3, 4), torch.rand(8, 6, 4), []
    layer(u)
    path, _, name = method.rpartition(".")
    owner = layer.get_submodule(path)

    def counting(*args, old=getattr(type(owner), name)):  # noqa: B008
        calls.append(name)
        return old(*args)

    if how == "instance":
        setattr(owner, name, partial(counting, owner))
    elif how == "class":
        monkeypatch.setattr(type(owner), name, counting)
    else:
        owner.__class__ = type("Mine", (type(owner),), {name: counting})
    went_fast.clear()
    layer(u), layer(u)
    assert len(calls) >= 2
    assert not went_fast
    assert len(caplog.messages) == 1


def test_a_subclass_around_a_fast_form_keeps_it(went_fast, caplog):
    class Doubled(DenseCapsules):
        def forward(self, u):
            return 2 * super().forward(u)

    layer, u = Doubled(6, 4, 3, 4), torch.rand(8, 6, 4)
    assert forms.routing_in_use(layer, u) == forms.COMPILED
    layer(u)
    assert went_fast == {"dense"}
    assert not caplog.messages


def test_a_parametrized_weight_gets_its_gradient():
    (fast, plain), x = twins(), images(dtype=torch.float64)
    for each in fast, plain:
        parametrizations.weight_norm(each.double()[2])
    assert error(results(fast, x), results(plain, x)) < 1e-9


def no_source(monkeypatch):
    monkeypatch.setattr(linecache, "getlines", lambda *_: [])


def no_digests(monkeypatch):
    monkeypatch.setattr(pkgutil, "get_data", lambda *_: Path("/no such file").read_bytes())


@pytest.mark.parametrize("freeze", [no_source, no_digests])
def test_a_frozen_program_runs_the_plain_forms(freeze, went_fast):
    with pytest.MonkeyPatch.context() as patch:
        freeze(patch)
        assert network()(images()).shape == (8, 5, 4)
    recheck_fast_forms()
    assert not went_fast


@pytest.mark.parametrize("real", ["double", "float"])
def test_an_edited_kernel_is_caught_before_it_runs(real, tmp_path, monkeypatch, went_fast, caplog):
    def load_edited(source, constants, load=compiler.load):
        if constants["real"] == real:
            copy = shutil.copytree(source.parent, tmp_path / "edited") / source.name
            copy.write_text(source.read_text().replace("+ tap % KERNEL", "+ tap % (KERNEL - 1)"))
            source = copy
        return load(source, constants)

    monkeypatch.setenv("CAPSNET_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(compiler, "load", load_edited)
    monkeypatch.setattr(library, "_load", cache(library._load.__wrapped__))
    network()[0](images())
    recheck_fast_forms()
    assert not went_fast
    assert f"other results in torch.float{64 if real == 'double' else 32}" in caplog.text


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
    assert caplog.text.count("<lambda> is not the code") == 1
    fast(x)
    assert went_fast == ALL


def test_a_patched_helper_of_a_module_is_noticed(monkeypatch, caplog):
    (fast, plain), x = twins(), images()
    fast(x)
    monkeypatch.setattr(dynamic, "full_precision", lambda total: 2 * total)
    assert error(results(fast, x), results(plain, x)) < 1e-3
    assert caplog.text.count("<lambda> is not the code") == 1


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


def test_dropout_that_only_training_has_is_noticed(went_fast):
    model, x = network(squash=nn.Sequential(nn.Softsign(), nn.Dropout(1e-9))).eval(), images()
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


def test_the_comparison_leaves_another_threads_random_numbers_alone(monkeypatch, went_fast, caplog):
    drawn = []

    def beside_a_thread(*args, einsum=torch.einsum):
        thread = threading.Thread(target=lambda: drawn.append(torch.randint(2**62, ()).item()))
        thread.start()
        thread.join()
        return einsum(*args)

    model, x = network(), images()
    monkeypatch.setattr(torch, "einsum", beside_a_thread)
    model(x)
    assert drawn
    drawn += [torch.randint(2**62, ()).item() for _ in drawn]
    assert len(set(drawn)) == len(drawn)
    assert went_fast == ALL
    assert not caplog.messages


class Counting(nn.Module):
    calls = 0

    def forward(self, s):
        self.calls += 1
        return squash(s if self.calls < 1000 else 2 * s)


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: lambda s: squash(s + torch.randn_like(s)), "draws random numbers"),
        (Counting, "keeps state"),
        (lambda: nn.BatchNorm1d(3, affine=False), "keeps state"),
    ],
    ids=["noise", "counter", "statistics"],
)
def test_an_impure_squash_runs_as_on_the_plain_path(make, reason, caplog, compiled):
    def run(fast):
        torch.manual_seed(0)
        layer = DenseCapsules(6, 4, 3, 4, fast=fast)
        layer(u)
        layer.routing.squash = make()
        return [layer(u), torch.rand(3), *(each + 1 for each in layer.buffers())]

    u = torch.rand(8, 6, 4)
    assert error(run(True), run(False)) == 0
    assert reason in caplog.text


def test_a_squash_with_its_own_backward_stays_fast(went_fast):
    class Halved(torch.autograd.Function):
        forward = backward = staticmethod(lambda _, x: x / 2)

    network(squash=lambda s: squash(Halved.apply(s)))(images())
    assert went_fast == ALL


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
