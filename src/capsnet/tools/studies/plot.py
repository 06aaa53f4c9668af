"""A study's plot: its leaderboard, or its curves."""

from collections.abc import Mapping, Sequence

from matplotlib.axes import Axes

from capsnet.analysis.figures import robustness_curves
from capsnet.analysis.picture import BLUE, CROSSES, GREY, ORANGE, Picture, printable
from capsnet.tools.studies.record import Record
from capsnet.tools.studies.results import Result, boards_of, results_of
from capsnet.tools.studies.step_times import read_step_times
from capsnet.tools.studies.study import Study
from capsnet.tools.studies.tables import interval

TITLES = {"fashion": "Fashion-MNIST"}


def plot_of(study: Study, record: Record) -> Picture | None:
    """None if the record has nothing to draw."""
    if study.control:
        boards = boards_of(study, record)
        return leaderboard_plot(boards, read_step_times(study, record)) if boards else None
    results = results_of(study, record).items()
    runs = {study.settings[name].label or name: each.curves for name, each in results}
    return robustness_curves(runs, "A line for each seed.") if any(runs.values()) else None


def leaderboard_plot(
    boards: Mapping[str, Sequence[Result]], milliseconds: Mapping[str, float]
) -> Picture:
    note = (
        "Mean and 95% confidence interval over seeds. Crosses are single runs, "
        "and the line is the control."
    )
    height = 1.7 + 0.27 * max(map(len, boards.values()))
    picture = Picture("Routing leaderboard", note, max(7, 5.2 * len(boards)), height)
    panels = picture.panels(len(boards))
    for axes, (name, entries) in zip(panels, boards.items(), strict=True):
        _draw(axes, entries, milliseconds)
        axes.set_title(printable([TITLES.get(name, name)], 40)[0], size=11)
    return picture


def _draw(axes: Axes, entries: Sequence[Result], milliseconds: Mapping[str, float]) -> None:
    for place, entry in enumerate(entries):
        if values := entry.values():
            is_control = entry.name == entry.study.control
            colour = ORANGE if is_control else BLUE
            middle, margin = interval(values)
            axes.errorbar(middle, place, xerr=margin, fmt="o", color=colour, ms=5, capsize=3)
            axes.scatter(values, [place] * len(values), color=colour, **CROSSES)
            if is_control:
                axes.axvline(middle, color=ORANGE, linewidth=0.8, zorder=0)
    names = printable([entry.name for entry in entries], 24)
    axes.set_yticks(range(len(entries)), names)
    axes.set(xlabel="Test accuracy, %", ylim=(len(entries) - 0.5, -0.5))
    axes.grid(color="0.92")

    steps = [milliseconds.get(entry.setting) for entry in entries]
    times = axes.secondary_yaxis("right")
    times.set_yticks(range(len(steps)), [f"{each:.0f} ms" if each else "" for each in steps])
    times.tick_params(length=0, labelsize=9, labelcolor=GREY)
    times.spines["right"].set_visible(False)
