"""Images beside what the decoder draws from their capsules."""

import torch

from capsnet.analysis.figures.canvas import show_tiles, tile_size
from capsnet.analysis.observations import Observations
from capsnet.analysis.picture import ORANGE, Picture, fitting_size, printable

COLUMNS = 10
OFFSETS = torch.linspace(-0.25, 0.25, 11)  # as in the paper's figure 4


def reconstructions(seen: Observations, count: int = 20) -> Picture:
    """Inputs above their reconstructions, with the classes taking turns."""
    assert seen.capsules is not None
    turn = torch.zeros_like(seen.labels)
    for label in seen.labels.unique():
        turn[seen.labels == label] = torch.arange(int((seen.labels == label).sum()))
    chosen = (turn * len(seen.class_names) + seen.labels).argsort()[:count]
    bands = chosen.split(COLUMNS)

    names = printable(seen.class_names, longest=14)
    width, height = tile_size(seen.images, 0.85)
    picture = Picture(
        "Reconstructions",
        "Drawn from the predicted class's capsule. After a mistake, the true class is in brackets.",
        max(len(bands[0]) * width + 1.3, 7),
        len(bands) * (2 * height + 0.45) + 0.75,
        seen.source.name,
    )
    for axes, rows in zip(picture.subplots(len(bands), squeeze=False).flat, bands, strict=True):
        true, predicted = seen.labels[rows], seen.predictions[rows]
        drawn = seen.decode(seen.capsules[rows], predicted)
        show_tiles(axes, torch.stack([seen.images[rows], drawn]))
        axes.set_xlim(-0.5, len(bands[0]) - 0.5)
        axes.set_yticks([0, 1], ["Input", "Reconstruction"])
        captions = [
            names[answer] if answer == label else f"{names[answer]}\n({names[label]})"
            for label, answer in zip(true.tolist(), predicted.tolist(), strict=True)
        ]
        axes.set_xticks(range(len(rows)), captions, size=fitting_size(captions, width))
        for caption, wrong in zip(axes.get_xticklabels(), true != predicted, strict=True):
            if wrong:
                caption.set_color(ORANGE)
    return picture


def perturbations(seen: Observations, index: int | None = None) -> Picture:
    """What each dimension of a class capsule means, for one image: by default a typical one."""
    assert seen.capsules is not None
    index = seen.typical() if index is None else index
    size = seen.capsules.shape[2]
    offsets = OFFSETS[:, None, None] * torch.eye(size)  # [offset,dimension,E]
    tiles = seen.perturb(index, offsets.flatten(0, 1)).unflatten(0, offsets.shape[:2])

    name = printable(seen.class_names, longest=22)[seen.labels[index]]
    width, height = tile_size(seen.images, min(0.55, 16 / size))
    picture = Picture(
        "What each dimension encodes",
        f"One image's capsule for class {name}, decoded with one dimension moved at a time.",
        max(size * width + 0.95, 7),
        len(OFFSETS) * height + 1.3,
        seen.source.name,
    )
    axes = picture.subplots()
    show_tiles(axes, tiles)
    axes.set_xticks(range(size), [str(dimension) for dimension in range(size)])
    amounts = [f"{x:+.2f}".replace("-", "−") if abs(x) > 1e-6 else "0" for x in OFFSETS.tolist()]
    axes.set_yticks(range(len(OFFSETS)), amounts)
    axes.set(xlabel="Dimension", ylabel="Amount added")
    return picture


def mistakes(seen: Observations, count: int = COLUMNS) -> Picture:
    """The most confident mistakes, or the closest calls of a model that makes none."""
    wrong = seen.predictions != seen.labels
    rows = seen.leads.argsort(stable=True)
    if wrong.any():
        rows, title, rival = rows[wrong[rows]], "Most confident mistakes", "predicted"
    else:
        title, rival = "Closest calls", "runner-up"
    rows = rows[:count]
    true, scores = seen.labels[rows], seen.scores[rows]
    other = scores.scatter(1, true[:, None], -1).argmax(dim=1)
    tiles = [seen.images[rows]]
    if seen.can_decode and seen.capsules is not None:
        tiles += [seen.decode(seen.capsules[rows], labels) for labels in (true, other)]

    names = printable(seen.class_names, longest=14)
    width, height = tile_size(seen.images, 0.85)
    picture = Picture(
        title,
        f"{int(wrong.sum()):,} of {len(seen):,} images are classified wrongly.",
        max(len(rows) * width + 1.3, 4.5),
        len(tiles) * height + 2,
        seen.origin,
    )
    axes = picture.subplots()
    show_tiles(axes, torch.stack(tiles))
    row_names = ["Input", "Decoded as\ntrue", f"Decoded as\n{rival}"]
    axes.set_yticks(range(len(tiles)), row_names[: len(tiles)])
    top = axes.secondary_xaxis("top")
    top.spines["top"].set_visible(False)
    top.tick_params(length=0, labelsize=9)
    for edge, labels, role in (top, true, "True"), (axes, other, rival.capitalize()):
        captions = [f"{names[j]}\n{scores[n, j]:.2f}" for n, j in enumerate(labels.tolist())]
        edge.set_xticks(range(len(rows)), captions, size=fitting_size(captions, width))
        edge.set_xlabel(f"{role} class and its score")
    return picture
