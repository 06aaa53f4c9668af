"""Recording what each routing module of a model does with a batch."""

import math
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial, wraps
from itertools import count
from types import MethodType
from typing import Any

import torch
from torch import Tensor, nn

from capsnet.layers import Capsules, PrimaryCapsules
from capsnet.layers.routed import RoutedLayer
from capsnet.layers.routing.contract import names, offer
from capsnet.models.running import like_weights


@dataclass(frozen=True)
class Trace:
    """The way of a batch through one routed layer, on the CPU.

    A length is an activation where capsules have those. A convolutional layer's J outputs are its
    types: their couplings are summed over the positions, and their lengths averaged. An input that
    no window sees has couplings of 0.
    """

    input_lengths: Tensor  # [B,I]
    couplings: list[Tensor]  # [B,I,J] for each iteration; none if the routing has no `steps`
    output_lengths: list[Tensor]  # [B,J] for each iteration, or without `steps` for the last
    name: str = ""  # of the layer in its model
    grid: tuple[int, int] | None = None  # the rows and columns of its inputs, if they have any
    gives_scores: bool = True  # whether its output capsules are the classes
    presence: str = "length"  # what the output lengths are, in words
    contributions_by_iteration: list[Tensor] = field(default_factory=list)  # [B,I,J], if asked for
    routing: Any = None  # the module

    @property
    def contributions(self) -> Tensor | None:
        """Those of the last iteration."""
        return self.contributions_by_iteration[-1] if self.contributions_by_iteration else None


@torch.no_grad()
def traces(model: nn.Module, images: Tensor, contributions: bool = False) -> list[Trace]:
    """Trace images [B,C,H,W] through each layer that calls a routing, in the order of the calls.

    `contributions` adds what each input gives to each output, where the outputs lie on no grid.
    """
    found: dict[str, Trace] = {}
    entered: list[tuple[str, nn.Module, Any]] = []  # layers whose routing is yet to be called
    grids: dict[int, tuple[int, int] | None] = {}  # of primary capsules, by the number in them
    steps: list[tuple[Any, Any]] = []  # what the routing under way has yielded

    def enter(name: str, layer: nn.Module, args: Any, kwargs: Any) -> None:
        entered[:] = [(name, layer, _first(args, kwargs))] if name else []

    def note_grid(layer: Any, args: Any, kwargs: Any, output: Tensor) -> None:
        sides = layer.grid(*_first(args, kwargs).shape[2:])
        grids[output.shape[1:-1].numel()] = _flat(sides)

    def record(name: str, routing: Any, args: Any, kwargs: Any, output: Any) -> None:
        # A routing that the model calls itself goes by its own name.
        name, layer, inputs = entered.pop() if entered else (name, None, None)
        if not steps and _has_steps(routing):  # its forward has a loop of its own
            offer(routing.steps, *args, **kwargs)
        votes = _first(args, kwargs)
        new = _trace(layer, inputs, votes, steps or [(None, output)], len(images), contributions)
        steps.clear()
        if "parents" in kwargs and name in found:  # a concurrent stack makes a call an iteration
            found[name].couplings.extend(new.couplings)
            found[name].output_lengths.extend(new.output_lengths)
            found[name].contributions_by_iteration.extend(new.contributions_by_iteration)
            return
        if name in found:
            name = next(each for use in count(2) if (each := f"{name}_{use}") not in found)
        grid = new.grid or grids.pop(new.input_lengths.shape[1], None)
        grid = grid if images.ndim < 5 else None  # no flat grid lies over a volume
        found[name] = replace(new, name=name, grid=grid, routing=routing)

    with ExitStack() as hooks:
        for name, routing in routings(model).items():
            layer = model.get_submodule(holder := name.rpartition(".")[0])
            before, after = partial(enter, holder), partial(record, name)
            hooks.enter_context(layer.register_forward_pre_hook(before, with_kwargs=True))
            hooks.enter_context(routing.register_forward_hook(after, with_kwargs=True))
            if _has_steps(routing):
                vars(routing)["steps"] = _kept_in(steps, routing)
                hooks.callback(delattr, routing, "steps")
        for each in model.modules():
            if isinstance(each, PrimaryCapsules):
                hooks.enter_context(each.register_forward_hook(note_grid, with_kwargs=True))
        with torch.compiler.set_stance("force_eager"):  # a compiled call would skip new hooks
            result = model(like_weights(images, model))

    if not found:
        return []
    *earlier, last = found.values()
    scores = result.scores if hasattr(result, "scores") else Capsules.of(result).activations
    alike = last.gives_scores and _rank_alike(last.output_lengths[-1], scores.float().cpu())
    earlier = [replace(each, gives_scores=False) for each in earlier]
    return [*earlier, replace(last, gives_scores=alike)]


def routings(model: nn.Module) -> dict[str, nn.Module]:
    """By name: whatever has `steps(votes)`, and any other routing of a built-in layer."""
    held = [each.routing for each in model.modules() if isinstance(each, RoutedLayer)]
    found: dict[str, nn.Module] = {}
    module: Any
    for name, module in model.named_modules():
        is_routing = module in held or (_has_steps(module) and "votes" in names(module.steps, 0))
        if is_routing and not any(name.startswith(f"{outer}.") for outer in found):
            found[name] = module
    return found


def _has_steps(module: nn.Module) -> bool:
    return isinstance(getattr(module, "steps", None), MethodType)


def _kept_in(steps: list, routing: Any) -> MethodType:
    """The routing's `steps`, with its signature. Running it a second time would double the cost."""

    @wraps(original := routing.steps.__func__)
    def keep(*args: Any, **kwargs: Any) -> Any:
        steps[:] = original(*args, **kwargs)
        return iter(steps)

    return MethodType(keep, routing)


def _trace(
    layer: Any, inputs: Any, votes: Tensor, steps: list, batch: int, contributions: bool
) -> Trace:
    """Of one call of a routing. A step is a coupling, or None if unknown, and an output."""
    on_grid = getattr(layer, "on_grid", False)
    pooled = on_grid or len(votes) > batch  # each position of each image is a row of the votes
    present = Capsules.of(inputs).activations if isinstance(inputs, Tensor | Capsules) else None
    if present is None or not (on_grid or present.numel() == votes.shape[:2].numel()):
        present = votes.norm(dim=3).mean(dim=2)  # the layer was not given the capsules that vote
    grid = _flat(present.shape[1:-1])
    presence = "mean " * pooled + ("length" if isinstance(steps[0][1], Tensor) else "activation")
    present = present.reshape(batch, -1).float().cpu()
    trace = Trace(present, [], [], "", grid, not pooled, presence)

    for coupling, step in steps:
        lengths = Capsules.of(step).activations.float().cpu()
        trace.output_lengths.append(lengths.unflatten(0, (batch, -1)).mean(dim=1))
        if coupling is None:
            break
        coupling = coupling.expand(len(votes), -1, -1)
        if on_grid:
            coupling = layer.by_input(Capsules.of(inputs).poses, coupling)
        trace.couplings.append(coupling.float().cpu().reshape(batch, -1, lengths.shape[1]))
        if contributions and not pooled:
            given = present[..., None] if isinstance(step, Capsules) else _along(votes, step)
            trace.contributions_by_iteration.append(trace.couplings[-1] * given)
    return trace


def _flat(sides: tuple[int, ...]) -> tuple[int, int] | None:
    """A grid's rows and columns. A series is one row."""
    return (math.prod(sides[:-1]), sides[-1]) if len(sides) in (1, 2) else None


def _along(votes: Tensor, output: Tensor) -> Tensor:
    """Each vote's projection on its output's direction: [B,I,J]."""
    direction = nn.functional.normalize(output.float(), dim=-1)
    return torch.einsum("bije,bje->bij", votes.float(), direction).cpu()


def _first(args: Any, kwargs: Any) -> Any:
    return [*args, *kwargs.values()][0]


def _rank_alike(lengths: Tensor, scores: Tensor) -> bool:
    """A model may put a head on its last capsules, and then they are not the classes."""
    if lengths.shape != scores.shape:
        return False
    picked = lengths.gather(1, scores.argmax(dim=1, keepdim=True))[:, 0]
    return torch.allclose(picked, lengths.amax(dim=1))
