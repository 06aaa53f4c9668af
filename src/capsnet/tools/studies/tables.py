"""The tables of a study, in Markdown."""

import warnings
from collections.abc import Mapping, Sequence
from statistics import fmean

from scipy.stats import ttest_1samp, ttest_ind

from capsnet.core.quoting import as_markdown
from capsnet.tools.studies.record import Record
from capsnet.tools.studies.results import Result, is_score, results_of
from capsnet.tools.studies.study import Claim, Study

Cells = dict[str, str]


def interval(values: Sequence[float], baseline: Sequence[float] = ()) -> tuple[float, float | None]:
    """The middle and the 95% margin: Student's of a mean, or Welch's of its gain over a baseline.

    One seed gives no margin.
    """
    middle = fmean(values) - fmean(baseline or [0])
    if 1 in (len(values), len(baseline)):
        return middle, None
    with warnings.catch_warnings(action="ignore"):  # of seeds that agree exactly
        test = ttest_ind(values, baseline, equal_var=False) if baseline else ttest_1samp(values, 0)
        low, high = test.confidence_interval()
    return middle, float(high - low) / 2


def settings_table(study: Study, record: Record) -> str:
    lines = []
    for name, result in results_of(study, record).items():
        published, cells = study.settings[name].published, _cells(result, "Setting")
        if len(study.seeds) > 1:
            values = result.values(as_error=study.as_error)
            cells["Each seed"] = ", ".join(f"{each:.2f}" for each in values)
        cells |= {title: _mean(result, metric) for title, metric in study.columns.items()}
        lines.append(cells | {"Published": "" if published is None else f"{published:g}"})
    return _table(lines)


def board_table(entries: Sequence[Result], milliseconds: Mapping[str, float]) -> str:
    control = next((each for each in entries if each.name == each.study.control), None)
    lines = []
    for entry in entries:
        gain = ""
        if control and entry is not control and entry.values() and control.values():
            gain = _gain(*interval(entry.values(), control.values()))
        step = milliseconds.get(entry.setting)
        cells = _cells(entry, "Entry") | {f"Gain over {entry.study.control}": gain}
        lines.append(cells | {"Step, ms": "" if step is None else f"{step:.0f}"})
    return _table(lines)


def search_table(study: Study, record: Record) -> str:
    """Each setting's best run of its search for a learning rate, best first."""
    found = []
    for setting in study.settings:
        if (result := Result(study, setting, record)).learning_rate:
            rows = filter(None, map(record.find, result.search))
            found.append((max(float(row.get("val/accuracy") or 0) for row in rows), result))
    return _table(
        [
            {"Rank": str(rank), "Entry": as_markdown(result.setting)}
            | {"Learning rate": f"{result.learning_rate:g}"}
            | {"Validation accuracy, %": f"{100 * accuracy:.2f}"}
            for rank, (accuracy, result) in enumerate(sorted(found, key=lambda x: -x[0]), start=1)
        ]
    )


def curves_table(study: Study, record: Record, names: Sequence[str]) -> str:
    """A line for each named curve of each setting that has it, with each seed's points in %."""
    lines = []
    for setting, result in results_of(study, record).items():
        for name in names:
            if seeds := [curves[name] for curves in result.curves if name in curves]:
                label = study.settings[setting].label or as_markdown(result.name)
                cells = {"Setting": label, "Curve": f"`{name}`"}
                for x in seeds[0]:
                    cells[f"{x:g}"] = ", ".join(f"{100 * curve[x]:.1f}" for curve in seeds)
                lines.append(cells)
    return _table(lines)


def claims_table(studies: Sequence[Study], record: Record) -> str:
    return _table([_judged(claim, study, record) for study in studies for claim in study.claims])


def _judged(claim: Claim, study: Study, record: Record) -> Cells:
    pair = [Result(study, name, record) for name in (claim.better, claim.than)]
    if not all(each.values(claim.metric) for each in pair):
        return {"Claim": claim.text, "Verdict": "Not run"}
    gain, margin = interval(*(each.values(claim.metric) for each in pair))
    if margin is None:
        holds = "Cannot tell from one seed"
    elif abs(gain) > margin:
        holds = "**Yes**" if gain > 0 else "**No, the reverse**"
    else:
        holds = f"**Not shown.** A gain above {gain + margin:.2f} is ruled out"
    errors = (
        f"{fmean(100 - x for x in each.values(claim.metric)):.2f}{_shortfall(each, claim.metric)}"
        for each in pair
    )
    cells = {"Claim": claim.text, "Verdict": holds, "Error, %": " against ".join(errors)}
    cells["Gain, points"] = _gain(gain, margin)
    better, worse = (study.settings[each.setting].published for each in pair)
    if better is not None and worse is not None and not claim.metric:
        cells["Published gain"] = _signed(worse - better if study.as_error else better - worse)
    return cells


def _cells(result: Result, heading: str) -> Cells:
    """What every table of settings starts with."""
    study, score = result.study, "diverged"
    if values := result.values(as_error=study.as_error):
        middle, margin = interval(values)
        score = f"{middle:.2f}" if margin is None else f"{middle:.2f} ± {margin:.2f}"
        score += _shortfall(result)
    split = "Validation" if study.metric.startswith("val/") else "Test"
    kind = "Dice" if "dice" in study.metric else "error" if study.as_error else "accuracy"
    return {
        # A label is Markdown, and a name is text.
        heading: study.settings[result.setting].label or as_markdown(result.name),
        "Parameters": _mean(result, "parameters"),
        "Learning rate": f"{result.learning_rate:g}" if result.learning_rate else "",
        f"{split} {kind}, %": score,
    }


def _mean(result: Result, metric: str) -> str:
    is_count = metric.startswith(("parameters", "train/"))
    style = ".2f" if is_score(metric) else ",.0f" if is_count else ".4f"
    values = result.values(metric, result.study.as_error)
    return format(fmean(values), style) if values else ""


def _shortfall(result: Result, metric: str | None = None) -> str:
    """A remark if seeds are missing, which would flatter the mean."""
    found, seeds = len(result.values(metric)), len(result.study.seeds)
    return f" ({found} of {seeds} seeds)" * (found < seeds)


def _gain(gain: float, margin: float | None) -> str:
    if margin is None:
        return _signed(gain)
    middle = f"**{_signed(gain)}**" if abs(gain) > margin else _signed(gain)
    return f"{middle} ({_signed(gain - margin)} to {_signed(gain + margin)})"


def _signed(points: float) -> str:
    return f"{points:+z.2f}".replace("-", "−")


def _table(lines: Sequence[Cells]) -> str:
    """Without its empty columns, and unpadded, so that one changed figure changes one line."""
    if not lines:
        return "Not run yet."
    header = [name for name in max(lines, key=len) if any(line.get(name) for line in lines)]
    rows = [header, ["---"] * len(header), *([line.get(n, "") for n in header] for line in lines)]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
