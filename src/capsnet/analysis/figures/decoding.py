"""Images beside what the decoder draws from their capsules."""

import torch
from torch import Tensor

from capsnet.analysis.figures.tiles import answer_captions, tiled
from capsnet.analysis.observations import Observations, in_turns
from capsnet.analysis.picture import Picture, fitting_size, printable

COLUMNS = 10
OFFSETS = torch.linspace(-0.25, 0.25, 11)  # as in the paper's figure 4
# Orange and sky blue add up to white, and stay distinct under colour blindness.
COLOURS = torch.tensor([[1.0, 0.45, 0.0], [0.0, 0.55, 1.0]])


def reconstructions(seen: Observations, count: int = 20) -> Picture:
    """Inputs above their reconstructions, with the classes taking turns."""
    rows = in_turns(seen.labels)[:count]
    drawn = seen.draw(rows, seen.predictions[rows])
    tiles = {"Input": seen.pictures(rows), "Reconstruction": drawn}
    note = (
        "Drawn from the predicted class's capsule. After a mistake, the true class is in brackets."
    )
    heading = "Reconstructions", note, seen.source.name
    return tiled(heading, tiles, answer_captions(seen, rows), wrap=COLUMNS)


def perturbations(seen: Observations, index: int | None = None) -> Picture:
    """What each dimension of a class capsule means, for one image: by default a typical one."""
    assert seen.capsules is not None
    index = seen.typical() if index is None else index
    size, name = seen.capsules.shape[2], printable(seen.class_names, 22)[seen.labels[index]]
    amounts = [f"{x:+.2f}".replace("-", "−") if abs(x) > 1e-6 else "0" for x in OFFSETS.tolist()]
    decoded = [seen.perturb(index, offset * torch.eye(size)) for offset in OFFSETS]
    one = "image" if seen.source.input.is_picture else "input"
    note = f"One {one}'s capsule for class {name}, decoded with one dimension moved at a time."
    heading = "What each dimension encodes", note, seen.source.name
    tiles = dict(zip(amounts, decoded, strict=True))
    picture = tiled(heading, tiles, list(map(str, range(size))), inches=min(0.55, 16 / size))
    picture.axes[0].set(xlabel="Dimension", ylabel="Amount added")
    return picture


def mistakes(seen: Observations, count: int = COLUMNS) -> Picture:
    """The most confident mistakes, or the closest calls of a model that makes none."""
    wrong, rows = seen.wrong, seen.leads.argsort(stable=True)
    if wrong.any():
        rows, title, rival = rows[wrong[rows]][:count], "Most confident mistakes", "predicted"
    else:
        rows, title, rival = rows[:count], "Closest calls", "runner-up"
    true, scores, names = seen.labels[rows], seen.scores[rows], printable(seen.class_names)
    other = scores.scatter(1, true[:, None], -1).argmax(dim=1)
    tiles = {"Input": seen.pictures(rows)}
    if seen.can_decode:
        tiles["Decoded as\ntrue"] = seen.draw(rows, true)
        tiles[f"Decoded as\n{rival}"] = seen.draw(rows, other)
    above, below = (
        [f"{names[j]}\n{scores[n, j]:.2f}" for n, j in enumerate(each)] for each in (true, other)
    )
    note = f"{int(wrong.sum()):,} of {len(seen):,} {seen.source.input.noun} are classified wrongly."
    inches = 1.4 if seen.images.ndim == 3 else 0.85  # a line needs more room than a picture
    picture = tiled((title, note, seen.origin), tiles, below, inches, margin=1.25)
    (axes,) = picture.axes
    axes.set_xlabel(f"{rival.capitalize()} class and its score")
    top = axes.secondary_xaxis("top", xlabel="True class and its score")
    top.spines["top"].set_visible(False)
    top.tick_params(length=0)
    top.set_xticks(range(len(rows)), above, size=fitting_size(above, inches))
    return picture


def separation(seen: Observations) -> Picture:
    """Ten images of two objects, from easy to hard, each capsule decoded alone (figure 5)."""
    by_lead = seen.leads.argsort(stable=True, descending=True)
    rows = torch.stack([tenth[len(tenth) // 2] for tenth in by_lead.chunk(COLUMNS)])
    one, other = in_two_colours(seen, rows).unbind(dim=1)
    tiles = {"Input": seen.pictures(rows), "Both\ncapsules": one + other}
    tiles |= {"One alone": one, "The other": other}
    note = "From easy images to hard ones. After a mistake, the true classes are in brackets."
    heading = "Pulling two objects apart", note, seen.origin
    return tiled(heading, tiles, answer_captions(seen, rows))


def in_two_colours(seen: Observations, rows: Tensor) -> Tensor:
    """Each answer for those images, decoded alone and given its colour: [B,2,3,H,W]."""
    drawn = [seen.draw(rows, answers) for answers in seen.predictions[rows].T]
    return torch.stack(drawn, dim=1).mean(dim=2, keepdim=True) * COLOURS[:, :, None, None]
