"""`python src/study.py`: train the runs of a study that its record lacks."""

import argparse
from pathlib import Path

from capsnet.cli.command import entry_point
from capsnet.errors import InputError, require_counts
from capsnet.tools.studies.estimate import estimate
from capsnet.tools.studies.page import PAGE, RECORD, publish, tables_of
from capsnet.tools.studies.record import Record
from capsnet.tools.studies.results import boards_of
from capsnet.tools.studies.runner import Runner
from capsnet.tools.studies.step_times import read_step_times, time_steps
from capsnet.tools.studies.study import Study, names


@entry_point
def main() -> None:
    options = _parser().parse_intermixed_args()
    if options.publish:
        publish(map(Study.load, names()))
        return
    require_counts(jobs=options.jobs)
    study, home = Study.load(options.study), options.folder.expanduser().absolute()
    study.extra, study.seeds = options.overrides, [] if options.quick else study.seeds
    if options.quick and not study.tuning:
        raise InputError(
            f"QUICK=1 (--quick) only searches for learning rates, and {study.name} has no "
            "`tuning`. Leave it out."
        )
    for word in study.extra:
        if "=" not in word and not word.startswith("~"):
            raise InputError(f"{word!r} is no override. To pick a setting, write --only {word}.")
    study.require_free_keys(study.extra)
    # Runs with other overrides are not the page's, and must not replace its rows.
    path = options.record or (home / "record.csv" if study.extra else RECORD)
    record = Record(path.expanduser().absolute())
    is_the_pages = record.path.resolve() == RECORD.resolve()
    if is_the_pages and study.extra:
        raise InputError("The page's record takes no overrides. Edit the study's file instead.")

    runner = Runner(study.only(options.only) if options.only else study, record, home, options.jobs)
    if options.again:
        runner.forget()
    if study.control:
        _say_how_long(runner.study, record)
    added = runner.train()
    curved = runner.add_curves()
    timed = bool(study.control and study.seeds) and _time_boards(
        study, runner.study, record, bool(added)
    )
    print(f"\n{tables_of(study, record)}\n")
    if added:
        print(f"Added {added} to the rows of {record.path}")
    elif not curved:
        print(
            f"Nothing was trained, since {record.path} has all these runs. To replace them, as "
            "after an edit, add AGAIN=1 (--again). To repeat them, name a new file with "
            "RECORD= (--record)."
        )
    if is_the_pages and study.seeds and (added or curved or timed):
        before = PAGE.read_bytes()
        publish([study])
        if PAGE.read_bytes() != before:
            print(f"Updated {PAGE}")


def _say_how_long(study: Study, record: Record) -> None:
    try:
        if sentence := estimate(study, record):
            print(sentence, flush=True)
    except Exception as error:  # a user's routing may raise anything, and its run says more
        print(f"There is no estimate of the time, since a trial step failed: {error}", flush=True)


def _time_boards(study: Study, chosen: Study, record: Record, changed: bool) -> bool:
    """Time the data sets' boards that the chosen settings are on, if that is due."""
    boards = boards_of(study, record)
    entries = [each.setting for name in boards_of(chosen, record) for each in boards[name]]
    if due := changed or bool(entries - read_step_times(study, record).keys()):
        print("\nTiming a step of every entry.", flush=True)
        time_steps(study, entries, record)
    return due


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description="Train the runs of a study that the record lacks.")
    add = parser.add_argument
    add("study", nargs="?", default="", help=", ".join(names()))
    add("overrides", nargs="*", default=[], help="of src/train.py, for every run")
    add("--only", metavar="NAME", help="one setting, such as a routing of the leaderboard")
    add("--again", action="store_true", help="train the runs again, and replace their rows")
    add("--quick", action="store_true", help="rank by the short runs that tune the learning rate")
    add("--jobs", type=int, default=1, help="runs at a time, which share the cores")
    add("--folder", type=Path, default=Path("outputs/studies"), help="by default %(default)s")
    default = "docs/results/runs.csv, or with overrides FOLDER/record.csv"
    add("--record", type=Path, help=f"the CSV file of the runs; by default {default}")
    add("--publish", action="store_true", help="only write docs/results.md from its record")
    return parser
