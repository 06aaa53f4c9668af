"""Which runs a study trains, and what the record keeps of them."""

import csv
import math
import shutil

import pytest

from capsnet.errors import InputError
from capsnet.tools.studies.page import tables_of
from capsnet.tools.studies.record import Record
from capsnet.tools.studies.results import results_of
from capsnet.tools.studies.study import StudySetting, Tuning
from tests.tools.studies.fakes import runner, study

TUNING = Tuning("short=true", start=0.01)


def rows(home):
    return list(csv.DictReader((home / "runs.csv").read_text().splitlines()))


def test_a_row_says_what_ran_and_where(tmp_path):
    runner(study("x", seeds=[4]), tmp_path).train()
    (row,) = rows(tmp_path)
    assert {key: value for key, value in row.items() if value} == {
        "study": "trial",
        "setting": "x",
        "seed": "4",
        "overrides": "a=1 model=x seed=4",
        "status": "finished",
        "parameters": "1234",
        "val/accuracy": "0.9",
        "test/accuracy": "0.9",
        "commit": "abc",
        "processor": "A processor",
        "threads": "2",
        "torch": "2.9.0",
    }


@pytest.mark.parametrize("jobs", [1, 3])
def test_the_record_outlives_the_folders(tmp_path, jobs):
    assert runner(study("x", seeds=[0, 1]), tmp_path, jobs=jobs).train() == 2
    shutil.rmtree(tmp_path / "runs")
    wider = runner(study("x", "y"), tmp_path, jobs=jobs)
    wider.train()
    trained = sorted((keys["model"], keys["seed"]) for keys in wider.trained)
    assert trained == [("x", 2), ("y", 0), ("y", 1), ("y", 2)]
    assert len(rows(tmp_path)) == 6


def test_an_edited_setting_replaces_its_rows_and_keeps_its_old_folders(tmp_path):
    runner(study("x", "y"), tmp_path).train()
    edited = study("x", "y")
    edited.settings["y"] = StudySetting("model=y a=2")
    assert list(results_of(edited, Record(tmp_path / "runs.csv"))) == ["x"]
    assert runner(edited, tmp_path, lambda keys: 0.5).train() == 3
    assert [row["test/accuracy"] for row in rows(tmp_path)] == ["0.9"] * 3 + ["0.5"] * 3
    assert rows(tmp_path)[3]["overrides"] == "a=2 model=y seed=0"
    assert len(list(tmp_path.glob("runs/replaced/*/trial/y_seed*/metrics.json"))) == 3
    (backup,) = tmp_path.glob("runs/replaced/*/runs.csv")
    assert [row["test/accuracy"] for row in rows(backup.parent)] == ["0.9"] * 6


def test_a_refused_override_leaves_the_finished_run_in_its_place(tmp_path):
    edited = study("x", seeds=[0])
    runner(edited, tmp_path).train()
    edited.extra = ["typo=1"]
    with pytest.raises(InputError, match="Fix any error above"):
        runner(edited, tmp_path).train()
    assert (tmp_path / "runs/trial/x/metrics.json").exists()


def test_another_record_gets_runs_of_its_own(tmp_path):
    runner(study("x"), tmp_path).train()
    repeat = runner(study("x"), tmp_path, lambda keys: 0.5)
    repeat.record = Record(tmp_path / "mine.csv")
    repeat.train()
    assert [row["test/accuracy"] for row in repeat.record.rows.values()] == ["0.5"] * 3
    assert len(list(tmp_path.glob("runs/replaced/*/trial/*/metrics.json"))) == 3


def test_again_repeats_only_the_chosen_setting_and_loses_nothing(tmp_path):
    both = study("x", "x2", tuning=TUNING)
    runner(both, tmp_path).train()
    before = (tmp_path / "runs.csv").read_bytes()
    again = runner(both.only("x"), tmp_path, lambda keys: 0.5)
    again.forget()
    assert again.train() == 6
    scores = {(row["overrides"].split()[1], row["val/accuracy"]) for row in rows(tmp_path)}
    assert scores == {("model=x", "0.5"), ("model=x2", "0.9")}
    (replaced,) = tmp_path.glob("runs/replaced/*")
    assert (replaced / "runs.csv").read_bytes() == before
    assert len(list(replaced.rglob("metrics.json"))) == 6


def test_a_quick_study_ranks_by_its_search_which_the_full_one_keeps(tmp_path):
    def score(keys):
        return {"x": 0.8, "y": 0.9}[keys["model"]] - abs(keys["optimizer.lr"] - 0.01)

    both = study("x", "y", tuning=TUNING, seeds=[])
    quick = runner(both, tmp_path, score)
    assert quick.train() == 6
    assert not any(keys["test"] for keys in quick.trained)
    assert tables_of(both, quick.record).splitlines()[2:] == [
        "| 1 | y | 0.01 | 90.00 |",
        "| 2 | x | 0.01 | 80.00 |",
    ]
    full = runner(study("x", "y", tuning=TUNING), tmp_path, score)
    assert full.train() == 6
    assert all("seed" in keys for keys in full.trained)


def test_again_leaves_no_old_run_of_a_seed_that_the_study_has_dropped(tmp_path):
    runner(study("x"), tmp_path).train()
    runner(study("x", seeds=[0]), tmp_path).forget()
    assert not list(tmp_path.glob("runs/trial/*"))
    assert len(list(tmp_path.glob("runs/replaced/*/trial/x_seed*/metrics.json"))) == 3


@pytest.mark.parametrize(
    ("best", "grid"),
    [
        (0.01, [0.005, 0.01, 0.02]),
        (0.1, [0.005, 0.01, 0.02, 0.05, 0.1, 0.2]),
        (0.002, [0.001, 0.002, 0.005, 0.01, 0.02]),
    ],
)
def test_a_grid_widens_until_its_best_is_inside(tmp_path, best, grid):
    def score(keys):
        return 0.9 - 0.01 * abs(math.log(keys["optimizer.lr"] / best))

    searching = runner(study("x", tuning=TUNING), tmp_path, score)
    searching.train()
    search, seeds = searching.trained[:-3], searching.trained[-3:]
    assert sorted(keys["optimizer.lr"] for keys in search) == grid
    assert all(keys["short"] and not keys["test"] for keys in search)
    assert seeds == [{"a": 1, "model": "x", "optimizer.lr": best, "seed": n} for n in range(3)]


def test_a_search_among_equals_ends(tmp_path):
    flat = runner(study("x", tuning=TUNING), tmp_path, lambda keys: 0.1)
    assert flat.train() == 6
    assert flat.trained[-1]["optimizer.lr"] == 0.01


def test_a_search_goes_below_learning_rates_that_diverge(tmp_path):
    def score(keys):
        return None if keys["optimizer.lr"] > 0.001 else 0.5 + 100 * keys["optimizer.lr"]

    searching = runner(study("x", tuning=TUNING), tmp_path, score)
    searching.train()
    assert searching.trained[-1]["optimizer.lr"] == 0.001


def test_a_setting_that_always_diverges_is_refused(tmp_path):
    with pytest.raises(InputError, match="diverged at every learning rate"):
        runner(study("x", tuning=TUNING), tmp_path, lambda keys: None).train()


def test_a_seed_that_diverges_is_recorded(tmp_path):
    runner(study("x"), tmp_path, lambda keys: None if keys["seed"] == 1 else 0.9).train()
    assert [row["status"] for row in rows(tmp_path)] == ["finished", "diverged", "finished"]


def test_a_failure_stops_the_study_and_keeps_what_had_ended(tmp_path):
    failing = runner(study("x"), tmp_path, lambda keys: keys["seed"] != 1 and 0.9)
    with pytest.raises(InputError, match="trial/x_seed1 did not finish"):
        failing.train()
    assert [row["seed"] for row in rows(tmp_path)] == ["0"]


def test_two_studies_share_a_record(tmp_path):
    first, second = runner(study("x"), tmp_path), runner(study("y"), tmp_path)
    first.train()
    second.train()
    assert [row["setting"] for row in rows(tmp_path)] == list("xxxyyy")


def test_a_name_stays_text_in_a_spreadsheet_and_is_found_again(tmp_path):
    formula = study("x", seeds=[0])
    formula.settings = {"=1+1": StudySetting()}
    runner(formula, tmp_path).train()
    assert rows(tmp_path)[0]["setting"] == "'=1+1"
    assert runner(formula, tmp_path).train() == 0


def test_a_record_that_a_spreadsheet_saved_keeps_its_notes(tmp_path):
    runner(study("x", seeds=[0]), tmp_path).train()
    header, row = (tmp_path / "runs.csv").read_text().splitlines()
    saved = f'{header},note\n\n{row},"two\nlines"\n,,\n'
    (tmp_path / "runs.csv").write_text(saved, encoding="utf-8-sig", newline="")
    assert runner(study("x", "y", seeds=[0]), tmp_path).train() == 1
    assert [row["note"] for row in Record(tmp_path / "runs.csv").rows.values()] == [
        "two\nlines",
        "",
    ]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda text: text.replace(",", ";").encode(), "no column study"),
        (lambda text: f"My runs\n{text}".encode(), "no column study"),
        (lambda text: text.encode("utf-16"), "UTF-8"),
        (lambda text: (text + text.splitlines()[1].replace("0.9", "0.8")).encode(), "two rows"),
        (lambda text: text.replace("0.9", "0,9").encode(), "more cells"),
        (lambda text: text.replace("0.9", "90%").encode(), "Write a number"),
    ],
)
def test_a_record_that_cannot_be_read_is_refused_and_left_alone(tmp_path, spoil, cause):
    runner(study("x"), tmp_path).train()
    path = tmp_path / "runs.csv"
    path.write_bytes(spoilt := spoil(path.read_text()))
    with pytest.raises(InputError, match=cause):
        runner(study("x", "y"), tmp_path).train()
    assert path.read_bytes() == spoilt
