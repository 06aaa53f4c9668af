"""Trying a kind of device. A check returns what it found, or raises what went wrong."""

import os
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn

from capsnet.core.devices import capture, require_usable
from capsnet.layers.fast import forms
from capsnet.layers.fast.kernels import compiler, gpu, library
from capsnet.losses import CapsuleLoss
from capsnet.models import CapsNet, DeepStemCapsNet
from capsnet.runs.folder import RunFolder

# The relative error allowed in capsules and gradients. fp32 has room for a GPU's TF32.
PRECISIONS = {
    "32-true": (None, 0.05),
    "bf16-mixed": (torch.bfloat16, 0.25),
    "16-mixed": (torch.float16, 0.25),
}
SHORT_RUN = ["experiment=demo", "model.stem_channels=16", "model.primary_types=4"]
SHORT_RUN += ["data.batch_size=32", "trainer.max_epochs=1", "callbacks.dashboard.enabled=false"]
LEARNT = 0.7  # the short run's test accuracy is about 0.9

Example = tuple[Any, Tensor, Tensor]  # a model, images and labels


class CheckError(Exception):
    """A check ran, and its result is wrong."""


class SkipError(Exception):
    """A check does not apply to this machine."""


def checks(kind: str, count: int, seconds: float) -> Iterator[tuple[str, Callable[[], str]]]:
    """For `count` devices of a kind. A run that takes over `seconds` counts as hanging."""
    for precision in PRECISIONS:
        yield f"agrees with float64 in {precision}", partial(agreement, kind, precision)
    # Some releases of torch get these wrong on MPS, while the forward pass is right.
    yield "agrees in the gradients of batch norm", partial(agreement, kind, "32-true", norms=True)
    if kind == "cpu":
        yield "compiles its kernels", cpu_kernels
    if kind == "cuda":
        yield "routes with the Triton kernel", gpu_kernel
        yield "replays a step as a CUDA graph", graph
    # On a GPU, a whole run also tries the optimiser and the gradient scaler.
    for precision in ["32-true"] if kind == "cpu" else PRECISIONS:
        yield f"trains in {precision}", partial(short_run, kind, precision, 1, seconds)
    two = partial(short_run, kind, "32-true", 2, seconds)
    yield "trains on two devices and exits", two if kind == "cpu" or count > 1 else _only_one


def agreement(kind: str, precision: str, norms: bool = False) -> str:
    """A step of a small CapsNet, against its plain form in float64 on the CPU."""
    _require_supported(kind, precision)
    autocast, allowed = PRECISIONS[precision]
    return _judge(_step(*_example(kind, norms=norms), autocast), allowed, norms)


def cpu_kernels() -> str:
    """Without a compiler everything still works, so that is no failure."""
    model, images, _ = _example("cpu")
    ran = forms.in_use(model, images)
    if library.failures:
        raise SkipError(library.failures[0])
    _require_form(ran, forms.COMPILED)
    return f"kept in {compiler.cache_folder()}"


def gpu_kernel() -> str:
    with _gpu_kernels() as (model, images, labels):
        if reason := gpu.obstacle(model.classes.weight):
            raise SkipError(reason)
        _require_form({"routing": forms.in_use(model, images)["routing"]}, forms.TRITON)
        return _judge(_step(model, images, labels, None), PRECISIONS["32-true"][1])


def graph() -> str:
    """The graph is recorded on blank images, so it agrees only if it reads the later ones."""
    with _gpu_kernels() as (model, images, labels):
        given, results = torch.zeros_like(images), deque[list[Tensor]](maxlen=1)
        recorded = capture(lambda: results.append(_step(model, given, labels, None)))
        given.copy_(images)
        recorded.replay()
        return _judge(results[0], PRECISIONS["32-true"][1])


def short_run(kind: str, precision: str, devices: int, seconds: float) -> str:
    """The training command itself, in a process of its own."""
    _require_supported(kind, precision)
    command = [sys.executable, "-m", "capsnet.cli.train", *SHORT_RUN, "hydra.run.dir=run"]
    command += [f"trainer.accelerator={kind}", f"trainer.devices={devices}"]
    command += [f"trainer.precision={precision}"]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        output = Path(scratch, "output")  # not a pipe, which a hanging rank would keep open
        with output.open("wb") as file:
            try:
                done = subprocess.run(
                    command, cwd=scratch, stdout=file, stderr=file, timeout=seconds
                )
                problem = f"exit code {done.returncode}" if done.returncode else None
            except subprocess.TimeoutExpired:
                problem = f"no exit within {seconds} s"
        if problem:
            last_lines = output.read_text(encoding="utf-8", errors="replace").splitlines()[-12:]
            raise CheckError("\n".join([problem, *last_lines]))
        metrics = RunFolder(Path(scratch, "run")).read_metrics()
    found = f"{metrics['test/accuracy']:.1%} of {metrics['test/count']:,} digits"
    if metrics["test/accuracy"] < LEARNT:
        raise CheckError(f"only {found}")
    return found


def _example(kind: str, fast: bool = True, norms: bool = False) -> Example:
    """The same small model, images and labels at every call."""
    torch.manual_seed(0)
    make = DeepStemCapsNet if norms else partial(CapsNet, stem_channels=32)
    model = make(primary_types=4, decoder=[32], fast=fast)
    images, labels = torch.rand(64, 1, 28, 28), torch.randint(10, (64, 1))
    return model.to(kind), images.to(kind), labels.to(kind)


def _judge(actual: list[Tensor], allowed: float, norms: bool = False) -> str:
    plain, images, labels = _example("cpu", fast=False, norms=norms)
    exact = _step(plain.double(), images.double(), labels, None)
    errors = [(a.cpu().double() - b).norm() / b.norm() for a, b in zip(actual, exact, strict=True)]
    found = f"relative error {(error := float(torch.stack(errors).max())):.1e}"
    if not error <= allowed:  # true of NaN as well
        raise CheckError(f"{found}, over the {allowed} allowed")
    return found


def _require_form(ran: dict[str, str], wanted: str) -> None:
    for name, form in ran.items():
        if form != wanted:
            raise CheckError(f"the {name} ran {form}, not {wanted}")


@contextmanager
def _gpu_kernels() -> Iterator[Example]:
    require_usable(torch.device(gpu.DEVICE), "trainer=cpu")
    with patch.dict(os.environ, {gpu.SWITCH: "1"}):
        yield _example(gpu.DEVICE)


def _step(
    model: nn.Module, images: Tensor, labels: Tensor, autocast: torch.dtype | None
) -> list[Tensor]:
    with torch.autocast(images.device.type, autocast, enabled=autocast is not None):
        scores, capsules = model(images)
        drawn = model.decode(capsules, labels)  # type: ignore[operator]
        loss = CapsuleLoss()(scores, labels, drawn, images[:, None])["loss"]
    scale = 1024  # as a gradient scaler would, so that fp16 does not underflow
    return [capsules.detach(), *torch.autograd.grad(scale * loss, list(model.parameters()))]


def _require_supported(kind: str, precision: str) -> None:
    require_usable(torch.device(kind), "trainer=cpu")
    if (kind, precision) == ("cpu", "16-mixed"):
        raise SkipError("Lightning runs it as bf16-mixed")
    if (kind, precision) == ("cuda", "bf16-mixed") and not torch.cuda.is_bf16_supported():
        raise SkipError("this GPU has no bf16")


def _only_one() -> str:
    raise SkipError("there is only one")
