"""The tables of a study, in Markdown. Only rows that the study asks for today count."""

import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from capsnet.analysis.report import as_markdown
from capsnet.tools.studies.intervals import Interval
from capsnet.tools.studies.plan import Plan
from capsnet.tools.studies.record import Record, Row, number
from capsnet.tools.studies.study import Claim, Study

Cells = dict[str, str]


@dataclass(frozen=True)
class Result:
    """A setting, and those of its seeds that the record has."""

    study: Study
    setting: str
    learning_rate: float | None
    rows: list[Row]

    @property
    def name(self) -> str:
        """The setting's, without the data set before it."""
        return self.setting.rpartition("/")[2]

    def values(self, metric: str | None = None) -> list[float]:
        """A figure of each seed that has it, with fractions in per cent."""
        metric = metric or self.study.metric
        numbers = [number(row, metric) for row in self.rows]
        return [each * (100 if _is_score(metric) else 1) for each in numbers if each is not None]

    def errors(self, metric: str | None = None) -> list[float]:
        return [100 - value for value in self.values(metric)]

    def shown(self, metric: str) -> list[float]:
        """The values, with errors for accuracies if the study says so."""
        as_error = self.study.as_error and metric.endswith("accuracy")
        return self.errors(metric) if as_error else self.values(metric)

    def mean(self, metric: str) -> str:
        style = ".2f" if _is_score(metric) else ".4f" if "margin" in metric else ",.0f"
        return format(statistics.fmean(values), style) if (values := self.shown(metric)) else ""

    def interval(self) -> str:
        """The mean ± its margin."""
        if not (values := self.shown(self.study.metric)):
            return "diverged"
        middle, margin = Interval.of_mean(values)
        return f"{middle:.2f}" + ("" if margin is None else f" ± {margin:.2f}") + self.shortfall()

    def shortfall(self) -> str:
        """A remark if seeds are missing, which would flatter the mean."""
        found, seeds = len(self.values()), len(self.study.seeds)
        return f" ({found} of {seeds} seeds)" * (found < seeds)


def results_of(study: Study, record: Record) -> dict[str, Result]:
    plans = {setting: Plan.of(study, setting, record) for setting in study.settings}
    return {
        setting: Result(study, setting, plan.learning_rate, rows)
        for setting, plan in plans.items()
        if (rows := plan.rows(record))
    }


def boards_of(study: Study, record: Record) -> dict[str, list[Result]]:
    """A leaderboard's entries for each data set, which is their name's first part. Best first."""
    boards = defaultdict(list)
    for name, result in results_of(study, record).items():
        boards[name.rpartition("/")[0]].append(result)
    for entries in boards.values():
        entries.sort(key=lambda entry: -statistics.fmean(entry.values() or [0]))
    return boards


def control_of(entries: Sequence[Result]) -> Result | None:
    named = (each for each in entries if each.name == each.study.control)
    return next((each for each in named if each.values()), None)


def settings_table(study: Study, record: Record) -> str:
    split = "Validation" if study.metric.startswith("val/") else "Test"
    heading = f"{split} {'error' if study.as_error else 'accuracy'}, %"
    lines = []
    for name, result in results_of(study, record).items():
        published = study.settings[name].published
        cells = _opening(result, "Setting") | {heading: result.interval()}
        if len(study.seeds) > 1:
            cells["Each seed"] = ", ".join(f"{each:.2f}" for each in result.shown(study.metric))
        cells |= {title: result.mean(metric) for title, metric in study.columns.items()}
        lines.append(cells | {"Published": "" if published is None else f"{published:g}"})
    return _table(lines)


def board_table(entries: Sequence[Result], milliseconds: Mapping[str, float]) -> str:
    control, lines = control_of(entries), []
    for entry in entries:
        gain = ""
        if control and entry is not control and entry.values():
            gain = _gain(Interval.of_difference(entry.values(), control.values()))
        step = milliseconds.get(entry.setting)
        lines.append(
            _opening(entry, "Entry")
            | {"Test accuracy, %": entry.interval(), f"Gain over {entry.study.control}": gain}
            | {"Step, ms": "" if step is None else f"{step:.0f}"}
        )
    return _table(lines)


def verdicts_table(studies: Sequence[Study], record: Record) -> str:
    lines = []
    for study in studies:
        results = results_of(study, record)
        lines += [_verdict(claim, results) for claim in study.claims]
    return _table(lines)


def _verdict(claim: Claim, results: Mapping[str, Result]) -> Cells:
    cells = {"Claim": claim.text, "Verdict": "Not run", "Error, %": "", "Gain, points": ""}
    pair = [results[name] for name in (claim.better, claim.than) if name in results]
    if len(pair) < 2 or not all(each.values() for each in pair):
        return cells | {"Published gain": ""}
    gain = Interval.of_difference(*(each.values() for each in pair))
    if gain.margin is None:
        cells["Verdict"] = "Cannot tell from one seed"
    elif gain.excludes_zero:
        cells["Verdict"] = "**Yes**" if gain.middle > 0 else "**No, the reverse**"
    else:
        cells["Verdict"] = (
            f"**Not shown.** A gain above {gain.middle + gain.margin:.2f} is ruled out"
        )
    errors = (f"{statistics.fmean(each.errors()):.2f}{each.shortfall()}" for each in pair)
    cells |= {"Error, %": " against ".join(errors), "Gain, points": _gain(gain)}
    better, worse = (each.study.settings[each.setting].published for each in pair)
    sign = -1 if pair[0].study.as_error else 1
    published = "" if better is None or worse is None else _signed(sign * (better - worse))
    return cells | {"Published gain": published}


def _opening(result: Result, heading: str) -> Cells:
    label = result.study.settings[result.setting].label  # ours are Markdown, and a name is text
    return {
        heading: label or as_markdown(result.name),
        "Parameters": result.mean("parameters"),
        "Learning rate": f"{result.learning_rate:g}" if result.learning_rate else "",
    }


def _gain(gain: Interval) -> str:
    if gain.margin is None:
        return _signed(gain.middle)
    low, high = (_signed(gain.middle + side * gain.margin) for side in (-1, 1))
    middle = f"**{_signed(gain.middle)}**" if gain.excludes_zero else _signed(gain.middle)
    return f"{middle} ({low} to {high})"


def _signed(points: float) -> str:
    return f"{points:+z.2f}".replace("-", "−")


def _is_score(metric: str) -> bool:
    return metric.endswith(("accuracy", "f1", "auroc"))


def _table(lines: Sequence[Cells]) -> str:
    """Without its empty columns, and unpadded, so that one changed figure changes one line."""
    if not lines:
        return "Not run yet."
    header = [name for name in lines[0] if any(line[name] for line in lines)]
    rows = [header, ["---"] * len(header), *([line[name] for name in header] for line in lines)]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
