"""Where the votes go, and whether that matters."""

import math

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.colors import AsinhNorm
from matplotlib.patches import Rectangle
from matplotlib.ticker import PercentFormatter
from torch.nn.functional import pad

from capsnet.analysis.figures.tiles import interpolation
from capsnet.analysis.observations import Observations, classes_of
from capsnet.analysis.picture import BLUE, ORANGE, Picture, fitting_size, plain_ticks, printable
from capsnet.analysis.regions import Window, vote_maps, window
from capsnet.analysis.routing import DEAD, Health
from capsnet.analysis.tracing import traces
from capsnet.errors import InputError
from capsnet.inference.drawing import in_rgb

MOST_CLASSES = 10


def routing_map(seen: Observations, index: int | None = None, layer: int = -1) -> Picture:
    """Which inputs of a routed layer vote for which output, for one image, at each iteration.

    `layer` counts the routed layers in the order in which they run.
    """
    index = seen.contested() if index is None else index
    image, truth = seen.pictures(slice(index, index + 1)), classes_of(seen.labels[index])
    trace = traces(seen.model, seen.images[index, None])[layer]
    if not trace.couplings:
        raise InputError(f"The routing of {trace.name} has no `steps`, so it cannot be mapped.")
    names = printable(seen.class_names, longest=14)
    ranks, outputs, output_names = trace.output_lengths[-1][0], "Class", names
    if trace.gives_scores:
        ranks = seen.scores[index].masked_fill(seen.marks[index], torch.inf)
    else:
        outputs, output_names = "Output capsule", list(map(str, range(len(ranks))))
    shown = ranks.topk(min(len(ranks), MOST_CLASSES)).indices.sort().values.tolist()
    maps = vote_maps(trace)[:, 0, shown]
    if seen.images.ndim == 3 and trace.grid:  # a single row would be too thin to read
        maps = maps.repeat_interleave(max(maps.shape[3] // 2, 1), dim=2)
    iterations, columns, height, width = maps.shape

    # One picture holds all the maps, with blank cells between them and a line of text under each.
    gap = max(round(width / 8), 1)
    pitch = max(0.8, 2.4 / columns)  # inches from one map to the next
    cell = pitch / (width + gap)
    below = math.ceil(0.2 / cell)
    mosaic = pad(maps, [0, gap, 0, below], value=torch.nan).transpose(1, 2).flatten(2).flatten(0, 1)
    across, up = cell * mosaic.shape[1], cell * mosaic.shape[0]

    inputs = "the grid of input capsules" if trace.grid else "the input capsules, row by row"
    body = max(up, 2.4)
    title = "Where the votes go" + ("" if trace.gives_scores else f": {trace.name}")
    note = f"Each map is {inputs}. Under it is the output's {trace.presence}."
    picture = Picture(title, note, across + 4, body + 1.35, seen.source.name)
    middle = 0.15 + body / 2
    left = picture.place(0.2, middle + 0.2, 2, 2)
    left.imshow(in_rgb(image)[0].movedim(0, -1).numpy(), interpolation=interpolation(image))
    left.set(xticks=[], yticks=[])
    if trace.grid and (first := window(seen.model)):
        _show_regions(left, first, trace.grid)
    left.set_title(f"Input: {' and '.join(names[j] for j in truth) or 'no label'}", size=10)

    axes = picture.place(2.8, middle, across, up)
    even = 1 / len(ranks)
    reach = max(float((maps - even).nan_to_num().abs().max()), 0.01 * even)
    # What one class gains, all the others lose between them. This scale keeps both visible.
    scale, extent = AsinhNorm(reach / 40, -reach, reach), (0, mosaic.shape[1], mosaic.shape[0], 0)
    cells = axes.imshow(
        mosaic.numpy() - even, "RdBu_r", scale, extent=extent, interpolation="nearest"
    )
    xs, ys = range(0, mosaic.shape[1], width + gap), range(0, mosaic.shape[0], height + below)
    for y, lengths in zip(ys, trace.output_lengths, strict=True):
        answers = lengths[0].topk(min(len(classes_of(seen.predictions[index])), len(ranks))).indices
        for x, j in zip(xs, shown, strict=True):
            frame = Rectangle((x, y), width, height, fill=False, color="0.7", lw=0.5, clip_on=False)
            axes.add_artist(frame)
            font = {"size": 8, "weight": "bold" if j in answers else "normal"}
            place = x + width / 2, y + height + 0.04 / cell
            axes.text(*place, f"{lengths[0, j]:.2f}", font, ha="center", va="top")
    axes.set(xlabel=outputs, ylabel="Iteration", frame_on=False)
    axes.xaxis.set(ticks_position="top", label_position="top")
    axes.tick_params(length=0, labelsize=9)
    captions = [output_names[j] for j in shown]
    axes.set_xticks(np.add(xs, width / 2), captions, size=fitting_size(captions, pitch))
    axes.set_yticks(np.add(ys, height / 2), [str(number + 1) for number in range(iterations)])

    key = picture.place(2.88 + across, middle + 0.1, 0.13, body - 0.2)
    bar = picture.colorbar(cells, key, label="Fraction of the vote")
    ticks = [x for x in reach * np.array([-1, -0.25, 0, 0.25, 1]) if 0 <= even + x <= 1]
    labels = [f"{even + x:.{1 if reach > 0.004 else 3}%}" if x else "uniform" for x in ticks]
    bar.set_ticks(ticks, labels=labels, size=9)
    bar.minorticks_off()
    key.set_ylim(max(-reach, -even), min(reach, 1 - even))
    return picture


def routing_health(health: Health) -> Picture:
    """Whether the couplings move, whether that changes the answers, and who takes part."""
    count, noun = len(health.input_lengths), health.source.input.noun
    source = health.source.describe(count)
    note = "" if source else f"On {count:,} {noun}."
    if health.changed_answers is not None and len(health.accuracy) > 1:
        note += f" Routing changes the answer for {health.changed_answers:.1%} of them."
    title = "Routing health" + ("" if health.accuracy else f": {health.name}")
    bars = {"Distance from uniform": health.distance_from_uniform, "Accuracy": health.accuracy}
    bars = {name: values for name, values in bars.items() if values}
    picture = Picture(title, note.strip(), 3.2 * len(bars) + 4, 3.5, source)
    *panels, last = picture.panels(len(bars) + 1)
    for axes, (name, values) in zip(panels, bars.items(), strict=True):
        numbers = range(1, len(values) + 1)
        drawn = axes.bar(numbers, values, color=BLUE, width=0.6)
        axes.bar_label(drawn, fmt="{:.1%}" if name == "Accuracy" else "{:.3f}", size=9, padding=2)
        axes.set(xlabel="Iteration", ylabel=name, xticks=numbers)
        axes.set_ylim(0, 1.15 * max(*values, 0.01))
        if name == "Accuracy":
            axes.yaxis.set_major_formatter(PercentFormatter(1))

    peaks = health.input_lengths.amax(dim=0).clamp(1e-3, 1).numpy()
    last.hist(peaks, bins=np.logspace(-3.05, 0, 62).tolist(), color=BLUE)
    last.axvline(DEAD, color=ORANGE, ls="--", label=f"Dead: {health.dead_capsules:.1%}")
    last.set(xscale="log", xlabel=f"Greatest presence over the {noun}", ylabel="Input capsules")
    plain_ticks(last.xaxis, 1e3)
    last.margins(y=0.15)  # room for the legend
    last.legend(edgecolor="none", framealpha=1, fontsize=9)
    return picture


def _show_regions(axes: Axes, first: Window, grid: tuple[int, ...]) -> None:
    """A dot at the centre of each region, and the outline of the first region."""
    ys, xs = (first.start + np.arange(count) * first.step + (first.side - 1) / 2 for count in grid)
    size = min(12, 400 / max(grid) ** 2)
    x, y = np.meshgrid(xs, ys)
    axes.scatter(x, y, s=size, color=ORANGE, linewidths=0)
    side = first.start + first.side - 0.2  # without what overhangs the image
    axes.add_patch(Rectangle((-0.3, -0.3), side, side, fill=False, color=ORANGE))
    axes.set_xlabel("Dots: the grid's centres\nBox: what the first one sees", size=9)
