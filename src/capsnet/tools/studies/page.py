"""The manual's results, whose tables lie between marks and are written from the record."""

import re
from collections.abc import Iterable

from capsnet.core.files import write_atomically
from capsnet.errors import InputError
from capsnet.tools.studies import ROOT
from capsnet.tools.studies.record import Record
from capsnet.tools.studies.results import boards_of
from capsnet.tools.studies.step_times import read_step_times
from capsnet.tools.studies.study import Study
from capsnet.tools.studies.tables import (
    board_table,
    claims_table,
    curves_table,
    search_table,
    settings_table,
)

PAGE = ROOT / "docs/results.md"
RECORD = ROOT / "docs/results/runs.csv"
IMAGES = ROOT / "docs/images"

BLOCK = re.compile(r"(<!-- make results: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)


def filled(page: str, record: Record) -> str:
    """A mark names a study and any of its curves, a leaderboard and its data set, or `verdicts`
    and their studies.
    """
    return BLOCK.sub(lambda mark: f"{mark[1]}\n{_block(mark[2], record)}\n\n{mark[3]}", page)


def publish(plotted: Iterable[Study]) -> None:
    """Bring the pages, and the plots of these studies, up to the record."""
    if not RECORD.exists():
        raise InputError(f"{RECORD} is missing. Restore it from git.")
    record = Record(RECORD)
    for path in PAGE.parent.glob("*.md"):
        if BLOCK.search(text := path.read_text(encoding="utf-8")):
            write_atomically(path, filled(text, record).encode())
    page = PAGE.read_text(encoding="utf-8")
    for study in plotted:
        if (study.control or study.robustness is not None) and f"images/{study.name}.png" in page:
            from capsnet.tools.studies.plot import plot_of  # matplotlib is slow to load

            if picture := plot_of(study, record):
                write_atomically(IMAGES / f"{study.name}.png", picture.png())


def tables_of(study: Study, record: Record) -> str:
    """All of one study, for the terminal."""
    if not study.seeds:
        return search_table(study, record)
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
    return curves_table(study, record, rest) if rest else settings_table(study, record)
