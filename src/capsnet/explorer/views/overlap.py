"""Two images laid over each other, and the capsule of each decoded alone."""

import torch
from pydantic import NonNegativeInt
from torch import Tensor

from capsnet.analysis.figures.decoding import COLOURS
from capsnet.data.transforms import to_bytes
from capsnet.errors import InputError
from capsnet.explorer.messages import ImageQuery, Json, Pixels, Shift, encode, numbers, pick
from capsnet.explorer.subject import Subject
from capsnet.explorer.views.answer import prediction

GAIN = 0.1  # as much as the margin loss allows a class that is not there


class OverlapQuery(ImageQuery):
    other: Pixels | None = None  # none for an image that holds two objects already
    right: Shift = 0  # from the image to the other
    down: Shift = 0
    truths: tuple[NonNegativeInt | None, NonNegativeInt | None] = (None, None)  # as far as known


def overlap(subject: Subject, query: OverlapQuery) -> Json:
    if len(subject.class_names) < 2:
        raise InputError("This model has one class, so it cannot name two objects.")
    both, parts, alone, classes = query.image.image(subject.shape), [], [], []
    if query.other:
        images = torch.stack([both, query.other.image(subject.shape)])
        alone = subject.observe(images).objects[:, 0].tolist()
        classes = [
            read if truth is None else pick(range(len(subject.class_names)), truth, "class")
            for read, truth in zip(alone, query.truths, strict=True)
        ]
        right, down = query.right // 2, query.down // 2  # each moves half the way
        parts = [
            subject.move(images[0], right=-right, down=-down),
            subject.move(images[1], right=query.right - right, down=query.down - down),
        ]
        both = _overlay(subject, *parts)
    seen = subject.observe(torch.stack([both, *parts]), objects=2)
    found: Json = {"parts": list(map(encode, parts)), "both": encode(both), "alone": alone}
    found["moved"] = seen.objects[1:, 0].tolist()  # the shift alone may change an answer
    best = seen.objects[0].tolist()
    if classes:
        # An image is found only if it is what raises its class: the other may look like that too.
        scores, without = seen.scores[0, classes], seen.scores[[2, 1], classes]
        raised = zip(classes, (scores - without).tolist(), strict=True)
        found |= {"classes": classes, "without": numbers(without), "gain": GAIN}
        found["found"] = [label in best and gain > GAIN for label, gain in raised]
    labels = classes if len(set(classes)) == 2 else best  # one capsule cannot hold two objects
    if seen.can_decode:
        drawn = seen.draw(torch.tensor([0, 0]), torch.tensor(labels))
        if subject.shape[0] == 3:  # they have colours of their own
            together = _overlay(subject, *drawn)
        else:
            drawn = (drawn - subject.background).abs()[:, :1] * COLOURS[:, :, None, None]
            together = drawn.sum(dim=0)
        found["drawn"] = [encode(each) for each in (*drawn, together)]
    return found | {"labels": labels, "answer": prediction(seen)}


def _overlay(subject: Subject, first: Tensor, second: Tensor) -> Tensor:
    """On black this is MultiMNIST's sum. Photos have no empty background, so they are averaged."""
    both = first.lerp(second, 0.5) if subject.is_photo else first + second - subject.background
    return to_bytes(both.clamp(0, 1)) / 255
