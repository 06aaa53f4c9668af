"""One class capsule: how it follows the input, and what the decoder makes of a change to it."""

import math
from weakref import WeakKeyDictionary

import torch
from pydantic import Field, NonNegativeInt
from torch import Tensor

from capsnet.analysis.observations import sample
from capsnet.errors import InputError
from capsnet.explorer.messages import ImageQuery, Json, Shift, encode, numbers, pick
from capsnet.explorer.subject import Subject
from capsnet.explorer.views.answer import prediction

NUDGE = 0.25  # as in the paper's figure 4
PREVIEW_BYTES = 200_000  # beyond this, decoding both ends of every slider would hold them all up
FEWEST, MOST = 10, 48  # examples of a class that set its sliders' ranges

_poses: WeakKeyDictionary[Subject, dict[int, Tensor]] = WeakKeyDictionary()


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
    found["unmoved"] = prediction(seen, 0)
    if seen.capsules is None or not seen.has_poses:
        return found

    before, after = seen.capsules[:, label]
    size = len(before)
    if len(query.offsets) not in (0, size):
        raise InputError(f"A pose has {size} dimensions. Send an offset for each, or none.")
    known = _class_poses(subject, label)
    found["examples"] = len(known) if len(known) >= FEWEST else 0
    if not found["examples"]:  # a squashed vector is under 1 long, and a matrix pose has no bound
        nudge = NUDGE * max(1.0, float(before.norm()))
        known = torch.stack([before - nudge, before + nudge])
    low, high = torch.cat([known, seen.capsules[:, label]]).aminmax(dim=0)
    values = {"before": before, "after": after, "low": low, "high": high}
    found |= {name: numbers(each) for name, each in values.items()}
    if not seen.can_decode:
        return found

    offsets = torch.tensor([query.offsets or [0.0] * size])
    if 2 * size * math.prod(subject.shape) <= PREVIEW_BYTES:
        one = torch.eye(size, dtype=torch.bool)
        offsets = torch.cat(
            [offsets, *(torch.where(one, end - after, offsets) for end in (low, high))]
        )
    drawn, *ends = map(encode, seen.perturb(1, offsets, label))
    return found | {"drawn": drawn, "ends": list(zip(ends[:size], ends[size:], strict=True))}


def _class_poses(subject: Subject, label: int) -> Tensor:
    """The capsules [N,E] of a class's rightly read examples. A decoder learns to draw only such."""
    known = _poses.setdefault(subject, {})
    if label not in known:
        known[label] = torch.empty(0)
        if (examples := subject.examples) and len(rows := examples.rows_of(label)):
            seen = subject.observe(examples.split.images[rows[sample(len(rows), MOST)]] / 255)
            assert seen.capsules is not None
            known[label] = seen.capsules[(seen.objects == label).any(dim=1), label]
    return known[label]
