"""Measuring whether routing does anything."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from capsnet.analysis.observations import sample
from capsnet.analysis.source import Source
from capsnet.analysis.tracing import Trace, traces
from capsnet.analysis.tracing import trace as trace
from capsnet.data import Split
from capsnet.layers.routed import RoutedLayer

DEAD = 0.01  # a capsule that no image makes longer than this is dead
COUPLINGS_KEPT = 20_000  # of each batch and iteration, which is plenty for a histogram
LARGEST_BATCH = 32  # a trace holds all the votes, and each iteration's couplings
LARGEST_GRID_BATCH = 4  # and a convolutional layer casts them at every position


@dataclass(frozen=True)
class Health:
    """One layer's routing over N images. Each list of figures has an entry for each iteration."""

    input_lengths: Tensor  # [N,I]
    couplings: list[Tensor]  # a flat sample
    distance_from_uniform: list[float]
    accuracy: list[float]  # had routing stopped there; none unless the layer gives the scores
    changed_answers: float | None  # between the first iteration and the last
    name: str = ""
    earlier: list["Health"] = field(default_factory=list)  # the routed layers before this one
    grid: tuple[int, int] | None = None  # the rows and columns of its inputs, if they have any
    source: Source = field(default_factory=Source)

    @property
    def layers(self) -> list["Health"]:
        """Every routed layer up to this one, in the order in which they run."""
        return [*self.earlier, self]

    @property
    def dead_capsules(self) -> float:
        return _fraction(self.input_lengths.amax(dim=0) < DEAD)

    def scalars(self, prefix: str = "routing") -> dict[str, float]:
        values = {f"{prefix}/dead_capsules": self.dead_capsules}
        if self.changed_answers is not None:
            values[f"{prefix}/changed_answers"] = self.changed_answers
        for name in "distance_from_uniform", "accuracy":
            for number, value in enumerate(getattr(self, name), start=1):
                values[f"{prefix}/{name}/iteration_{number}"] = value
        for layer in self.earlier:
            values |= layer.scalars(f"{prefix}/{layer.name}")
        return values


def shares(coupling: Tensor) -> Tensor:
    """Couplings [...,J] that sum to 1, as those with a prior or a "none of these" slot do not."""
    return nn.functional.normalize(coupling.abs(), p=1, dim=-1)


def distance_from_uniform(coupling: Tensor) -> Tensor:
    """[B,I,J] -> [B,I]: 0 for an input that divides its vote evenly, 1 if it picks one output.

    This is the total variation distance, divided by the largest that it can be.
    """
    even = 1 / coupling.shape[-1]
    return (shares(coupling) - even).abs().sum(dim=-1) / (2 * (1 - even))


def routing_health(
    model: nn.Module,
    split: Split,
    max_images: int = 256,
    batch_size: int = LARGEST_BATCH,
    source: Source | None = None,
) -> Health | None:
    """The last routed layer of a model in eval mode, on a fixed sample. None if it has none."""
    routed = [layer for layer in model.modules() if isinstance(layer, RoutedLayer)]
    if not routed:
        return None
    largest = LARGEST_GRID_BATCH if any(layer.on_grid for layer in routed) else LARGEST_BATCH
    source = source or Source()
    source = replace(source, size=source.size or len(split))
    split = split[sample(len(split), max_images)]
    labels = split.labels.view(len(split), -1).sort().values  # [N,K]
    generator = torch.Generator().manual_seed(0)
    batches = [  # all the couplings at once could fill the memory
        [_Summary.of(each, labels.shape[1], generator) for each in traces(model, batch / 255)]
        for batch in split.images.split(min(batch_size, largest))
    ]
    layers = [_health(summaries, labels, source) for summaries in zip(*batches, strict=True)]
    return replace(layers[-1], earlier=layers[:-1]) if layers else None


class _Summary(NamedTuple):
    """What health needs of a trace. Each list has an entry for each iteration."""

    name: str
    grid: tuple[int, int] | None
    input_lengths: Tensor
    couplings: list[Tensor]
    distances: list[Tensor]
    answers: list[Tensor]

    @classmethod
    def of(cls, seen: Trace, objects: int, generator: torch.Generator) -> "_Summary":
        couplings = [each[:, each.any(dim=2).any(dim=0)] for each in seen.couplings]  # if seen
        return cls(
            seen.name,
            seen.grid,
            seen.input_lengths,
            [_some(each, generator) for each in couplings],
            [distance_from_uniform(each).flatten() for each in couplings],
            [_best(each, objects) for each in seen.output_lengths if seen.gives_scores],
        )


def _health(batches: Sequence[_Summary], labels: Tensor, source: Source) -> Health:
    names, grids, lengths, couplings, distances, answers = zip(*batches, strict=True)
    answered = _by_iteration(answers) if all(answers) else []
    return Health(
        input_lengths=torch.cat(lengths),
        couplings=_by_iteration(couplings),
        distance_from_uniform=[float(each.mean()) for each in _by_iteration(distances)],
        accuracy=[_fraction((each == labels).all(dim=1)) for each in answered],
        changed_answers=_fraction((answered[0] != answered[-1]).any(dim=1)) if answered else None,
        name=names[0],
        grid=grids[0],
        source=source,
    )


def _best(lengths: Tensor, count: int) -> Tensor:
    return lengths.topk(count).indices.sort().values


def _by_iteration(batches: Sequence[list[Tensor]]) -> list[Tensor]:
    return [torch.cat(parts) for parts in zip(*batches, strict=True)]


def _some(values: Tensor, generator: torch.Generator) -> Tensor:
    return values.take(torch.randint(values.numel(), [COUPLINGS_KEPT], generator=generator))


def _fraction(marks: Tensor) -> float:
    return int(marks.sum()) / len(marks)
