"""Two images laid over each other, and the two best capsules decoded apart."""

import torch
from pydantic import Field

from capsnet.analysis.figures.separation import in_two_colours
from capsnet.data.transforms import to_bytes
from capsnet.errors import InputError
from capsnet.explorer.pixels import Json, Pixels, encode
from capsnet.explorer.subject import Subject
from capsnet.explorer.views.answer import verdict
from capsnet.explorer.views.query import ImageQuery


class OverlapQuery(ImageQuery):
    other: Pixels
    right: int = Field(0, ge=-10_000, le=10_000)  # pixels from the image to the other
    down: int = Field(0, ge=-10_000, le=10_000)


def overlap(subject: Subject, query: OverlapQuery) -> Json:
    if len(subject.class_names) < 2:
        raise InputError("This model has one class, so it cannot name two objects.")
    right, down = query.right // 2, query.down // 2  # each moves half the way
    first = subject.move(query.image.image(subject.shape), right=-right, down=-down)
    second = subject.move(
        query.other.image(subject.shape), right=query.right - right, down=query.down - down
    )
    # On black this is MultiMNIST's sum. Photos have no empty background, so they are averaged.
    both = first.lerp(second, 0.5) if subject.is_photo else first + second - subject.background
    both = to_bytes(both.clamp(0, 1)) / 255
    seen = subject.observe(both[None], objects=2)
    found = {"first": encode(first), "second": encode(second), "both": encode(both)}
    if subject.can_decode:
        parts = in_two_colours(seen, torch.tensor([0]))[0]
        found["drawn"] = [encode(each) for each in (*parts, parts.sum(dim=0))]
    return found | {"answer": verdict(seen)}
