"""The layers go plain on their own wherever the fast form would be slower, wrong or unseen."""

import io
from contextlib import contextmanager, nullcontext

import pytest
import torch
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.utils import parametrizations, prune

from capsnet.layers import DenseCapsules, DynamicRouting, recheck_fast_forms
from capsnet.layers.fast import convolution, guard, rounds
from capsnet.layers.fast.kernels import primary, stem
from tests.layers.compare import (
    ALL,
    IN_TORCH,
    error,
    images,
    loss,
    network,
    results,
    twins,
    with_and_without_kernels,
)

HAS_NEW_SWITCHES = hasattr(torch.backends.mkldnn, "matmul")


@contextmanager
def old_switch(precision):
    torch.set_float32_matmul_precision(precision)
    try:
        yield
    finally:
        torch.set_float32_matmul_precision("highest")
        if HAS_NEW_SWITCHES:  # the old switch pins these, and they should follow their parents
            torch.backends.mkldnn.matmul.fp32_precision = "none"
            torch.backends.cuda.matmul.fp32_precision = "none"


@contextmanager
def new_switch(find_owner, precision):
    if not HAS_NEW_SWITCHES:
        pytest.skip("this torch has only the old switch")
    find_owner().fp32_precision = precision
    try:
        yield
    finally:
        find_owner().fp32_precision = "none"


@contextmanager
def variable(name, value):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(name, value)
        yield


LOWERED = {
    "autocast": lambda: torch.autocast("cpu", torch.bfloat16),
    "high": lambda: old_switch("high"),
    "medium": lambda: old_switch("medium"),
    "matmul_bf16": lambda: new_switch(lambda: torch.backends.mkldnn.matmul, "bf16"),
    "everything_tf32": lambda: new_switch(lambda: torch.backends, "tf32"),
    "onednn_variable": lambda: variable("ONEDNN_DEFAULT_FPMATH_MODE", "BF16"),
}
# torch warns of TF32 on a CPU that has none.
lowered = pytest.mark.parametrize(
    "lower",
    [
        pytest.param(lower, id=name, marks=pytest.mark.filterwarnings("ignore:.*TF32"))
        for name, lower in LOWERED.items()
    ],
)


@lowered
def test_lowered_precision_is_as_exact_as_the_plain_path(lower, went_fast):
    (fast, plain), x = twins(), images()
    with lower():
        assert error(results(fast, x), results(plain, x)) == 0
    assert not went_fast
    fast(x)
    assert went_fast == ALL


@lowered
@with_and_without_kernels
def test_precision_lowered_between_forward_and_backward(lower, went_fast, compiled, monkeypatch):
    # Most CPUs ignore the switches, so the numbers alone would not show a missed one.
    fell_back = []

    def watched(*args):
        fell_back.append(True)
        return guard.plain_gradients(*args)

    for module in stem, primary, convolution, rounds:
        monkeypatch.setattr(module, "plain_gradients", watched)

    def gradients(model, x, context):
        value = loss(model(x))
        with context:
            return torch.autograd.grad(value, list(model.parameters()))

    (fast, plain), x = twins(bias=0.1), images()
    actual, usual = gradients(fast, x, lower()), gradients(plain, x, lower())
    assert went_fast == (ALL if compiled else IN_TORCH)
    assert len(fell_back) == (3 if compiled else 1)
    exact = gradients(plain.double(), x.double(), nullcontext())
    assert error(actual, exact) < max(3 * error(usual, exact), 1e-3)


def test_half_precision_weights(went_fast):
    assert network().bfloat16()(images(dtype=torch.bfloat16)).dtype == torch.bfloat16
    assert not went_fast


@pytest.mark.parametrize("batch", [0, 1, 3])
def test_small_batches(batch, went_fast):
    assert network()(images(batch)).shape == (batch, 5, 4)
    assert not went_fast


def test_meta_device(went_fast):
    with torch.device("meta"):
        assert network()(images()).shape == (8, 5, 4)
    assert not went_fast


def test_compile_has_no_graph_break(went_fast):
    (fast, plain), x = twins(), images()
    compiled = torch.compile(fast, backend="eager", fullgraph=True)
    assert error(results(fast, x, compiled), results(plain, x)) < 1e-6
    assert not went_fast


def test_export_serves_any_batch(went_fast):
    fast, plain = twins()
    batch = {0: torch.export.Dim("batch")}
    exported = torch.export.export(fast.eval(), (images(),), dynamic_shapes=(batch,)).module()
    for x in images(2), images(9):
        assert error([exported(x)], [plain(x)]) < 1e-6
    assert not went_fast


def test_a_dispatch_mode_sees_all_the_work(went_fast):
    (fast, plain), x = twins(), images()
    traced = make_fx(lambda x: fast(x))(images())
    assert error([traced(x)], [plain(x)]) < 1e-3
    assert not went_fast


def needs_jit(name):
    return pytest.mark.skipif(not hasattr(torch.jit, name), reason=f"torch.jit.{name} has gone")


@needs_jit("trace")
@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore:.*torch.jit")
def test_a_trace_can_be_saved(went_fast):
    traced = torch.jit.trace(network().eval(), images(), check_trace=False)
    torch.jit.save(traced, io.BytesIO())
    assert not went_fast


@needs_jit("_get_trace_graph")  # it outlives `torch.jit.trace`
@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
def test_the_tracer_of_the_old_onnx_exporter_sees_all_the_work(went_fast, caplog):
    recheck_fast_forms()
    graph, _ = torch.jit._get_trace_graph(network().eval(), images())
    assert "aten::_convolution" in str(graph)
    assert not caplog.text  # a fast form that was tried and failed would go plain too
    assert not went_fast


def test_a_torch_without_a_tracer_stays_fast(went_fast, monkeypatch):
    monkeypatch.delattr(torch.jit, "is_tracing", raising=False)
    network()(images())
    assert went_fast == ALL


class Halved(DynamicRouting):
    def forward(self, votes):
        return super().forward(votes) / 2


class HalvedVotes(DenseCapsules):
    def votes(self, u):
        return super().votes(u) / 2


def halve_output(module, inputs, output):
    return output / 2


def halve_gradient(module, grad_inputs, grad_outputs):
    return (grad_inputs[0] / 2,)


CHANGES = {
    "routing_subclass": lambda net: setattr(net[2], "routing", Halved()),
    "votes_subclass": lambda net: setattr(net[2], "__class__", HalvedVotes),
    "patched_method": lambda net: setattr(net[2].routing, "forward", lambda votes: votes.mean(1)),
    "routing_hook": lambda net: net[2].routing.register_forward_hook(halve_output),
    "routing_pre_hook": lambda net: net[2].routing.register_forward_pre_hook(lambda _, x: x[0] / 2),
    "backward_hook": lambda net: net[2].routing.register_full_backward_hook(halve_gradient),
    "stem_hook": lambda net: net[0].conv.register_forward_hook(halve_output),
    "primary_hook": lambda net: net[1].conv.register_forward_hook(halve_output),
    "pruning": lambda net: prune.l1_unstructured(net[1].conv, "weight", 0.5),
    "weight_norm": lambda net: parametrizations.weight_norm(net[1].conv),
    "no_bias": lambda net: setattr(net[0].conv, "bias", None),
    "reflection": lambda net: vars(net[1].conv).update(padding_mode="reflect"),
    "padding": lambda net: vars(net[1].conv).update(padding=(4, 4), dilation=(2, 2)),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_users_change_is_not_bypassed(change, went_fast):
    (fast, plain), x = twins(), images(dtype=torch.float64)
    change(fast.double())
    change(plain.double())
    assert error(results(fast, x), results(plain, x)) < 1e-9
    assert len(went_fast) == 2  # only the changed layer goes plain


def test_a_global_hook_sees_every_module():
    seen = set()
    with nn.modules.module.register_module_forward_hook(lambda module, *_: seen.add(module)):
        model = network()
        model(images())
    assert seen == set(model.modules())
