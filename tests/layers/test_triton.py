"""The GPU kernels, as far as a machine without a GPU can try them."""

import os
import subprocess
import sys

import pytest
import torch

from capsnet.errors import InputError
from capsnet.layers import DenseCapsules, DynamicRouting, recheck_fast_forms
from capsnet.layers.fast import forms
from capsnet.layers.fast.kernels import gpu
from tests.commands import ROOT

triton = pytest.importorskip("triton")


def test_under_the_interpreter():
    # Triton reads the variable as it is imported.
    command, env = [sys.executable, "-m", "tests.layers.interpreted"], {"TRITON_INTERPRET": "1"}
    done = subprocess.run(command, cwd=ROOT, env=os.environ | env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


# The comparison with the plain form launches them in float64.
@pytest.mark.parametrize(("architecture", "bits"), [(80, 32), (90, 32), (90, 64)])
def test_every_launch_of_the_papers_step_compiles(architecture, bits, tmp_path, monkeypatch):
    from triton.backends.compiler import GPUTarget

    from capsnet.layers.fast import rounds
    from capsnet.layers.fast.kernels import gpu_routing

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    binaries = set()

    class Compiling:
        """Stands in for a kernel, and compiles it for the arguments that it is launched with."""

        def __init__(self, kernel):
            self.kernel = kernel

        def __getitem__(self, grid):
            return self.launch

        def launch(self, *arguments, **options):
            signature, constants = {}, {}
            for parameter, value in zip(self.kernel.params, arguments, strict=True):
                if parameter.is_constexpr or value is None:
                    signature[parameter.name], constants[parameter.name] = "constexpr", value
                else:
                    signature[parameter.name] = f"*fp{bits}" if torch.is_tensor(value) else "i32"
            source = triton.compiler.ASTSource(self.kernel, signature, constants)
            built = triton.compile(source, GPUTarget("cuda", architecture, 32), options)
            assert f".target sm_{architecture}" in built.asm["ptx"]
            binaries.add(built.asm["cubin"])

    for name in "_weigh", "_gather":
        monkeypatch.setattr(gpu_routing, name, Compiling(getattr(gpu_routing, name)))
    layer = DenseCapsules(32, 8, 10, 16)
    capsules = rounds.route(
        gpu_routing.TritonVotes, torch.rand(8, 32, 8), layer.weight, layer.routing
    )
    capsules.sum().backward()
    assert len(binaries) == 4  # the first sum, a round forward, a round back, and the gradients


@pytest.fixture
def switch(monkeypatch):
    recheck_fast_forms()
    monkeypatch.setattr(gpu, "DEVICE", "cpu")
    monkeypatch.setattr(gpu, "_failure", lambda device: None)
    return lambda value: monkeypatch.setenv(gpu.SWITCH, value)


def test_the_kernels_are_off_until_asked_for(switch):
    x = torch.zeros(1)
    assert not gpu.is_on(x)
    switch("1")
    assert gpu.is_on(x)
    switch("false")
    with pytest.raises(InputError, match="must be 0 or 1"):
        gpu.is_on(x)


@pytest.mark.parametrize(
    ("classes", "shared", "reason"), [(100, False, "too many classes"), (3, True, "shared logits")]
)
def test_a_layer_that_the_kernel_cannot_serve_says_why(classes, shared, reason, switch, caplog):
    switch("1")
    layer = DenseCapsules(6, 8, classes, 16, DynamicRouting(shared=shared))
    assert forms.for_dense(layer, torch.rand(8, 6, 8), DenseCapsules) is None
    assert reason in caplog.text


@pytest.mark.parametrize("installed", [True, False])
def test_without_a_working_triton_a_layer_runs_plain_and_says_why(installed, monkeypatch, caplog):
    recheck_fast_forms()
    monkeypatch.setattr(gpu, "DEVICE", "cpu")  # where Triton cannot launch
    monkeypatch.setenv(gpu.SWITCH, "1")
    monkeypatch.setattr(gpu, "_failure", gpu._failure.__wrapped__)
    if not installed:
        monkeypatch.setitem(sys.modules, "capsnet.layers.fast.kernels.gpu_routing", None)
    layer, u = DenseCapsules(6, 8, 3, 16), torch.rand(8, 6, 8)
    for _ in range(2):
        assert torch.equal(layer(u), layer.routing(layer.votes(u)))
    (line,) = caplog.text.splitlines()
    assert "Triton cannot run its GPU kernel" in line
