"""Each layer's fast forms, and which may run: it must be safe, pay, and agree."""

import math
from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from capsnet.layers.capsules import Capsules, poses_of
from capsnet.layers.fast import convolution, grids, mixture, patches, rounds, shared, squashing
from capsnet.layers.fast.agreement import Trial, agrees, say_plain, small_sample
from capsnet.layers.fast.edits import methods
from capsnet.layers.fast.guard import (
    are_ordinary,
    conv_is_safe,
    fast_is_safe,
    gpu_is_safe,
    is_eager,
    is_unhooked,
)
from capsnet.layers.fast.kernels import gpu, primary, routing, stem
from capsnet.layers.fast.kernels import mixture as mixture_kernel
from capsnet.layers.precision import without_autocast
from capsnet.layers.routing import DynamicRouting, dynamic
from capsnet.layers.routing.mixture import MixtureRouting
from capsnet.layers.squash import Squash

Form = Callable[[Any, Tensor], Tensor]  # from a layer and its input

TRIED_WEIGHTS = 2**21  # a routed layer with more is compared on fewer inputs. The paper's has less
TRIED_CHANNELS = 2
TRIED_SIDE = 24  # of the stem's output, at most
OTHER_CLASS = "the fast form was written for another class of routing or layer"


def stem_by_kernel(layer: Any, images: Tensor) -> Tensor:
    return stem.convolve_and_relu(images, layer.conv.weight, layer.conv.bias)


def stem_by_patches(layer: Any, images: Tensor) -> Tensor:
    return patches.convolve_and_relu(images, layer.conv.weight, layer.conv.bias)


def for_stem(layer: Any, images: Tensor, plain: Form) -> Form | None:
    if not (
        is_eager(images)
        and patches.pays_for_stem(images)
        and conv_is_safe(layer.conv, images)
        and (layer.conv.stride, layer.conv.padding) == ((1, 1), (0, 0))
        and layer.conv.bias is not None
    ):
        return None
    weight = layer.conv.weight
    form = stem_by_kernel if stem.library(weight) else stem_by_patches
    sides = (min(side, weight.shape[2] + TRIED_SIDE - 1) for side in images.shape[2:])
    trial = Trial(plain, form, [images.shape[1], *sides], weight, weight.shape)
    return form if agrees(layer, [plain], trial) else None


def primary_by_kernel(layer: Any, features: Tensor) -> Tensor:
    return _convolve(primary.convolve, layer, features)


def primary_by_products(layer: Any, features: Tensor) -> Tensor:
    kept = None if layer.training else layer._kept
    return _convolve(convolution.convolve, layer, features, kept)


def primary_for_few(layer: Any, features: Tensor) -> Tensor:
    return _convolve(patches.convolve_few, layer, features)


def _convolve(bare: Callable[..., Tensor], layer: Any, features: Tensor, *more: Any) -> Tensor:
    conv = layer.conv
    if padding := conv.padding[0]:
        features = nn.functional.pad(features, [padding] * 4)
    maps = bare(features, conv.weight, conv.stride[0], *more)
    if conv.bias is not None:
        return conv.bias.add(maps, alpha=layer.scale)
    return maps if layer.scale == 1 else maps * layer.scale


def for_primary(layer: Any, features: Tensor, plain: Form) -> Form | None:
    """For any `Convolving` layer, of which the primary capsules are the largest."""
    if not (is_eager(features) and conv_is_safe(conv := layer.conv, features)):
        return None
    weight, sides = conv.weight, (side + 2 * conv.padding[0] for side in features.shape[2:])
    sizes = features.new_empty(()).expand(*features.shape[:2], *sides), weight, conv.stride[0]
    if convolution.pays(*sizes):
        form = primary_by_kernel if primary.library(*sizes) else primary_by_products
    elif patches.pays_for_few(*sizes):
        form = primary_for_few
    else:
        return None
    sample = [TRIED_CHANNELS, *features.shape[2:]]
    narrow = [len(weight), TRIED_CHANNELS, *weight.shape[2:]]
    return form if agrees(layer, [plain], Trial(plain, form, sample, weight, narrow)) else None


def squash(plain: Squash, s: Tensor) -> Tensor:
    """`plain(s)`. A few samples need no other kernel, and would not repay compiling this one."""
    pays = is_eager(s) and len(s) >= routing.MIN_BATCH
    return squashing.choose(plain, s)(s) if pays else plain(s)


def dense_by_kernel(layer: Any, u: Tensor) -> Tensor:
    return rounds.route(routing.CompiledVotes, u, layer.weight, layer.routing, norm=layer.norm)


def dense_on_gpu(layer: Any, u: Tensor) -> Tensor:
    weight = layer.weight
    if weight.is_cpu:  # the copy that is compared with the plain form
        weight = weight.to(gpu.DEVICE)
    output = rounds.route(gpu.routing(), u.to(weight), weight, layer.routing, norm=layer.norm)
    return output.to(u.device)


def dense_shared(layer: Any, u: Tensor) -> Tensor:
    return shared.route(u, layer.weight, layer.routing)


def for_dense(layer: Any, u: Tensor, kind: Any) -> Form | None:
    """`kind` is `DenseCapsules`, whose `forward` the fast form stands for."""
    weight = layer.weight
    if not (
        is_eager(u)
        and _is_dynamic(layer.routing)
        and u.shape[1:] == weight.shape[:2]
        and (form := _gpu_form(layer, u) if gpu.is_on(u) else _cpu_form(layer, u))
        and is_unhooked(layer.routing)
    ):
        return None
    if not isinstance(layer, kind):
        say_plain(layer, OTHER_CLASS)
        return None
    skipped = [kind.forward, super(kind, type(layer)).forward]
    skipped += methods(layer, "check", "_taken_in", "_placed")
    inputs = min(len(weight), max(TRIED_WEIGHTS // weight.shape[1:].numel(), 2))
    narrow = [inputs, *weight.shape[1:]]
    return _if_agreed(layer, skipped, Trial(kind.forward, form, narrow[:2], weight, narrow))


def for_grid(layer: Any, inputs: Tensor | Capsules, kind: Any) -> Form | None:
    """For dynamic routing in any layer whose inputs lie on a grid. `kind` is `RoutedLayer`."""
    module, weight, u = layer.routing, layer.weight, poses_of(inputs)
    if not (
        is_eager(u)
        and u.ndim > 3
        and _is_dynamic(module)
        and fast_is_safe(u, weight, *module.parameters())
        and is_unhooked(module)
    ):
        return None
    if module.shared or (module.none_of_these and layer.on_grid and not layer.summed):
        option = "shared logits" if module.shared else '"none of these" unless votes are summed'
        say_plain(layer, f"its kernel has no {option}")
        return None
    if not grids.has_kernel(layer, u):
        return None
    form = grids.to_grid if layer.on_grid else grids.to_classes
    both_call = methods(layer, "windows", "transforms")
    trial = Trial(_routed, form, small_sample(layer, u), weight, weight.shape, both_call)
    return _if_agreed(layer, [kind.forward], trial)


def _routed(layer: Any, u: Tensor) -> Tensor:
    return layer._route(layer.routing, u, None)


def _is_dynamic(module: object) -> bool:
    return isinstance(module, DynamicRouting | dynamic.DynamicRouting)  # that file may be reloaded


def _if_agreed(layer: Any, skipped: list[Any], trial: Trial) -> Form | None:
    """The trial's fast form of dynamic routing, if it may stand for the plain one."""
    module = layer.routing
    if type(module) not in (DynamicRouting, dynamic.DynamicRouting):
        say_plain(layer, OTHER_CLASS)
        return None
    trial = trial._replace(shared=[*trial.shared, module.squash or dynamic.squash])
    if not agrees(layer, skipped + _routing_methods(layer), trial):
        return None
    total = layer.weight.new_empty(1, layer.weight.shape[2], layer.out_dim)
    if trial.fast is not dense_shared and rounds.squashing(module, total).learns(total):
        say_plain(layer, "its squash learns, and the fast form would miss part of that gradient")
        return None
    return trial.fast


def _routing_methods(layer: Any) -> list[object]:
    """What every routed layer's fast form skips."""
    own = methods(layer, "votes", "_route")
    return own + methods(layer.routing, "__call__", "forward", "steps")


def _cpu_form(layer: Any, u: Tensor) -> Form | None:
    if len(u) < routing.MIN_BATCH or not fast_is_safe(u, layer.weight, *layer.routing.parameters()):
        return None
    if layer.routing.shared:
        return None if layer.norm else dense_shared
    return dense_by_kernel if routing.library(layer.weight) else None


def _gpu_form(layer: Any, u: Tensor) -> Form | None:
    if not (gpu_is_safe(u, layer.weight) and are_ordinary(*layer.routing.parameters())):
        return None
    shared = "its GPU kernel has no shared logits" if layer.routing.shared else None
    if reason := shared or gpu.obstacle(layer.weight):
        say_plain(layer, reason)
        return None
    return dense_on_gpu


def for_mixture(layer: Any, inputs: Capsules, kind: Any) -> Callable[..., Capsules] | None:
    """For any layer whose routing is a `MixtureRouting`. `kind` is `RoutedLayer`."""
    module, weight = layer.routing, layer.weight
    if not (
        is_eager(inputs.poses)
        and fast_is_safe(*inputs, weight, *module.parameters())
        and is_unhooked(module)
        and mixture_kernel.library(inputs.poses, weight)
    ):
        return None
    skipped = [kind.forward, *_routing_methods(layer)]
    return mixture.route if agrees(layer, skipped, mixture.trial(layer, inputs.poses)) else None


def kept_by_kernel(layer: Any, poses: Tensor) -> int | None:
    """The bytes that the fast form keeps for the backward pass, if there is one for this layer."""
    routing, weight = layer.routing, layer.weight
    if not layer.fast:
        return None
    inputs, _, outputs, _ = layer.transforms().shape
    if isinstance(routing, MixtureRouting) and mixture_kernel.library(poses, weight):
        each = inputs + 8 * layer.out_dim  # a coupling for each vote, and the M-step's tensors
    elif layer.on_grid and _is_dynamic(routing) and grids.has_kernel(layer, poses):
        each = 4 * layer.out_dim  # each round's totals and outputs
    else:
        return None
    parents = len(poses) * math.prod(layer.windows(poses).positions) * outputs
    return routing.iterations * parents * each * weight.itemsize


COMPILED, TRITON, IN_TORCH = "a compiled kernel", "a Triton kernel", "a fast form in torch"
KINDS: dict[object, str] = {
    None: "the plain form",
    dense_on_gpu: TRITON,
    **dict.fromkeys([stem_by_kernel, primary_by_kernel, dense_by_kernel], COMPILED),
    **dict.fromkeys([mixture.route, grids.to_grid, grids.to_classes], COMPILED),
}


def in_use(model: Any, images: Tensor) -> dict[str, str]:
    """What each layer of a CapsNet runs for these images, in words."""
    from capsnet.layers import PrimaryCapsules, Stem  # here, since they import this module

    features = model.stem(images)
    prepared = model.primary.prepared(features)
    chosen = {
        "stem": for_stem(model.stem, images, Stem.forward),
        "primary capsules": for_primary(model.primary, prepared, PrimaryCapsules.maps),
    }
    words = {name: KINDS.get(form, IN_TORCH) for name, form in chosen.items()}
    return words | {"routing": routing_in_use(model.classes, model.primary(features))}


def routing_in_use(layer: Any, inputs: Tensor | Capsules) -> str:
    from capsnet.layers.dense import DenseCapsules, RoutedLayer

    form: object = None
    if isinstance(layer.routing, MixtureRouting):
        with without_autocast(layer.weight.device):
            inputs = Capsules(*(x.to(layer.weight) for x in Capsules.of(inputs)))
            form = for_mixture(layer, inputs, RoutedLayer)
    elif isinstance(inputs, Tensor) and isinstance(layer, DenseCapsules):
        form = for_dense(layer, inputs, DenseCapsules)
    else:
        form = for_grid(layer, inputs, RoutedLayer)
    return KINDS.get(form, IN_TORCH)
