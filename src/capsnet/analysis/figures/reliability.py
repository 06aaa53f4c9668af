"""How often answers are right, against how sure the model says that they are."""

import numpy as np
import torch
from scipy.stats import binomtest
from torch import Tensor

from capsnet.analysis.observations import Observations
from capsnet.analysis.picture import BLUE, GREY, ORANGE, Picture
from capsnet.tasks.answers import are_right, best_classes
from capsnet.tasks.calibration import BINS, binned


def reliability(seen: Observations) -> Picture:
    """The reliability diagram of the raw scores, and of the probabilities if there are any."""
    answers = best_classes(seen.scores, seen.objects.shape[1])
    right = are_right(answers, seen.objects).float()
    claims = {("Score", ORANGE): seen.scores.gather(1, answers).clamp(0, 1)}
    note = "On the diagonal, a number means what it says. Bars are 95% intervals."
    if calibration := seen.calibration:
        claims["Probability", BLUE] = calibration.of_answers(seen.scores, answers)
        note += " The probabilities were fitted on validation." * (seen.source.split == "val")
    picture = Picture("Reliability diagram", note, 8.4, 4.4, seen.origin)
    curves, counts = picture.panels(2)
    curves.plot([0, 1], [0, 1], color=GREY, ls=":", lw=1)
    for (name, colour), claimed in claims.items():
        sizes, sums, hits = (binned(claimed, x) for x in (torch.ones_like(right), claimed, right))
        label = f"{name}: ECE {(sums - hits).abs().sum() / sizes.sum():.3f}"
        x, y = ((each / sizes)[sizes > 0].numpy() for each in (sums, hits))
        bars = np.abs(_intervals(hits[sizes > 0], sizes[sizes > 0]) - y)
        curves.errorbar(x, y, bars, color=colour, fmt="o", ms=4.5, elinewidth=0.7, label=label)
        counts.stairs(sizes.numpy(), np.linspace(0, 1, BINS + 1), color=colour, lw=1.5)
    across = {"xlim": (-0.02, 1.02), "xlabel": "The answer's score or probability"}
    curves.set(ylim=(-0.02, 1.02), ylabel="Share of the answers that are right", **across)
    counts.set(ylabel="Answers", **across)
    counts.set_yscale("symlog", linthresh=1, linscale=0.3)
    counts.set_ylim(0, 5 * right.numel())  # with room for the legend
    counts.yaxis.set_major_formatter("{x:,.0f}")
    counts.legend(*curves.get_legend_handles_labels(), frameon=False, fontsize=9, loc="upper left")
    return picture


def _intervals(hits: Tensor, sizes: Tensor) -> np.ndarray:
    tests = map(binomtest, hits.long().tolist(), sizes.long().tolist())
    return np.array([each.proportion_ci(method="wilson") for each in tests]).T
