"""Overlapping objects, pulled apart by decoding each one's capsule alone (the paper's figure 5)."""

import torch
from torch import Tensor

from capsnet.analysis.figures.canvas import show_tiles, tile_size
from capsnet.analysis.observations import Observations
from capsnet.analysis.picture import ORANGE, Picture, fitting_size, printable

COLUMNS = 10
# Orange and sky blue add up to white, and stay distinct under colour blindness.
COLOURS = torch.tensor([[1.0, 0.45, 0.0], [0.0, 0.55, 1.0]])


def in_two_colours(seen: Observations, rows: Tensor) -> Tensor:
    """Each answer for those images, decoded alone and given its colour: [B,2,3,H,W]."""
    assert seen.capsules is not None
    drawn = [seen.decode(seen.capsules[rows], answers) for answers in seen.predictions[rows].T]
    return torch.stack(drawn, dim=1).mean(dim=2, keepdim=True) * COLOURS[:, :, None, None]


def separation(seen: Observations) -> Picture:
    """Ten images of two objects, at even steps from the easiest to the hardest."""
    by_lead = seen.leads.argsort(stable=True, descending=True)
    rows = torch.stack([tenth[len(tenth) // 2] for tenth in by_lead.chunk(COLUMNS)])
    parts = in_two_colours(seen, rows)
    inputs = seen.images[rows].mean(dim=1, keepdim=True).expand(-1, 3, -1, -1)

    width, height = tile_size(seen.images, 0.85)
    picture = Picture(
        "Pulling two objects apart",
        "From easy images to hard ones. After a mistake, the true classes are in brackets.",
        max(len(rows) * width + 1.2, 7),
        4 * height + 1.25,
        seen.origin,
    )
    axes = picture.subplots()
    show_tiles(axes, torch.stack([inputs, parts.sum(dim=1), *parts.unbind(dim=1)]))
    axes.set_yticks(range(4), ["Input", "Both\ncapsules", "One alone", "The other"])
    names = printable(seen.class_names)
    answers, truths = (
        [", ".join(names[j] for j in pair) for pair in labels[rows]]
        for labels in (seen.predictions, seen.labels)
    )
    captions = [a if a == t else f"{a}\n({t})" for a, t in zip(answers, truths, strict=True)]
    axes.set_xticks(range(len(rows)), captions, size=fitting_size(captions, width))
    for caption, answer in zip(axes.get_xticklabels(), answers, strict=True):
        if caption.get_text() != answer:
            caption.set_color(ORANGE)
    return picture
