"""The plain form is the definition: a fast form runs only once it has given the same results.

The two are compared in float64 on a narrow copy of the layer, outputs and gradients, and then more
loosely in float32, for which a kernel is compiled apart. The verdict holds until the layer's
settings or the code of `capsnet.layers` change.
"""

import copy
import logging
import random
import sys
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from types import FunctionType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

log = logging.getLogger(__name__)

TOLERANCE = 1e-9  # relative; float64 rounding stays well below it
SINGLE_TOLERANCE = 1e-2  # and float32 rounding below this
SCALES = (1e-3, 0.01, 0.1, 1.0, 10.0, 100.0)  # of the samples, so that a clamp or an epsilon shows
OUTLIER = 8.0  # two of the weights are this large, for the same reason

_HELPERS = {f"capsnet.layers.{name}" for name in ("squash", "votes", "windows")}
_verdicts: dict[Hashable, bool] = {}
_refuted: WeakKeyDictionary[nn.Module, Hashable] = WeakKeyDictionary()  # and under what code
_said: set[str] = set()


class Trial(NamedTuple):
    """How to compare a layer's two forms on a small input."""

    plain: Callable[[Any, Tensor], Tensor]  # from a layer and its input
    fast: Callable[[Any, Tensor], Tensor]
    sample: Sequence[int]  # the shape of one input
    weight: Tensor  # the layer's large weight,
    narrow: Sequence[int]  # and the shape that it has in the copy


def recheck_fast_forms() -> None:
    """Compare each fast form with its plain form again, before it next runs.

    A patch within `capsnet.layers` is noticed without this. Call it after one to torch, or to
    other code that a layer calls.
    """
    for memory in _verdicts, _refuted, _said:
        memory.clear()


def agrees(layer: nn.Module, trial: Trial) -> bool:
    """Whether `layer` may take the fast form of `trial`. If it may not, that is said once."""
    code = trial.fast, *(_code(type(module)) for module in layer.modules())
    if _refuted.get(layer) == code:  # or a plain form that counts its calls is tried at each
        return False
    key = code, _stamp(layer), tuple(trial.sample), trial.weight.dtype
    if key not in _verdicts:
        _verdicts[key] = (reason := _difference(layer, trial)) is None
        if reason:
            _refuted[layer] = code
            say_plain(layer, reason)
    return _verdicts[key]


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
    generator = torch.Generator().manual_seed(0)
    draw = partial(torch.randn, generator=generator, dtype=torch.float64)
    try:
        with _apart():
            twin = _narrow_copy(layer, trial, draw)
            x = torch.stack([scale * draw(tuple(trial.sample)) for scale in SCALES])
            x.requires_grad_()
            actual = trial.fast(twin, x)
            before = _state(twin)
            expected = trial.plain(twin, x.clone())
            if _state(twin) != before:
                return "it draws random numbers or keeps state, and the fast form does not"
            if not (_close(actual, expected) and _close_alone(twin, trial, x)):
                return "the fast form gives other outputs"
            grad = draw(actual.shape)
            gradients = (_gradients(twin, x, y, grad) for y in (actual, expected))
            if not all(map(_close, *gradients)):
                return "the fast form gives other gradients"
            if trial.weight.dtype == torch.float32 and not _close_in_single(twin, trial, x, grad):
                return "the fast form gives other results in float32"
    except Exception as error:  # an edit may not suit a narrow copy, or float64
        return f"comparing it with the fast form failed ({type(error).__name__}: {error})"
    return None


@contextmanager
def _apart() -> Iterator[None]:
    """Record gradients on the CPU whatever the caller does, and leave no trace on the caller."""
    python_state = random.getstate()
    with (
        torch.random.fork_rng(devices=[]),
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.device("cpu"),
        torch.autocast("cpu", enabled=False),
        torch.autograd.graph.saved_tensors_hooks(Tensor.detach, lambda x: x),  # checkpointing's
    ):
        try:
            yield
        finally:
            random.setstate(python_state)


def _narrow_copy(layer: nn.Module, trial: Trial, draw: Callable[..., Tensor]) -> Any:
    """A plain copy with random values, since the real ones may be zeros that hide a difference."""
    memo: dict[int, Any] = {}
    for each in layer.parameters():
        shape = trial.narrow if each is trial.weight else each.shape
        memo[id(each)] = nn.Parameter(draw(shape) / 4)
    values = memo[id(trial.weight)].data.view(-1)
    values[0], values[-1] = OUTLIER, -OUTLIER
    for buffer in filter(torch.is_floating_point, layer.buffers()):
        memo[id(buffer)] = draw(buffer.shape)
    twin: Any = copy.deepcopy(layer, memo)
    twin.fast = False
    return twin


def _gradients(twin: nn.Module, x: Tensor, y: Tensor, grad: Tensor) -> tuple[Tensor, ...]:
    return torch.autograd.grad((y * grad).sum(), [x, *twin.parameters()], materialize_grads=True)


def _close(actual: Tensor, expected: Tensor, tolerance: float = TOLERANCE) -> bool:
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return False
    return bool((actual - expected).norm() <= tolerance * (expected.norm() + 1e-3))


@torch.no_grad()
def _close_alone(twin: nn.Module, trial: Trial, x: Tensor) -> bool:
    """In a statistic of the whole batch, as for an early exit, large samples hide small ones."""
    alone = x.detach()[:3].split(1)
    return all(_close(trial.fast(twin, each), trial.plain(twin, each.clone())) for each in alone)


def _close_in_single(twin: nn.Module, trial: Trial, x: Tensor, grad: Tensor) -> bool:
    """On the samples of moderate size. Those of the largest leave routing too sensitive."""
    twin, x, grad = twin.float(), x.detach()[1:4].float().requires_grad_(), grad[1:4].float()
    outputs = trial.fast(twin, x), trial.plain(twin, x.clone())
    results = ([y, *_gradients(twin, x, y, grad)] for y in outputs)
    return all(map(partial(_close, tolerance=SINGLE_TOLERANCE), *results))


def _state(layer: nn.Module) -> list[object]:
    """Whatever a plain form could change besides its result."""
    kept: list[object] = [torch.get_rng_state(), *layer.buffers()]
    for module in layer.modules():
        kind: type = type(module)
        for namespace in vars(module), *_namespaces(kind):
            kept += [item for item in namespace.items() if not _is_machinery(item[0])]
    return [random.getstate(), _contents(kept)]


def _contents(value: object) -> object:
    if isinstance(value, Tensor):
        return str(value.tolist())  # as text, in which NaN equals itself
    if isinstance(value, dict):
        return _contents(list(value.items()))
    if isinstance(value, list | tuple | set | deque):
        return list(map(_contents, value))
    return _stamp(value)


def _is_machinery(name: str) -> bool:
    return name in _TORCHS or name.startswith("__")


def _stamp(value: object) -> Any:
    """A key that changes when a setting or a function does, but not with a tensor's values."""
    if isinstance(value, FunctionType):
        return value, value.__code__, _stamp(value.__defaults__)  # autoreload swaps the code
    if isinstance(value, int | float | str):
        return value
    if isinstance(value, list | tuple):
        return tuple(map(_stamp, value))
    if isinstance(value, dict):
        return _stamp(list(value.items()))
    if isinstance(value, partial):
        return _stamp([value.func, value.args, *value.keywords.items()])
    if isinstance(value, nn.Module):
        own = [item for item in vars(value).items() if item[0] not in _TORCHS]
        names = [name for name, _ in value.named_parameters(recurse=False)]
        return type(value), _stamp([own, names, list(value.children())])
    return type(value)


_TORCHS = set(vars(nn.Module())) - {"training"}


def _code(kind: type) -> Hashable:
    """The methods of a class, and the functions and constants of our modules that they can see."""
    return tuple(
        _stamp(value)
        for namespace in _namespaces(kind)
        for name, value in namespace.items()
        if not name.startswith("__")
    )


@cache
def _namespaces(kind: type) -> list[Any]:
    classes = [each for each in kind.__mro__ if each not in nn.Module.__mro__]
    modules = {each.__module__ for each in classes} | _HELPERS
    ours = [sys.modules[name] for name in sorted(modules) if name.startswith("capsnet.layers")]
    return [vars(each) for each in (*classes, *ours)]
