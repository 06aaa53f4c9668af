"""One `ConvCapsules` layer, forward and backward, beside a convolution of the same size."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from capsnet.layers import ConvCapsules, squash
from capsnet.layers.geometry import Geometry
from capsnet.tools.bench import meters
from capsnet.tools.bench.workload import Job, Setting

FORMS: dict[str, dict[str, bool] | None] = {
    "plain": {"fast": False},
    "fast": {"fast": True},
    "summed votes, plain": {"fast": False, "summed": True},
    "summed votes, fast": {"fast": True, "summed": True},
    "convolution": None,
}


def measure(
    setting: Setting, shape: Sequence[int], repeats: int, scaling: int | None
) -> dict[str, Any]:
    """For an input [B,*sides,types,D]. A larger one has `scaling` times the last side."""
    makers = {name: partial(job, setting, form, shape) for name, form in FORMS.items()}
    if scaling:
        longer = [*shape[:-3], scaling * shape[-3], *shape[-2:]]
        makers[f"fast, {scaling}× the positions"] = partial(job, setting, FORMS["fast"], longer)
    timings = meters.race({name: make() for name, make in makers.items()}, repeats, setting.device)
    small = [1, *[2] * (len(shape) - 3), *shape[-2:]]
    for name, make in makers.items():
        warm_up = partial(job, setting, make.args[1], small)
        timings[name]["bytes"] = meters.alone(setting, make, warm_up)["bytes"]
    return {"shape": list(shape), "forms": timings}


def job(setting: Setting, form: dict[str, Any] | None, shape: Sequence[int]) -> Job:
    torch.manual_seed(0)
    _, *sides, types, dim = shape
    u = squash(torch.randn(*shape, device=setting.device))
    if form is None:
        layer = Geometry.of(len(sides), 3, padding=1).module(types * dim, types * dim, bias=False)
        u = u.flatten(-2).movedim(-1, 1)
    else:
        layer = ConvCapsules(types, dim, types, dim, 3, 1, 1, axes=len(sides), **form)
    wanted = [u.requires_grad_(), *layer.to(setting.device).parameters()]

    def both_passes() -> object:
        with torch.autocast(u.device.type, torch.bfloat16, enabled=setting.bf16):
            y = layer(u)
        return torch.autograd.grad(y, wanted, y.detach())

    return both_passes
