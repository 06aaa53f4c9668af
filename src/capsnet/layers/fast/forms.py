"""Each layer's fast form, and whether it may run: it must be safe, pay, and agree."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from capsnet.layers.fast import blocks, convolution, patches
from capsnet.layers.fast.agreement import Trial, agrees, say_plain
from capsnet.layers.fast.guard import conv_is_safe, fast_is_safe, is_eager, is_stock, is_unhooked
from capsnet.layers.routing import DynamicRouting

Form = Callable[[Any, Tensor], Tensor]  # from a layer and its input

TRIED_WEIGHTS = 2**21  # a routed layer with more is compared on fewer inputs. The paper's has less
TRIED_CHANNELS = 2
TRIED_SIDE = 24  # of the stem's output, at most


def stem(layer: Any, images: Tensor) -> Tensor:
    return patches.convolve_and_relu(images, layer.conv.weight, layer.conv.bias)


def stem_goes_fast(layer: Any, images: Tensor, plain: Form) -> bool:
    if not (
        is_eager(images)
        and patches.pays_for_stem(images)
        and conv_is_safe(layer.conv, images, stride=1)
    ):
        return False
    weight = layer.conv.weight
    sides = (min(side, weight.shape[2] + TRIED_SIDE - 1) for side in images.shape[2:])
    return agrees(layer, Trial(plain, stem, [images.shape[1], *sides], weight, weight.shape))


def primary(layer: Any, features: Tensor) -> Tensor:
    kept = None if layer.training else layer._kept
    maps = convolution.convolve(features, layer.conv.weight, layer.stride, kept)
    return layer.conv.bias.add(maps, alpha=layer.scale)


def primary_for_few(layer: Any, features: Tensor) -> Tensor:
    maps = patches.convolve_few(features, layer.conv.weight, layer.stride)
    return layer.conv.bias.add(maps, alpha=layer.scale)


def for_primary(layer: Any, features: Tensor, plain: Form) -> Form | None:
    if not (is_eager(features) and conv_is_safe(layer.conv, features, layer.stride)):
        return None
    weight = layer.conv.weight
    if convolution.pays(features, weight, layer.stride):
        form = primary
    elif patches.pays_for_few(features, weight, layer.stride):
        form = primary_for_few
    else:
        return None
    sample = [TRIED_CHANNELS, *features.shape[2:]]
    narrow = [len(weight), TRIED_CHANNELS, *weight.shape[2:]]
    return form if agrees(layer, Trial(plain, form, sample, weight, narrow)) else None


def dense(layer: Any, u: Tensor) -> Tensor:
    return blocks.route(u, layer.weight, layer.routing)


def dense_goes_fast(layer: Any, u: Tensor, kind: Any) -> bool:
    """`kind` is `DenseCapsules`, whose `votes` the fast form stands for."""
    routing, weight = layer.routing, layer.weight
    if not (
        is_eager(u)
        and isinstance(routing, DynamicRouting)
        and blocks.pays(u)
        and u.shape[1:] == weight.shape[:2]
        and fast_is_safe(u, weight, *routing.parameters())
        and is_unhooked(routing)
    ):
        return False
    # An override may do more than compute, such as log, and no comparison would show that.
    overridden = getattr(layer.votes, "__func__", None) is not kind.votes
    if overridden or not is_stock(routing, DynamicRouting):
        say_plain(layer, "the fast form would skip its own votes or routing")
        return False
    inputs = min(len(weight), max(TRIED_WEIGHTS // weight.shape[1:].numel(), 2))
    narrow = [inputs, *weight.shape[1:]]
    return agrees(layer, Trial(kind.forward, dense, narrow[:2], weight, narrow))
