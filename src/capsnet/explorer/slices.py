"""What the page for a segmentation model asks: a slice of a case, and a pixel's capsules."""

from functools import lru_cache
from typing import Any, Literal

import torch
from pydantic import NonNegativeInt

from capsnet.analysis.figures.overlays import CLASS_COLOURS
from capsnet.analysis.segmentation import Segmented
from capsnet.data.patches import crop
from capsnet.errors import InputError
from capsnet.explorer.app import Route, app_for
from capsnet.explorer.messages import Json, Query, encode, numbers, pick
from capsnet.models.running import infer


class CaseQuery(Query):
    case: NonNegativeInt
    axis: Literal[0, 1, 2] | None = None
    index: NonNegativeInt | None = None
    place: list[NonNegativeInt] = []  # noqa: RUF012 (of a pixel, on the grid of the file)


def create_app(name: str, model: Any, data: Any, cases: Any, hosts: list[str]) -> Any:
    """Only the case on show is held. `data` reads the others again."""
    listing = [{"source": x.source, "dice": Segmented(model, x).dice} for x in cases]

    @lru_cache(1)
    def segmented(row: int) -> Segmented:
        return Segmented(model, data.case(pick(listing, row, "case")["source"]))

    def one_slice(query: CaseQuery) -> Json:
        shown = segmented(query.case).slice(query.axis, query.index)
        return shown | {key: encode(shown[key]) for key in ("image", "truth", "answer")}

    def pixel(query: CaseQuery) -> Json:
        """From the window that has the pixel nearest to its centre."""
        image, grid = segmented(query.case).image, segmented(query.case).truth.shape
        if len(query.place) != len(grid) or any(map(int.__ge__, query.place, grid)):
            raise InputError(f"{query.place} is outside the case, which is {[*grid]}.")
        sides, patch = torch.tensor(image.shape[1:]), torch.tensor(model.image_shape[1:])
        place = ((torch.tensor(query.place) + 0.5) * sides / torch.tensor(grid)).long()
        start = (place - patch // 2).clamp(min=0).minimum(sides - patch)
        start = start.where(sides >= patch, -((patch - sides) // 2))
        (scores,), (capsules,) = infer(model, [crop(image, start, patch)[None]])
        cell, place = patch // torch.tensor(capsules.shape[1:-1]), place - start
        found = {"scores": scores[:, *place], "capsules": capsules[:, *place // cell], "cell": cell}
        return {key: numbers(values) for key, values in found.items()}

    facts = {"name": name, "classes": data.preparation["names"], "colours": CLASS_COLOURS}
    routes: dict[str, Route] = {"slice": (CaseQuery, one_slice), "pixel": (CaseQuery, pixel)}
    return app_for("slices.html", facts | {"cases": listing}, routes, hosts)
