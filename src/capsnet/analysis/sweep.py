"""A metric against the key that was swept. Like the report, it needs no torch."""

import math
from collections import defaultdict
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, PercentFormatter

from capsnet.analysis.picture import COLOURS, Picture, fitting_size, open_frame, printable
from capsnet.analysis.report import Report, Run, mean_and_deviation, values_of
from capsnet.analysis.source import SPLITS
from capsnet.core.lettering import legible

WIDE = 20  # the ratio of the largest value to the smallest, from which the axis is logarithmic
ACROSS = 4.8  # inches, about, of the axes
# Not all that a run measures in training, such as its time, is of the training split.
SOURCES = SPLITS | {"train": "In training"}

Line = list[tuple[str, list[Run]]]  # each value of the swept key, and its runs


def sweep_plot(report: Report, metric: str = "val/accuracy") -> Picture:
    """A line for each value of the other keys. The report must have several settings."""
    groups = {setting: runs for setting, runs in report.groups.items() if values_of(runs, metric)}
    columns = [list(dict.fromkeys(column)) for column in zip(*groups, strict=True)]
    # Numbers make a better axis than names do.
    ranks = [(len(each) > 1, bool(_numbers(each)), len(each)) for each in columns]
    swept = ranks.index(max(ranks))
    others = [n for n, each in enumerate(columns) if n != swept and len(each) > 1]
    lines: dict[tuple[str, ...], Line] = defaultdict(list)
    for setting, runs in groups.items():
        lines[tuple(setting[n] for n in others)].append((setting[swept], runs))
    note = "Mean ± sample standard deviation. Crosses are single runs."
    if scattered := len(lines) > len(COLOURS):  # as after a random search
        lines, others = {(): [point for line in lines.values() for point in line]}, []
        note += " Other keys vary too."

    stage, _, name = metric.partition("/")
    source = SOURCES.get(stage, "")
    picture = Picture("Sweep", note, ACROSS + (3.6 if others else 1.8), 4.4, source)
    axes = picture.subplots()
    places, is_numeric = _lay_out(axes, columns[swept])
    for number, (line, colour) in enumerate(zip(lines.values(), COLOURS, strict=False)):
        shift = 0 if is_numeric else (number - (len(lines) - 1) / 2) * 0.3 / len(lines)
        points = [(places[value] + shift, runs) for value, runs in line]
        _draw(axes, points, metric, colour, joined=is_numeric and not scattered)
    if others:
        labels = [", ".join(_labels(values, 28)) for values in lines]
        title = ",\n".join(_labels([report.keys[n] for n in others], 32))
        look = {"frameon": False, "fontsize": 9, "title_fontsize": 9, "alignment": "left"}
        axes.legend(
            axes.containers, labels, title=title, loc="upper left", bbox_to_anchor=(1, 1), **look
        )
    across, up = _labels([report.keys[swept], metric], 60)
    axes.set(xlabel=across, ylabel=up)
    if name.endswith("accuracy"):
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    open_frame(axes)
    return picture


def _draw(
    axes: Axes, points: list[tuple[float, list[Run]]], metric: str, colour: str, joined: bool
) -> None:
    xs, groups = zip(*sorted(points, key=lambda point: point[0]), strict=True)
    means, deviations = zip(*(mean_and_deviation(runs, metric) for runs in groups), strict=True)
    errors = [math.nan if each is None else each for each in deviations]
    axes.errorbar(xs, means, errors, fmt="o-" if joined else "o", color=colour, ms=5, capsize=3)
    singles = [(x, value) for x, runs in points for value in values_of(runs, metric)]
    across, up = zip(*singles, strict=True)
    axes.scatter(across, up, s=22, marker="x", color=colour, alpha=0.6, linewidths=0.9)


def _lay_out(axes: Axes, values: list[str]) -> tuple[dict[str, float], bool]:
    """Set up the x axis. Return each value's place on it, and whether that is its number."""
    numbers = _numbers(values)
    sizes = [abs(number) for number in numbers if number]
    wide = bool(sizes) and max(sizes) >= WIDE * min(sizes)
    if numbers and not wide:
        whole = all(number.is_integer() for number in numbers)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=whole, steps=[1, 2, 5, 10]))
    elif numbers and min(numbers) > 0:
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(
            LogLocator(subs=(1, 3) if max(sizes) < 1e3 * min(sizes) else (1,))
        )
        axes.xaxis.set_major_formatter("{x:g}")
        axes.xaxis.set_minor_formatter(NullFormatter())
    else:  # names, or decades with a 0 among them, which has no logarithm
        values = sorted(values, key=float) if numbers else values
        labels = _labels(values, 24)
        upright = fitting_size(labels, ACROSS / len(labels)) < 9
        axes.set_xticks(range(len(values)), labels, rotation=90 if upright else 0)
        axes.set_xlim(-0.5, len(values) - 0.5)
        return {value: place for place, value in enumerate(values)}, False
    return dict(zip(values, numbers, strict=True)), True


def _numbers(values: Sequence[str]) -> list[float]:
    """The values as numbers, or none unless all of them are."""
    try:
        numbers = [float(value) for value in values]
    except ValueError:
        return []
    return numbers if all(map(math.isfinite, numbers)) else []


def _labels(values: Sequence[str], longest: int) -> list[str]:
    # Letters that the font lacks are spelt as Python does, since a value has no class number.
    spelt = [each if legible(each, 0) == each else ascii(each)[1:-1] for each in values]
    return printable([each or "not set" for each in spelt], longest)
