"""Where each region's vote goes, iteration by iteration."""

import torch
from pydantic import NonNegativeInt

from capsnet.analysis.regions import by_cell, vote_maps
from capsnet.analysis.routing import shares
from capsnet.analysis.tracing import Trace, traces
from capsnet.errors import InputError, require_between
from capsnet.explorer.messages import ImageQuery, Json, numbers, pick
from capsnet.explorer.subject import Subject
from capsnet.explorer.views.answer import prediction
from capsnet.tasks.answers import best_classes

MOST_ITERATIONS = 10  # unless the model was trained with more
MOST_OUTPUTS = 16


class RoutingQuery(ImageQuery):
    layer: NonNegativeInt = 0
    iterations: int | None = None  # by default as trained
    output: NonNegativeInt | None = None  # one to include, even if it is not among the strongest


def routing(subject: Subject, query: RoutingQuery) -> Json:
    images = subject.receive(query.image)[None]
    layer = pick(subject.layers, query.layer, "routed layer")
    trained, most = iterations(layer)
    if query.iterations is not None:
        if trained is None:
            raise InputError(f"The routing of {layer.name} has no `iterations` to change.")
        require_between(1, most, iterations=query.iterations)
        layer.routing.iterations = query.iterations
    try:
        answer = prediction(subject.observe(images))
        trace = pick(traces(subject.model, images, contributions=True), query.layer, "routed layer")
    finally:
        if query.iterations is not None:
            layer.routing.iterations = trained
    if not trace.couplings:
        return {"answer": answer}

    lengths = torch.stack(trace.output_lengths)[:, 0]  # [iteration,J]
    shown = best_classes(lengths[-1:], MOST_OUTPUTS)[0].tolist()
    if query.output is not None and query.output not in shown:
        shown[-1] = pick(range(lengths.shape[1]), query.output, "output capsule")
    shown.sort()
    cast = shares(torch.stack(trace.couplings))[:, 0] * (trace.input_lengths[0, :, None] + 1e-12)
    maps = vote_maps(trace)[:, 0]  # [iteration,J,row,column]
    # Outputs on a grid have no one direction to agree with.
    weighted = [each * trace.input_lengths[..., None] for each in trace.couplings]
    given = trace.contributions_by_iteration or weighted
    return {
        "answer": answer,
        "count": lengths.shape[1],
        "outputs": shown,
        "grid": maps.shape[2:],
        "lengths": numbers(lengths[:, shown]),
        "shares": numbers(maps[:, shown].flatten(2)),
        "whole": numbers(shares(cast.sum(dim=1))),  # all the regions together, for every output
        "support": numbers(by_cell(trace, torch.stack(given))[:, 0, shown].flatten(2)),
    }


def iterations(layer: Trace) -> tuple[int | None, int]:
    """As trained, or None if the routing has no such setting. And the most that it may be given."""
    count = getattr(layer.routing, "iterations", None)
    trained = count if isinstance(count, int) else None
    return trained, max(trained or 0, MOST_ITERATIONS)
