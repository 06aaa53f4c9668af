"""Following a batch through each routed layer of a model."""

from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from capsnet.layers import Capsules, PrimaryCapsules
from capsnet.layers.capsules import as_vectors, poses_of
from capsnet.layers.routed import RoutedLayer
from capsnet.layers.routing.contract import names
from capsnet.layers.windows import fold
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
    output_lengths: list[Tensor]  # [B,J] for each iteration
    name: str = ""  # of the layer in its model
    grid: tuple[int, int] | None = None  # the rows and columns of its inputs, if they have any
    gives_scores: bool = True  # whether its output capsules are the classes
    presence: str = "length"  # what the output lengths are, in words
    contributions_by_iteration: list[Tensor] = field(default_factory=list)  # [B,I,J], if asked for

    @property
    def contributions(self) -> Tensor | None:
        """Those of the last iteration."""
        return self.contributions_by_iteration[-1] if self.contributions_by_iteration else None


@torch.no_grad()
def traces(model: nn.Module, images: Tensor, contributions: bool = False) -> list[Trace]:
    """Follow images [B,C,H,W] through each routed layer, in the order in which they run.

    `contributions` adds what each input gives to each output, where the outputs lie on no grid.
    """
    calls: list[tuple[str, Any, list[Any], Any]] = []

    def note(name: str, layer: nn.Module, arguments: Any, named: Any, output: Any) -> None:
        calls.append((name, layer, [*arguments, *named.values()], output))

    with ExitStack() as hooks:
        for name, layer in model.named_modules():
            if isinstance(layer, RoutedLayer | PrimaryCapsules):
                hook = layer.register_forward_hook(partial(note, name), with_kwargs=True)
                hooks.enter_context(hook)
        result = model.forward(like_weights(images, model))  # a compiled call would skip new hooks

    found: dict[str, Trace] = {}
    uses: Counter[str] = Counter()
    grids = {}  # by the number of capsules in them
    for name, layer, (inputs, *parents), output in calls:
        if isinstance(layer, PrimaryCapsules):
            grids[output.shape[1]] = layer.grid(*inputs.shape[2:])
            continue
        present = Capsules.of(inputs).activations.float().cpu()
        _, count, *more = present.shape
        grid = (count, more[0]) if more else grids.pop(count, None)
        couplings, lengths, given = _iterations(layer, contributions, inputs, *parents)
        if any(each is not None for each in parents) and name in found:
            # A concurrent stack calls a layer once for each iteration.
            couplings = found[name].couplings + couplings
            lengths = found[name].output_lengths + lengths
            given = found[name].contributions_by_iteration + given
        else:
            uses[name] += 1
            name = name if uses[name] == 1 else f"{name}_{uses[name]}"
        presence = "length" if isinstance(output, Tensor) else "activation"
        presence = f"mean {presence}" if layer.on_grid else presence
        found[name] = Trace(
            present.flatten(1), couplings, lengths, name, grid, False, presence, given
        )
        last = name, Capsules.of(output).activations
    if found:
        scores = result.scores if hasattr(result, "scores") else Capsules.of(result).activations
        found[last[0]] = replace(found[last[0]], gives_scores=_rank_alike(last[1], scores))
    return list(found.values())


def _iterations(
    layer: Any, contributions: bool, inputs: Tensor | Capsules, parents: Tensor | None = None
) -> tuple[list[Tensor], list[Tensor], list[Tensor]]:
    """The couplings, the output lengths, and the contributions if they are wanted."""
    poses = Capsules.of(inputs).poses
    couplings, lengths, outputs = [], [], []
    for coupling, output in layer.steps(inputs, parents):
        present = Capsules.of(output).activations.float()
        if layer.on_grid:
            padded, edge = fold(layer.windows(poses), coupling), -layer.padding
            coupling = nn.functional.pad(padded, [0] * 4 + [edge] * 4).flatten(1, 3)
            present = present.mean(dim=(1, 2))
        couplings.append(coupling.float().cpu().expand(len(poses), -1, -1))
        lengths.append(present.cpu())
        outputs.append(output)
    wanted = contributions and couplings and not layer.on_grid
    return couplings, lengths, _contributions(layer, inputs, couplings, outputs) if wanted else []


def _contributions(
    layer: Any, inputs: Tensor | Capsules, couplings: list[Tensor], outputs: list[Any]
) -> list[Tensor]:
    """[B,I,J]. Over I they add up to the output's length before the squash, or else to its mass."""
    if isinstance(outputs[0], Capsules):
        activations = Capsules.of(inputs).activations.flatten(1)[..., None].float().cpu()
        return [coupling * activations for coupling in couplings]
    sees_activations = "inputs" in names(layer.routing)  # as in `RoutedLayer`
    votes = layer.votes(poses_of(inputs) if sees_activations else as_vectors(inputs)).float()
    directions = (nn.functional.normalize(output.float(), dim=-1) for output in outputs)
    return [
        coupling * torch.einsum("bije,bje->bij", votes, direction).cpu()
        for coupling, direction in zip(couplings, directions, strict=True)
    ]


def trace(model: nn.Module, images: Tensor) -> Trace:
    """The last of a model's `traces`."""
    return traces(model, images)[-1]


def _rank_alike(lengths: Tensor, scores: Tensor) -> bool:
    """A model may put a head on its last capsules, and then they are not the classes."""
    if lengths.shape != scores.shape:
        return False
    picked = lengths.gather(1, scores.argmax(dim=1, keepdim=True))[:, 0]
    return torch.allclose(picked, lengths.amax(dim=1))
