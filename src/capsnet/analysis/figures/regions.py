"""The regions that voted for the answer, laid over the photo or the series."""

import torch
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize

from capsnet.analysis.figures.tiles import answer_captions, right_and_wrong, tiled
from capsnet.analysis.observations import Observations, classes_of
from capsnet.analysis.picture import Picture
from capsnet.analysis.regions import over_image, regional_votes
from capsnet.core.labels import is_multilabel
from capsnet.errors import InputError
from capsnet.inference.drawing import in_rgb

# Dark where a region has no say, so that those that have one light up.
SHADES = LinearSegmentedColormap.from_list(
    "votes", ["#8FE3FF", "#0072B2", "#000000", "#D53E00", "#FFF04D"]
)
PALE = LinearSegmentedColormap.from_list("votes", ["#3FA9F5", "white", "#FF9D14"])  # behind a line
OPACITY = 0.6


def regions(seen: Observations, count: int = 8) -> Picture:
    """Right answers and then wrong ones, each above what its regions gave to the answer."""
    if seen.labels.ndim != 1 and not is_multilabel(seen.labels):
        raise InputError("Regions are drawn for images of one object, and these show several.")
    images, is_line = seen.pictures(rows := right_and_wrong(seen, count)), seen.images.ndim == 3
    pairs = zip(seen.images[rows], map(classes_of, seen.predictions[rows]), strict=True)
    votes = torch.stack([regional_votes(seen.model, image, answer) for image, answer in pairs])
    reach = float(votes.abs().max()) or 1.0
    scale = ScalarMappable(Normalize(-reach, reach), PALE if is_line else SHADES)
    spread = torch.stack([over_image(each, seen.model, *images.shape[2:]) for each in votes])
    shades = torch.tensor(scale.cmap(scale.norm(spread.numpy())))[..., :3].float().movedim(-1, 1)
    # Over grey, or a red petal would pass for a vote.
    overlaid = in_rgb(images).mean(dim=1, keepdim=True).lerp(shades, OPACITY)

    note = f"On a {votes.shape[1]}×{votes.shape[2]} grid, smoothed. "
    tiles, inches, wrap = {"Input": images, "Votes": overlaid}, 1.3, None
    if is_line:
        note = f"Time runs to the right. A region is one of {votes.shape[2]} stretches, smoothed. "
        tiles, inches, wrap = {"": images * shades}, 2.4, 4
    note += "After a mistake, the true class is in brackets."
    heading = "Which regions voted for the answer", note, seen.source.name
    captions = answer_captions(seen, rows, scored=seen.labels.ndim == 1)
    picture = tiled(heading, tiles, captions, inches, wrap=wrap)
    label = "A region's part of the vote"
    bar = picture.colorbar(scale, ax=picture.axes, format="{x:.1%}", label=label, pad=0.01)
    bar.ax.set_ylim(min(float(votes.min()), 0), reach)
    return picture
