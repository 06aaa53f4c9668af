"""How a class capsule's pose moves as the viewpoint turns."""

import torch
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm
from torch import Tensor

from capsnet.analysis.figures.tiles import show_tiles
from capsnet.analysis.observations import Observations
from capsnet.analysis.picture import BLUE, GREY, Picture, open_frame, printable
from capsnet.analysis.robustness import change
from capsnet.inference.drawing import in_rgb
from capsnet.models.running import infer

ROTATIONS = torch.arange(-90, 91, 10)  # degrees, anticlockwise


def viewpoints(seen: Observations, index: int | None = None) -> Picture:
    """Real views of an object of this image's class if the data has them, or the image rotated."""
    index = seen.typical() if index is None else index
    label = int(seen.labels[index])
    name = printable(seen.class_names, longest=22)[label]
    turn = seen.turns.get(seen.class_names[label])
    if turn is not None and len(turn.degrees) > 2:
        views, degrees = turn.images / 255, turn.degrees
        shown = (views - views.min()) / (views.max() - views.min()).clamp(min=1e-6)
        note, angle = f"One object of class {name}, photographed from all round.", "Azimuth"
        # Whichever split the other figures show.
        source = seen.source.name and "Validation split, or training split if none is held out"
    else:
        views = shown = rotated(seen.images[index], degrees := ROTATIONS)
        note, angle = f"One image of class {name}, rotated in the plane.", "Rotation"
        source = seen.source.name
    scores, capsules = infer(seen.model, views.split(seen.batch_size))
    moves = capsules[:, label] - capsules[:, label].mean(dim=0)  # [views,E]

    height = min(8 / len(views) * views.shape[2] / views.shape[3], 1.0)
    picture = Picture("How the pose follows the viewpoint", note, 13.6, 5 + height, source)
    strip = picture.place(0.75, 4.1 + height / 2, 8, height)
    show_tiles(strip, in_rgb(shown)[None])
    strip.set_aspect("auto")  # so that its columns stay above the others'
    _scores(picture.place(0.75, 3.4, 8, 1.1), scores, label)

    entries = picture.place(0.75, 1.62, 8, 2.05)
    scale = CenteredNorm(halfrange=float(moves.abs().max()) or 1.0)
    cells = entries.imshow(moves.T.numpy(), "RdBu_r", scale, aspect="auto", interpolation="nearest")
    captions = [f"{each}°".replace("-", "−") for each in degrees.tolist()]
    entries.set_xticks(range(len(views)), captions, size=8)
    entries.set(xlabel=angle, ylabel="Pose entry, less its mean", frame_on=False)
    entries.locator_params("y", nbins=4, integer=True)
    picture.colorbar(cells, picture.place(8.83, 1.62, 0.1, 2.05))

    points, fractions = principal_components(moves)
    path = open_frame(picture.place(10.2, 2.35, 2.5, 3.5))
    x, y = points.T.numpy()
    path.plot(x, y, color="0.75", lw=1.2, zorder=1)
    dots = path.scatter(x, y, c=degrees.numpy(), s=42, edgecolors="white")
    path.set_xlabel(f"First principal component ({fractions[0]:.0%} of variance)", size=9)
    path.set_ylabel(f"Second ({fractions[1]:.0%})", size=9)
    path.locator_params(nbins=4)
    picture.colorbar(dots, picture.place(12.78, 2.35, 0.1, 3.5), format="{x:g}°", label=angle)
    return picture


def rotated(image: Tensor, degrees: Tensor) -> Tensor:
    """An image [C,H,W] at each angle, with no black corners for the pose to follow instead."""
    return torch.cat([change(image[None], each, extend_edges=True) for each in degrees.tolist()])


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
