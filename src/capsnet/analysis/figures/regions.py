"""The regions that voted for the answer, laid over the photo."""

import torch
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize
from torch import Tensor

from capsnet.analysis.figures.tiles import answer_captions, in_rgb, tiled
from capsnet.analysis.observations import Observations
from capsnet.analysis.picture import Picture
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
    images = seen.images[rows]
    pairs = zip(images, seen.predictions[rows].tolist(), strict=True)
    votes = torch.stack([regional_votes(seen.model, image, answer) for image, answer in pairs])
    reach = float(votes.abs().max()) or 1.0
    scale = ScalarMappable(Normalize(-reach, reach), SHADES)
    spread = torch.stack([over_image(each, seen.model, *images.shape[2:]) for each in votes])
    shades = torch.tensor(SHADES(scale.norm(spread.numpy())))[..., :3].float().movedim(-1, 1)
    # Over grey, or a red petal would pass for a vote.
    overlaid = in_rgb(images).mean(dim=1, keepdim=True).lerp(shades, OPACITY)

    note = f"On a {votes.shape[1]}×{votes.shape[2]} grid, smoothed. "
    note += "After a mistake, the true class is in brackets."
    heading = "Which regions voted for the answer", note, seen.source.name
    tiles = {"Input": images, "Votes": overlaid}
    picture = tiled(heading, tiles, answer_captions(seen, rows, scored=True), inches=1.3)
    label = "A region's part of the vote"
    bar = picture.colorbar(scale, ax=picture.axes, format="{x:.1%}", label=label, pad=0.01)
    bar.ax.set_ylim(min(float(votes.min()), 0), reach)
    return picture


def _examples(seen: Observations, count: int) -> Tensor:
    """Up to half are mistakes. Each kind goes at even steps from its surest to its closest call."""
    rows = seen.leads.abs().argsort(stable=True, descending=True)
    is_right = (seen.predictions == seen.labels)[rows]
    right, wrong = rows[is_right], rows[~is_right]
    mistakes = min(len(wrong), max(count // 2, count - len(right)))
    kinds = (right, min(len(right), count - mistakes)), (wrong, mistakes)
    return torch.cat([kind[torch.arange(n) * len(kind) // max(n, 1)] for kind, n in kinds])
