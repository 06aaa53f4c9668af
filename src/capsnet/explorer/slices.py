"""What the page for a segmentation model asks: a slice of a case, and a pixel's capsules."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Annotated, Any

import torch
from fastapi import FastAPI
from pydantic import Field, NonNegativeInt

from capsnet.analysis.figures.overlays import CLASS_COLOURS
from capsnet.analysis.segmentation import Segmented
from capsnet.data.cases import crop
from capsnet.errors import InputError
from capsnet.explorer.app import answering, app_for
from capsnet.explorer.messages import Json, Query, encode, numbers, pick
from capsnet.models.running import infer


class SliceQuery(Query):
    case: NonNegativeInt
    axis: Annotated[int, Field(ge=0, le=2)] | None = None  # by default that of the slices
    index: NonNegativeInt | None = None  # by default the slice with the most errors


class PixelQuery(Query):
    case: NonNegativeInt
    place: list[NonNegativeInt]  # on the grid of the file


def create_app(
    name: str, model: Any, names: list[str], cases: list[Any], hosts: Iterable[str] = ()
) -> FastAPI:
    @lru_cache(2)
    def segmented(row: int) -> Segmented:
        return Segmented.of(model, pick(cases, row, "case"))

    def one_slice(query: SliceQuery) -> Json:
        case = segmented(query.case)
        axis = case.axis if query.axis is None else query.axis
        count = case.answer.shape[axis] if case.answer.ndim > 2 else 1
        index = case.worst_slice(axis) if query.index is None else query.index
        image, truth, answer = case.slice(axis, pick(range(count), index, "slice"))
        planes = {
            "image": encode(image),
            "truth": encode(truth[None]),
            "answer": encode(answer[None]),
        }
        return planes | {"axis": axis, "index": index, "count": count, "aspect": case.aspect(axis)}

    def pixel(query: PixelQuery) -> Json:
        """From the window that has the pixel nearest to its centre."""
        (image,), (truth,), *_ = pick(cases, query.case, "case")
        if len(query.place) != truth.ndim or any(map(int.__ge__, query.place, truth.shape)):
            raise InputError(f"{query.place} is outside the case, which is {[*truth.shape]}.")
        sides, patch = torch.tensor(image.shape[1:]), torch.tensor(model.image_shape[1:])
        place = ((torch.tensor(query.place) + 0.5) * sides / torch.tensor(truth.shape)).long()
        start = (place - patch // 2).clamp(min=0).minimum(sides - patch)
        start = start.where(sides >= patch, -((patch - sides) // 2))
        (scores,), (capsules,) = infer(model, [crop(image, start, patch)[None]])
        cell = (place - start) * torch.tensor(capsules.shape[1:-1]) // patch
        found = {"scores": scores[:, *(place - start)], "capsules": capsules[:, *cell]}
        size = (patch // torch.tensor(capsules.shape[1:-1])).tolist()
        return {key: numbers(values) for key, values in found.items()} | {"cell": size}

    listing = [{"source": x.source, "dice": segmented(n).dice} for n, x in enumerate(cases)]
    facts = {"name": name, "classes": names, "colours": CLASS_COLOURS, "cases": listing}
    routes = {"slice": answering(SliceQuery, one_slice), "pixel": answering(PixelQuery, pixel)}
    return app_for("slices.html", facts, routes, hosts)
