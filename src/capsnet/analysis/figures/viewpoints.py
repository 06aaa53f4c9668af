"""How a class capsule's pose moves as the viewpoint turns."""

from typing import Any

import torch
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Bbox
from torch import Tensor
from torch.nn.functional import normalize

from capsnet.analysis.figures.canvas import show_tiles, tile_size
from capsnet.analysis.observations import Observations
from capsnet.analysis.picture import BLUE, GREY, Picture, open_frame, printable
from capsnet.data.transforms import warp
from capsnet.models.running import infer

ROTATIONS = torch.arange(-90, 91, 10)  # degrees, anticlockwise
LEFT, ACROSS = 0.75, 8.0  # inches, of the panels that have a column for each view


def viewpoints(seen: Observations, index: int | None = None) -> Picture:
    """Real views of an object of this image's class if the data has them, or the image rotated."""
    index = seen.typical() if index is None else index
    label = int(seen.labels[index])
    name = printable(seen.class_names, longest=22)[label]
    turn = seen.turns.get(seen.class_names[label])
    if turn is not None and len(turn.degrees) > 2:
        views, degrees = turn.images / 255, turn.degrees
        shown = (views - views.min()) / (views.max() - views.min()).clamp(min=1e-6)
        subject, angle = f"One object of class {name}, photographed from all round", "Azimuth"
        # Whichever split the other figures show.
        source = seen.source.name and "Validation split, or training split if none is held out"
    else:
        views = shown = rotated(seen.images[index], degrees := ROTATIONS)
        subject, angle = f"One image of class {name}, rotated in the plane", "Rotation"
        source = seen.source.name
    scores, capsules = infer(seen.model, views.split(seen.batch_size))
    moves = capsules[:, label] - capsules[:, label].mean(dim=0)  # [views,E]
    captions = [f"{each}°".replace("-", "−") for each in degrees.tolist()]
    colours = colormaps["viridis"](torch.linspace(0, 0.95, len(views)).numpy())

    _, height = tile_size(views, ACROSS / len(views))
    height = min(height, 1.0)
    picture = Picture(
        "How the pose follows the viewpoint",
        f"{subject}. Each view's colour marks its class capsule on the right.",
        13.2,
        5.1 + height,
        source,
    )
    strip = picture.place(LEFT, 4.25 + height / 2, ACROSS, height)
    show_tiles(strip, shown[None])
    strip.set_aspect("auto")  # so that its columns stay above the others'
    key = picture.place(LEFT, 4.18, ACROSS, 0.08)
    key.imshow(colours[None], aspect="auto", interpolation="nearest")
    key.set_axis_off()
    _scores(picture.place(LEFT, 3.4, ACROSS, 1.1), scores, label)
    entries = picture.place(LEFT, 1.62, ACROSS, 2.05)
    _entries(picture, entries, moves)
    entries.set_xticks(range(len(views)), captions, size=8)
    entries.set_xlabel(angle)
    side = 3.55 + height
    path = picture.place(LEFT + ACROSS + 1.4, 0.6 + side / 2, 2.9, side)
    _path(path, moves, captions, colours)
    return picture


def rotated(image: Tensor, degrees: Tensor) -> Tensor:
    """An image [C,H,W] at each angle, with no black corners for the pose to follow instead."""
    one = torch.ones(len(degrees))
    images = image.expand(len(degrees), -1, -1, -1)
    return warp(images, degrees.deg2rad(), one, one, 0 * one, extend_edges=True)


def principal_components(moves: Tensor) -> tuple[Tensor, Tensor]:
    """Centred poses [N,E] along their two main directions, and each one's fraction of variance."""
    left, lengths, _ = torch.linalg.svd(moves.double(), full_matrices=False)
    points = left[:, :2] * lengths[:2]
    points = torch.where(points[0] > 0, -points, points)  # the signs are arbitrary otherwise
    return points, lengths[:2] ** 2 / lengths.square().sum().clamp(min=1e-30)


def _scores(axes: Axes, scores: Tensor, label: int) -> None:
    axes.plot(scores[:, label], color=BLUE, marker="o", ms=3.5, lw=1.4, label="This class")
    if scores.shape[1] > 1:
        others = scores[:, torch.arange(scores.shape[1]) != label].amax(dim=1)
        axes.plot(others, color=GREY, ls="--", lw=1.1, label="Best other class")
    low, high = min(float(scores.min()), 0), max(float(scores.max()), 1)
    # The room above the highest score is for the legend.
    axes.set(xlim=(-0.5, len(scores) - 0.5), ylim=(low, high + 0.3 * (high - low)))
    axes.set(xticks=[], yticks=[round(low, 1), round(high, 1)], ylabel="Score")
    axes.legend(frameon=False, ncols=2, loc="upper right", fontsize=9, borderaxespad=0, borderpad=0)
    open_frame(axes)


def _entries(picture: Picture, axes: Axes, moves: Tensor) -> None:
    limit = float(moves.abs().max()) or 1.0
    values = moves.T.numpy()
    cells = axes.imshow(
        values, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto", interpolation="nearest"
    )
    axes.set(ylabel="Pose entry, less its mean", frame_on=False)
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 4, 8, 10]))
    axes.tick_params(length=0, labelsize=9)
    bar = picture.colorbar(cells, picture.place(LEFT + ACROSS + 0.08, 1.62, 0.1, 2.05))
    bar.set_ticks(MaxNLocator(4, symmetric=True))
    bar.ax.tick_params(labelsize=8)
    bar.ax.set_frame_on(False)


def _path(axes: Axes, moves: Tensor, captions: list[str], colours: Any) -> None:
    points, fractions = principal_components(moves)
    x, y = points.T.numpy()
    axes.plot(x, y, color="0.75", lw=1.2, zorder=1)
    axes.scatter(x, y, c=colours, s=42, edgecolors="white", linewidths=0.6)
    outwards = 15 * normalize(normalize(points, dim=0), dim=1)  # in points, clear of a loop
    style: dict[str, Any] = {"textcoords": "offset points", "ha": "center", "va": "center"}
    axes.set_xlabel(f"First principal component ({fractions[0]:.0%} of variance)", size=9)
    axes.set_ylabel(f"Second ({fractions[1]:.0%})", size=9)
    axes.margins(0.17)
    axes.autoscale_view()  # now, since the labels are placed by it
    axes.locator_params(nbins=4)
    open_frame(axes)
    axes.grid(visible=False)
    taken: list[Bbox] = []
    for n in range(0, len(points), 3):
        text = axes.annotate(
            captions[n], (x[n], y[n]), tuple(outwards[n].tolist()), size=8, **style
        )
        box = text.get_window_extent().padded(2)
        if box.count_overlaps(taken):  # the colours still tell these views apart
            text.remove()
        else:
            taken.append(box)
