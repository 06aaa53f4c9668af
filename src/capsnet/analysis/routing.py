"""Measuring whether routing does anything."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor, nn

from capsnet.analysis.observations import sample
from capsnet.analysis.source import Source
from capsnet.analysis.tracing import Trace, routings, traces
from capsnet.core.inputs import as_input
from capsnet.core.labels import is_multilabel
from capsnet.data import Split
from capsnet.tasks.task import task_of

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
        return fraction(self.input_lengths.amax(dim=0) < DEAD)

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
    calibration: Any = None,
) -> Health | None:
    """The last routed layer of a model in eval mode, on a fixed sample. None if it has none."""
    if not routings(model):
        return None
    on_grid = any(getattr(layer, "on_grid", False) for layer in model.modules())
    batch_size = min(batch_size, LARGEST_GRID_BATCH if on_grid else LARGEST_BATCH)
    source = source or Source()
    source = replace(source, size=source.size or len(split))
    split = split[sample(len(split), max_images)]
    labels = split.labels.view(len(split), -1)
    generator = torch.Generator().manual_seed(0)
    batches = [
        [_thinned(trace, generator) for trace in traces(model, as_input(images))]
        for images in split.images.split(batch_size)
    ]
    layers = [_health(each, labels, source, calibration) for each in zip(*batches, strict=True)]
    return replace(layers[-1], earlier=layers[:-1]) if layers else None


def _thinned(trace: Trace, generator: torch.Generator) -> tuple[Trace, list[Tensor]]:
    """With a sample of its couplings, as all could fill the memory. And each input's distance."""
    seen = [each[:, each.any(dim=2).any(dim=0)] for each in trace.couplings]
    kept = [x.take(torch.randint(x.numel(), [COUPLINGS_KEPT], generator=generator)) for x in seen]
    return replace(trace, couplings=kept), [distance_from_uniform(x).flatten() for x in seen]


def _health(thinned: Sequence[tuple], labels: Tensor, source: Source, calibration: Any) -> Health:
    batches, distances = zip(*thinned, strict=True)
    lengths = _by_iteration([each.output_lengths for each in batches])
    gives_scores = all(each.gives_scores and each.couplings for each in batches)
    answers = [task_of(labels).decide(x, labels, calibration) for x in lengths if gives_scores]
    if not is_multilabel(labels):  # K objects have no order
        labels, *answers = (each.sort().values for each in (labels, *answers))
    return Health(
        input_lengths=torch.cat([each.input_lengths for each in batches]),
        couplings=_by_iteration([each.couplings for each in batches]),
        distance_from_uniform=[float(each.mean()) for each in _by_iteration(distances)],
        accuracy=[fraction((each == labels).all(dim=1)) for each in answers],
        changed_answers=fraction((answers[0] != answers[-1]).any(dim=1)) if answers else None,
        name=batches[0].name,
        grid=batches[0].grid,
        source=source,
    )


def _by_iteration(batches: Sequence[list[Tensor]]) -> list[Tensor]:
    return [torch.cat(parts) for parts in zip(*batches, strict=True)]


def fraction(marks: Tensor) -> float:
    return int(marks.sum()) / len(marks)
