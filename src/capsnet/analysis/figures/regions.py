"""The regions that voted for the answer, laid over the photo."""

import torch
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.ticker import PercentFormatter
from torch import Tensor

from capsnet.analysis.figures.canvas import show_tiles, tile_size
from capsnet.analysis.observations import Observations
from capsnet.analysis.picture import ORANGE, Picture, fitting_size, printable
from capsnet.analysis.regions import over_image, regional_votes
from capsnet.errors import InputError

# Dark where a region has no say, so that those that have one light up.
SHADES = LinearSegmentedColormap.from_list(
    "votes", ["#8FE3FF", "#0072B2", "#000000", "#D53E00", "#FFF04D"]
)
OPACITY = 0.6


def regions(seen: Observations, count: int = 8) -> Picture:
    """Right answers and then wrong ones, each above what its regions gave to the answer."""
    if seen.labels.ndim != 1:
        raise InputError("Regions are drawn for images of one object, and these show several.")
    rows = _examples(seen, count)
    images, true, answers = seen.images[rows], seen.labels[rows], seen.predictions[rows]
    pairs = zip(images, answers.tolist(), strict=True)
    votes = torch.stack([regional_votes(seen.model, image, answer) for image, answer in pairs])
    reach = float(votes.abs().max()) or 1.0
    scale = ScalarMappable(Normalize(-reach, reach), SHADES)
    spread = torch.stack([over_image(each, seen.model, *images.shape[2:]) for each in votes])
    shades = torch.tensor(SHADES(scale.norm(spread.numpy())))[..., :3].float().movedim(-1, 1)
    if images.shape[1] != 3:
        images = images[:, :1].expand(-1, 3, -1, -1)
    # Over grey, or a red petal would pass for a vote.
    overlaid = images.mean(dim=1, keepdim=True).lerp(shades, OPACITY)

    width, height = tile_size(images, 1.3)
    picture = Picture(
        "Which regions voted for the answer",
        f"On a {votes.shape[1]}×{votes.shape[2]} grid, smoothed. "
        "After a mistake, the true class is in brackets.",
        max(len(rows) * width + 1.2, 6),
        max(2 * height, 2) + 1.25,
        seen.source.name,
    )
    axes = picture.subplots()
    show_tiles(axes, torch.stack([images, overlaid]))
    names, scores = printable(seen.class_names, longest=16), seen.scores[rows].amax(dim=1)
    captions = [
        f"{names[answer]}: {score:.2f}" + ("" if answer == label else f"\n({names[label]})")
        for label, answer, score in zip(true, answers, scores, strict=True)
    ]
    axes.set_xticks(range(len(rows)), captions, size=fitting_size(captions, width))
    for caption, wrong in zip(axes.get_xticklabels(), true != answers, strict=True):
        if wrong:
            caption.set_color(ORANGE)
    bar = picture.colorbar(scale, ax=axes, format=PercentFormatter(1), pad=0.01)
    bar.ax.set_ylim(min(float(votes.min()), 0), reach)
    bar.ax.tick_params(labelsize=9)
    bar.set_label("A region's part of the vote", size=9)
    return picture


def _examples(seen: Observations, count: int) -> Tensor:
    """Up to half are mistakes. Each kind goes at even steps from its surest to its closest call."""
    rows = seen.leads.abs().argsort(stable=True, descending=True)
    is_right = (seen.predictions == seen.labels)[rows]
    right, wrong = rows[is_right], rows[~is_right]
    mistakes = min(len(wrong), max(count // 2, count - len(right)))
    kinds = (right, min(len(right), count - mistakes)), (wrong, mistakes)
    return torch.cat([kind[torch.arange(n) * len(kind) // max(n, 1)] for kind, n in kinds])
