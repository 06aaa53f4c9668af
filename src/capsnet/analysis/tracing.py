"""Following a batch through each routed layer of a model."""

from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from capsnet.layers import DenseCapsules, PrimaryCapsules
from capsnet.layers.squash import length
from capsnet.models.running import like_weights


@dataclass(frozen=True)
class Trace:
    """The way of a batch through one routed layer, on the CPU."""

    input_lengths: Tensor  # [B,I]
    couplings: list[Tensor]  # [B,I,J] for each iteration; none if the routing has no `steps`
    output_lengths: list[Tensor]  # [B,J] for each iteration
    name: str = ""  # of the layer in its model
    grid: tuple[int, int] | None = None  # the rows and columns of its inputs, if they are primary
    gives_scores: bool = True  # whether its output capsules are the classes


@torch.no_grad()
def traces(model: nn.Module, images: Tensor) -> list[Trace]:
    """Follow images [B,C,H,W] through each routed layer, in the order in which they run."""
    calls: list[tuple[str, Any, Tensor, Tensor]] = []

    def note(name: str, layer: nn.Module, arguments: Any, named: Any, output: Tensor) -> None:
        calls.append((name, layer, [*arguments, *named.values()][0], output))

    with ExitStack() as hooks:
        for name, layer in model.named_modules():
            if isinstance(layer, DenseCapsules | PrimaryCapsules):
                hook = layer.register_forward_hook(partial(note, name), with_kwargs=True)
                hooks.enter_context(hook)
        result = model.forward(like_weights(images, model))  # a compiled call would skip new hooks

    found: list[Trace] = []
    uses: Counter[str] = Counter()
    grids = {}  # by the number of capsules in them
    for name, layer, inputs, output in calls:
        if isinstance(layer, PrimaryCapsules):
            grids[output.shape[1]] = layer.grid(*inputs.shape[2:])
            continue
        couplings, lengths = [], []
        if callable(steps := getattr(layer.routing, "steps", None)):
            for coupling, capsules in steps(layer.votes(inputs)):
                couplings.append(coupling.float().cpu().expand(len(images), -1, -1))
                lengths.append(length(capsules).float().cpu())
        uses[name] += 1
        name = name if uses[name] == 1 else f"{name}_{uses[name]}"
        grid, last = grids.pop(inputs.shape[1], None), length(output)
        found.append(Trace(length(inputs).float().cpu(), couplings, lengths, name, grid, False))
    if found:
        scores = result.scores if hasattr(result, "scores") else length(result)
        found[-1] = replace(found[-1], gives_scores=_rank_alike(last, scores))
    return found


def trace(model: nn.Module, images: Tensor) -> Trace:
    """The last of a model's `traces`."""
    return traces(model, images)[-1]


def _rank_alike(lengths: Tensor, scores: Tensor) -> bool:
    """A model may put a head on its last capsules, and then they are not the classes."""
    if lengths.shape != scores.shape:
        return False
    picked = lengths.gather(1, scores.argmax(dim=1, keepdim=True))[:, 0]
    return torch.allclose(picked, lengths.amax(dim=1))
