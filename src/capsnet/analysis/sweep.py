"""A metric against the key that was swept. Like the report, it needs no torch."""

import math
from collections.abc import Iterable

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from capsnet.analysis import picture as look
from capsnet.analysis.report import Report
from capsnet.core.lettering import legible

WIDE = 20  # the ratio of the largest value to the smallest, from which the axis is logarithmic
ACROSS = 4.8  # inches, about, of the axes
# Not all that a run measures in training, such as its time, is of the training split.
SOURCES = {"train": "In training", "val": "Validation split", "test": "Test split"}


def sweep_plot(report: Report, metric: str = "val/accuracy") -> look.Picture:
    """A line for each value of the other keys. The report must have several settings."""
    values = report.values(metric)
    settings = report.settings.loc[values.index].loc[:, lambda each: each.nunique() > 1]
    # Numbers make a better axis than names do.
    swept = max(settings, key=lambda key: (_are_numbers(settings[key]), settings[key].nunique()))
    others = settings.drop(columns=swept)
    note = "Mean ± sample standard deviation. Crosses are single runs."
    if scattered := len(others.drop_duplicates()) > len(look.COLOURS):  # as after a random search
        others, note = others[[]], f"{note} Other keys vary too."
    lines = values.groupby(pd.Series(map(tuple, others.to_numpy()), values.index), sort=False)

    source = SOURCES.get(metric.partition("/")[0], "")
    picture = look.Picture("Sweep", note, ACROSS + (1.8 if others.empty else 3.6), 4.4, source)
    (axes,) = picture.panels(1)
    places, is_numeric = _lay_out(axes, settings[swept])
    for number, ((_, line), colour) in enumerate(zip(lines, look.COLOURS, strict=False)):
        shift = 0 if is_numeric else (number - (len(lines) - 1) / 2) * 0.3 / len(lines)
        xs = places[line.index] + shift
        points = line.groupby([xs, report.setting[line.index]]).agg(["mean", "std"]).droplevel(1)
        style = "o-" if is_numeric and not scattered else "o"
        x, mean, deviation = points.reset_index().to_numpy().T
        axes.errorbar(x, mean, deviation, fmt=style, color=colour, ms=5, capsize=3)
        axes.scatter(xs, line, color=colour, **look.CROSSES)
    if not others.empty:
        labels = [", ".join(_labels(name, 28)) for name, _ in lines]
        look.legend_beside(axes, axes.containers, labels, ",\n".join(_labels(others, 32)))
    across, up = _labels([swept, metric], 60)
    axes.set(xlabel=across, ylabel=up)
    if metric.endswith("accuracy"):
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    return picture


def _lay_out(axes: Axes, values: pd.Series) -> tuple[pd.Series, bool]:
    """Set up the x axis. Return each value's place on it, and whether that is its number."""
    names = list(values.unique())
    if _are_numbers(values):
        numbers, names = values.astype(float), sorted(names, key=float)
        sizes = numbers[numbers != 0].abs()
        if not (ratio := sizes.max() / sizes.min()) >= WIDE:
            whole = (numbers % 1 == 0).all()
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=whole, steps=[1, 2, 5, 10]))
            return numbers, True
        if numbers.min() > 0:
            axes.set(xscale="log", xlim=(sizes.min() / 1.3, sizes.max() * 1.3))
            look.plain_ticks(axes.xaxis, ratio)
            return numbers, True
    labels = _labels(names, 24)  # or decades with a 0 among them, which has no logarithm
    upright = look.fitting_size(labels, ACROSS / len(labels)) < 9
    axes.set_xticks(range(len(names)), labels, rotation=90 if upright else 0)
    axes.set_xlim(-0.5, len(names) - 0.5)
    return values.map(names.index), False


def _are_numbers(values: pd.Series) -> bool:
    return (pd.to_numeric(values, errors="coerce").abs() < math.inf).all()


def _labels(values: Iterable[str], longest: int) -> list[str]:
    # Letters that the font lacks are spelt as Python does, since a value has no class number.
    spelt = [each if legible(each, 0) == each else ascii(each)[1:-1] for each in values]
    return look.printable([each or "not set" for each in spelt], longest)
