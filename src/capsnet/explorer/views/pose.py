"""One class capsule: how it follows the input, and what the decoder makes of a change to it."""

import math

import torch
from pydantic import Field, NonNegativeInt

from capsnet.errors import InputError
from capsnet.explorer.messages import ImageQuery, Json, Shift, encode, numbers, pick
from capsnet.explorer.subject import Subject
from capsnet.explorer.views.answer import prediction

NUDGE = 0.25  # as in the paper's figure 4
PREVIEW_BYTES = 200_000  # beyond this, decoding both ends of every slider would hold them all up


class PoseQuery(ImageQuery):
    label: NonNegativeInt | None = None  # by default the answer for the unchanged image
    rotation: float = Field(0, ge=-180, le=180)  # degrees, anticlockwise
    scale: float = Field(1, ge=0.1, le=10)
    right: Shift = 0
    down: Shift = 0
    offsets: tuple[float, ...] = ()  # added to the pose


def pose(subject: Subject, query: PoseQuery) -> Json:
    image = query.image.image(subject.shape)
    moved = subject.move(image, query.rotation, query.scale, query.right, query.down)
    seen = subject.observe(torch.stack([image, moved]))
    label = int(seen.objects[0, 0]) if query.label is None else query.label
    pick(subject.class_names, label, "class")
    found = {"image": encode(moved), "label": label, "answer": prediction(seen, 1)}
    if seen.capsules is None or not seen.has_poses:
        return found

    before, after = seen.capsules[:, label]
    size = len(before)
    if len(query.offsets) not in (0, size):
        raise InputError(f"A pose has {size} dimensions. Send an offset for each, or none.")
    # A squashed vector is under 1 long. A matrix pose has no bound.
    nudge = NUDGE * max(1.0, float(before.norm()))
    found |= {"before": numbers(before), "after": numbers(after), "nudge": nudge}
    if not seen.can_decode:
        return found

    nudges = torch.zeros(1, size)
    if 2 * size * math.prod(subject.shape) <= PREVIEW_BYTES:
        nudges = torch.cat([nudges, -nudge * torch.eye(size), nudge * torch.eye(size)])
    offsets = nudges + torch.tensor(query.offsets or [0.0])
    drawn, *ends = map(encode, seen.perturb(1, offsets, label))
    return found | {"drawn": drawn, "ends": list(zip(ends[:size], ends[size:], strict=True))}
