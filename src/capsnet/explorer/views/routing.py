"""Where each region's vote goes, iteration by iteration."""

import torch
from pydantic import NonNegativeInt
from torch import Tensor
from torch.nn.functional import pad

from capsnet.analysis.regions import vote_maps
from capsnet.analysis.tracing import Trace, traces
from capsnet.errors import require_between
from capsnet.explorer.pixels import Json, numbers
from capsnet.explorer.subject import Subject
from capsnet.explorer.views.answer import verdict
from capsnet.explorer.views.outline import most_iterations
from capsnet.explorer.views.query import ImageQuery, pick
from capsnet.tasks.metrics import best_classes

MOST_OUTPUTS = 16


class RoutingQuery(ImageQuery):
    layer: NonNegativeInt = 0
    iterations: int | None = None  # by default as trained
    output: NonNegativeInt | None = None  # one to include, even if it is not among the strongest


def routing(subject: Subject, query: RoutingQuery) -> Json:
    images = query.image.image(subject.shape)[None]
    layer = pick(subject.layers, query.layer, "routed layer")
    if query.iterations is not None:
        require_between(1, most_iterations(subject, layer), iterations=query.iterations)
    with subject.iterating(layer, query.iterations):
        answer = verdict(subject.observe(images))
        followed = pick(
            traces(subject.model, images, contributions=True), query.layer, "routed layer"
        )
    if not followed.couplings:
        return {"answer": answer}

    lengths = torch.stack(followed.output_lengths)[:, 0]  # [iteration,J]
    outputs = set(best_classes(lengths[-1:], MOST_OUTPUTS)[0].tolist())
    if query.output is not None:
        outputs.add(pick(range(lengths.shape[1]), query.output, "output capsule"))
    shown = sorted(outputs)
    maps = vote_maps(followed)[:, 0]  # [iteration,J,row,column]
    return {
        "answer": answer,
        "count": lengths.shape[1],
        "outputs": shown,
        "grid": maps.shape[2:],
        "lengths": numbers(lengths[:, shown]),
        "shares": numbers(maps[:, shown].flatten(2)),
        "support": numbers(_support(followed, maps[0, 0].numel())[:, shown]),
    }


def _support(followed: Trace, cells: int) -> Tensor:
    """What each cell gives to each output: [iteration,J,cell]."""
    given = followed.contributions_by_iteration
    if not given:  # outputs on a grid have no one direction to agree with
        given = [each * followed.input_lengths[..., None] for each in followed.couplings]
    by_input = torch.stack(given)[:, 0].mT
    if followed.grid:
        return by_input.unflatten(2, (cells, -1)).sum(dim=3)
    return pad(by_input, [0, cells - by_input.shape[2]])
