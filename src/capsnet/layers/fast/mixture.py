"""EM and variational Bayes routing without the votes in memory.

One call of the kernel is an E-step and the moments that follow from it. The M-step runs in torch
between the calls, so it is the routing's own, whatever that does.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from capsnet.layers.capsules import Capsules
from capsnet.layers.fast.agreement import Trial, small_sample
from capsnet.layers.fast.edits import methods
from capsnet.layers.fast.guard import backward_is_safe, plain_gradients
from capsnet.layers.fast.kernels.mixture import Passes
from capsnet.layers.routing import mixture
from capsnet.layers.routing.mixture import Gaussians, Moments
from capsnet.layers.votes import cast_votes
from capsnet.layers.windows import Windows, softmax, unfold


def route(layer: Any, inputs: Capsules) -> Capsules:
    """What the layer's routing makes of its votes: poses [N,J,E] and activations [N,J]."""
    routing, windows, weight = layer.routing, layer.windows(inputs.poses), layer.transforms()
    poses, activations = (x.contiguous() for x in layer.children_of(inputs))
    passes = Passes(poses.detach(), activations.detach(), weight.detach(), layer.offsets, windows)
    packed = poses.new_empty(0)
    for iteration in range(1, routing.iterations + 1):
        moments = _unpack(_Moments.apply(poses, activations, weight, packed, passes))
        gaussians, logits = routing.m_step(Moments(*moments), iteration)
        if iteration < routing.iterations:
            packed = _pack(*map(Tensor.expand_as, gaussians, moments))
    return routing.output(gaussians.mean, logits, iteration)


def _pack(*parts: Tensor) -> Tensor:
    """[N,J,1] and twice [N,J,E] -> [N,1+2E,J]. The kernel wants the outputs last."""
    return torch.cat([x.mT for x in parts], dim=1)


def _unpack(packed: Tensor) -> list[Tensor]:
    dim = packed.shape[1] // 2
    return [x.mT for x in packed.split([1, dim, dim], dim=1)]


class _Moments(torch.autograd.Function):
    """From packed Gaussians, or in the first iteration from an empty tensor, to packed moments."""

    @staticmethod
    def forward(
        ctx: Any, poses: Tensor, activations: Tensor, weight: Tensor, packed: Tensor, passes: Passes
    ) -> Tensor:
        moments, coupling = passes.forward(packed)
        ctx.save_for_backward(poses, activations, weight, packed, moments, coupling)
        ctx.offsets, ctx.windows = passes.offsets, passes.windows
        return moments

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        poses, activations, weight, packed, moments, coupling = ctx.saved_tensors
        if not backward_is_safe(grad):
            plain = partial(_plain, ctx.offsets, ctx.windows)
            return *plain_gradients(plain, (poses, activations, weight, packed), grad), None
        passes = Passes(poses, activations, weight, ctx.offsets, ctx.windows)
        return *passes.backward(packed, coupling, moments, grad), None


def _plain(
    offsets: Tensor | None,
    windows: Windows,
    poses: Tensor,
    activations: Tensor,
    weight: Tensor,
    packed: Tensor,
) -> Tensor:
    votes = cast_votes(unfold(windows, poses), weight).transpose(1, 2)
    votes = votes if offsets is None else votes + offsets
    agreement = votes.new_zeros(votes.shape[:3]).mT
    if packed.numel():
        gaussians = Gaussians(*_unpack(packed))
        agreement = mixture.agreement(mixture.squares_about(votes, gaussians.mean), gaussians)
    weights = softmax(windows, agreement) * unfold(windows, activations)[..., None]
    return _pack(*mixture.weigh(votes, weights)[0])


def trial(layer: Any, poses: Tensor) -> Trial:
    """The comparison of the two forms. An activation is the last entry of its pose."""
    *sample, dim = small_sample(layer, poses)
    sample.append(dim + 1)
    shared = methods(layer, "windows", "transforms", "children_of")
    return Trial(_probe_plain, _probe_fast, sample, layer.weight, layer.weight.shape, shared)


class _ProbeRouting(mixture.MixtureRouting):
    """Both forms call the real M-step, which may keep state and may amplify rounding. So they are
    compared around this one, which does neither.
    """

    def m_step(self, moments: Moments, iteration: int) -> tuple[Gaussians, Tensor]:
        mass, mean, scatter = moments
        size = mean.square().mean(dim=2, keepdim=True) + 1e-6
        variance = iteration * size + 4 * scatter / (mass + 0.1) + mean.square()
        log_weight = mass.log1p() + variance.log().mean(dim=2, keepdim=True).sin()
        return Gaussians(log_weight, mean * 0.9, 1 / variance), log_weight[..., 0]


def _probe(twin: Any, x: Tensor, fast: bool) -> Tensor:
    twin.routing = _ProbeRouting(twin.routing.iterations)
    if twin.offsets is not None:  # or they would set the scale of the small samples' votes
        twin.offsets = twin.offsets.sign() * 1e-3
    inputs = Capsules(x[..., :-1], x[..., -1].sigmoid())
    poses, activations = route(twin, inputs) if fast else twin._route(twin.routing, inputs, None)
    return torch.cat([poses, activations[..., None]], dim=2).unflatten(0, (len(x), -1))


_probe_plain, _probe_fast = partial(_probe, fast=False), partial(_probe, fast=True)
