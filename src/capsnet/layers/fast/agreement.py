"""The plain form is the definition. A fast form runs only in place of the code that it was written
for, and once it has given the same results, which an edited or miscompiled kernel would not.
"""

import copy
import logging
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from capsnet.layers.fast import edits

log = logging.getLogger(__name__)

TOLERANCES = {torch.float64: 1e-9, torch.float32: 1e-2}  # relative. Each has a kernel of its own
# Of the samples, so that a clamp or an epsilon shows. Large ones are too sensitive for float32.
SCALES = {torch.float64: (1e-3, 0.01, 0.1, 1, 10, 100), torch.float32: (0.01, 0.1, 1)}

_differences: dict[Hashable, str | None] = {}
_said: set[str] = set()


class Trial(NamedTuple):
    """How to compare a layer's two forms on a small input."""

    plain: Callable[[Any, Tensor], Tensor]  # from a layer and its input
    fast: Callable[[Any, Tensor], Tensor]
    sample: Sequence[int]  # the shape of one input
    weight: Tensor  # the layer's large weight,
    narrow: Sequence[int]  # and the shape that it has in the copy
    shared: Sequence[object] = ()  # functions that both forms call, and a user may replace


def small_sample(layer: Any, poses: Tensor) -> list[int]:
    """The shape of one of a routed layer's inputs. On a grid, it has few windows."""
    if not layer.on_grid:
        return list(poses.shape[1:])
    return [*layer.geometry.smallest(outputs=2), *poses.shape[-2:]]


def recheck_fast_forms() -> None:
    """Compare each fast form with its plain form again, before it next runs.

    A patch within `capsnet.layers` is noticed without this. Call it after one to torch.
    """
    edits.is_recorded.cache_clear()
    _differences.clear()
    _said.clear()


def agrees(layer: nn.Module, skipped: Sequence[object], trial: Trial) -> bool:
    """Whether the fast form may run in place of the functions `skipped`. If not, that is said."""
    if name := edits.first_edit(skipped):
        say_plain(layer, f"{name} is not the code that the fast form was written for")
        return False
    settings = type(layer), repr(layer), layer.training, len(list(layer.buffers()))
    shared = [(id(each), getattr(each, "__code__", None)) for each in trial.shared]
    key = trial.fast, tuple(trial.sample), trial.weight.dtype, *settings, *shared
    if key not in _differences:
        _differences[key] = _difference(layer, trial)
    if reason := _differences[key]:
        say_plain(layer, reason)
    return not reason


def say_plain(layer: nn.Module, reason: str) -> None:
    message = (
        f"{type(layer).__name__} runs its plain form, which follows your changes but is slower: "
        f"{reason}."
    )
    if message not in _said:
        _said.add(message)
        log.warning(message)


def _difference(layer: nn.Module, trial: Trial) -> str | None:
    """How the two forms differ, or None if they do not."""
    try:
        with (  # gradients are recorded on the CPU, whatever the caller does
            torch.inference_mode(False),
            torch.enable_grad(),
            torch.device("cpu"),
            torch.autocast("cpu", enabled=False),
            torch.autograd.graph.saved_tensors_hooks(Tensor.detach, lambda x: x),  # checkpointing's
        ):
            dtypes = dict.fromkeys([torch.float64, trial.weight.dtype])
            return next(filter(None, (_compare(layer, trial, dtype) for dtype in dtypes)), None)
    except Exception as error:  # a squash or a subclass may not suit a narrow copy, or float64
        return f"comparing it with the fast form failed ({type(error).__name__}: {error})"


def _compare(layer: nn.Module, trial: Trial, dtype: torch.dtype) -> str | None:
    draw = partial(torch.randn, generator=torch.Generator().manual_seed(0), dtype=dtype)
    twin = _narrow_copy(layer, trial, draw)
    x = torch.stack([scale * draw(tuple(trial.sample)) for scale in SCALES[dtype]]).requires_grad_()
    # The two forms call a squash at other times, so it must be a function of its input alone.
    if _draws_random_numbers(partial(trial.plain, twin, x[:2])):
        return "it draws random numbers"
    state = repr([vars(module) for module in twin.modules()])
    outputs = trial.plain(twin, x), trial.fast(twin, x)
    if repr([vars(module) for module in twin.modules()]) != state:
        return "it keeps state"
    grad, wanted = draw(outputs[0].shape), [x, *twin.parameters()]
    slopes = partial(torch.autograd.grad, inputs=wanted, materialize_grads=True)
    results = ([y, *slopes((y * grad).sum())] for y in outputs)  # `grad_outputs` imports SymPy
    for expected, actual in zip(*results, strict=True):
        if not (actual - expected).norm() <= TOLERANCES[dtype] * (expected.norm() + 1e-3):
            return f"the fast form gives other results in {dtype}"
    return None


def _narrow_copy(layer: nn.Module, trial: Trial, draw: Callable[..., Tensor]) -> Any:
    """A plain copy with random values, since the real ones may be zeros that hide a difference."""
    memo: dict[int, Any] = {}
    for each in layer.parameters():
        shape = trial.narrow if each is trial.weight else each.shape
        memo[id(each)] = nn.Parameter(draw(shape) / 4)
    for buffer in filter(torch.is_floating_point, layer.buffers()):
        memo[id(buffer)] = draw(buffer.shape)
    twin: Any = copy.deepcopy(layer, memo)
    twin.fast = False
    return twin


def _draws_random_numbers(call: Callable[[], Tensor]) -> bool:
    """vmap refuses to draw any. Restoring the generator after a draw would rewind all threads."""
    try:
        torch.vmap(lambda _: call())(torch.zeros(1))
    except RuntimeError as error:
        return "random" in str(error)
    return False
