"""docs/results.md, whose tables lie between marks and are written from the record."""

import re

from capsnet.core.files import write_atomically
from capsnet.errors import InputError
from capsnet.tools.studies import ROOT
from capsnet.tools.studies.record import Record
from capsnet.tools.studies.results import boards_of
from capsnet.tools.studies.step_times import read_step_times
from capsnet.tools.studies.study import Study, names
from capsnet.tools.studies.tables import board_table, claims_table, settings_table

PAGE = ROOT / "docs/results.md"
RECORD = ROOT / "docs/results/runs.csv"
PLOT = ROOT / "docs/images/leaderboard.png"

BLOCK = re.compile(r"(<!-- make results: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)


def filled(page: str, record: Record) -> str:
    """A mark names a study, a leaderboard and its data set, or `verdicts` and their studies."""
    return BLOCK.sub(lambda mark: f"{mark[1]}\n{_block(mark[2], record)}\n\n{mark[3]}", page)


def publish(plot: bool = True) -> None:
    """Bring the page, and the leaderboard's plot, up to the record."""
    if not RECORD.exists():
        raise InputError(f"{RECORD} is missing. Restore it from git.")
    record = Record(RECORD)
    write_atomically(PAGE, filled(PAGE.read_text(encoding="utf-8"), record).encode())
    if plot and "leaderboard" in names():
        study = Study.load("leaderboard")
        if boards := boards_of(study, record):
            from capsnet.tools.studies.plot import leaderboard_plot  # matplotlib is slow to load

            write_atomically(PLOT, leaderboard_plot(boards, read_step_times(study, record)).png())


def tables_of(study: Study, record: Record) -> str:
    """All of one study, for the terminal."""
    if study.control:
        steps, boards = read_step_times(study, record), boards_of(study, record).items()
        tables = [f"{name}\n\n{board_table(entries, steps)}" for name, entries in boards]
    else:
        tables = [settings_table(study, record)]
    return "\n\n".join(tables + [claims_table([study], record)] * bool(study.claims))


def _block(mark: str, record: Record) -> str:
    name, *rest = mark.split()
    if name == "verdicts":
        return claims_table([Study.load(each) for each in rest], record)
    study = Study.load(name)
    if study.control:
        entries = boards_of(study, record).get(" ".join(rest), [])
        return board_table(entries, read_step_times(study, record))
    return settings_table(study, record)
