"""The studies' files and make targets, on runs cut down to seconds."""

import csv
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from capsnet.cli.study import main
from capsnet.errors import InputError
from capsnet.runs.folder import RunFolder
from capsnet.runs.provenance import git_commit
from capsnet.tools.studies import estimate
from capsnet.tools.studies.page import RECORD
from capsnet.tools.studies.record import Record
from capsnet.tools.studies.study import Study, names
from tests.commands import ROOT, TINY

MAKE = ["make", "ENV=", f"BIN={Path(sys.executable).parent}"]
ENVIRONMENT = os.environ | {"MAKEFLAGS": ""}
SHORT = (
    "data=mnist_sample data.batch_size=4 trainer.accelerator=cpu trainer.max_epochs=2 "
    "trainer.limit_train_batches=30 trainer.limit_val_batches=1 trainer.limit_test_batches=1 "
    "callbacks.dashboard.enabled=false logger=none"
)
BOARD = f"""
overrides: {" ".join(TINY)}
seeds: [0, 1]
settings:
  fashion/*: {{overrides: routing=*}}
familiar: data=mnist_sample split=test
control: uniform
as_error: false
"""


def read(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.mark.parametrize("name", names())
def test_every_setting_composes(config, name):
    study = Study.load(name)
    for setting in study.settings:
        composed = config(*study.overrides_of(setting, getattr(study.tuning, "overrides", "")))
        assert composed.test


def test_the_leaderboard_has_every_routing():
    entries = [path.stem for path in (ROOT / "conf/routing").glob("*.yaml")] + ["cnn"]
    expected = {f"fashion/{entry}" for entry in entries}
    assert Study.load("leaderboard").settings.keys() == expected


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("nothing", "There is no study 'nothing'. Choose from ablation"),
        ("leaderboard --only mine", "add your routing's YAML file to conf/routing"),
        ("leaderboard dynamic", "write --only dynamic"),
        ("leaderboard optimizer.lr=1", "tunes the learning rate"),
        ("ablation seed=5", "lists its seeds"),
        ("ablation --quick", "has no `tuning`"),
        ("ablation --jobs 0", "jobs"),
        (f"ablation trainer.max_epochs=1 --record {RECORD.name}", "takes no overrides"),
    ],
)
def test_what_would_have_no_effect_is_refused(monkeypatch, words, cause):
    monkeypatch.chdir(RECORD.parent)
    monkeypatch.setattr(sys, "argv", ["study.py", *words.split()])
    with pytest.raises(SystemExit, match=cause):
        main()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("metric: test/acuracy", "shows test/acuracy, but a record has only val/accuracy"),
        ("columns: {Steps: train/step}", "shows train/step,"),
        ("columns: {PGD: pgd@0.1}", "shows pgd@0.1,"),
        ("robustness: curves=pgd\nmetric: pgd@0.1", "shows pgd@0.1,"),
        ("control: y", "has the control y, but no such setting"),
        ("claims: [{text: It wins, better: x, than: x}]", "compares x with itself"),
        ("overrides: seed=7", "Leave out seed=7"),
        ("overrides: optimizer.lr=1\ntuning: {overrides: a=1, start: 1}", "tunes the learning"),
    ],
)
def test_a_mistake_in_a_studys_file_is_refused(tmp_path, monkeypatch, text, cause):
    (tmp_path / "studies").mkdir()
    (tmp_path / "studies/mine.yaml").write_text(f"settings: {{x: {{}}}}\n{text}")
    monkeypatch.setattr("capsnet.tools.studies.study.ROOT", tmp_path)
    with pytest.raises(InputError, match=cause):
        Study.load("mine")


@pytest.mark.parametrize(
    ("record", "copied"),
    [("docs/results/runs.csv", ["robustness.png", "separation.png"]), ("mine.csv", [])],
)
@pytest.mark.only_on("posix")
def test_the_page_takes_pictures_only_from_its_own_runs(tmp_path, record, copied):
    for name in "docs/images", "docs/results":
        (tmp_path / name).mkdir(parents=True)
    for name in "affine/routing3", "affine/routing1", "affine/cnn", "multimnist/routing3":
        run = RunFolder(tmp_path / f"runs/{name}_seed0")
        run.update_record(recorded_in=(tmp_path / record).as_posix())
    run.figures.mkdir()
    (run.figures / "separation.png").touch()
    (tmp_path / "runs/affine/robustness.png").touch()
    for name in "Makefile", "studies.mk":
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "src").mkdir()
    (tmp_path / "src/study.py").touch()  # the tables are not at issue
    subprocess.run([*MAKE, "results", "STUDIES=runs"], cwd=tmp_path, env=ENVIRONMENT, check=True)
    assert sorted(path.name for path in tmp_path.glob("docs/images/*")) == copied


@pytest.mark.only_on("posix")
def test_a_stopped_study_goes_on_and_repeats_nothing(tmp_path):
    make = [*MAKE, "study-fashion", f"STUDIES={tmp_path}", f"ARGS={SHORT}"]
    options = {"cwd": ROOT, "env": ENVIRONMENT, "stdout": subprocess.DEVNULL}
    first, second = (RunFolder(tmp_path / "fashion" / name) for name in ("capsnet", "cnn"))
    committed = RECORD.read_bytes()
    with subprocess.Popen(make, start_new_session=True, **options) as study:
        while not second.last.exists():
            assert study.poll() is None
            time.sleep(0.02)
        os.killpg(study.pid, signal.SIGKILL)
    assert [run.read_record()["status"] == "finished" for run in (first, second)] == [True, False]
    assert [row["setting"] for row in read(tmp_path / "record.csv")] == ["capsnet"]

    subprocess.run(make, check=True, **options)
    assert [len(run.read_record()["launches"]) for run in (first, second)] == [1, 2]
    for rows in map(read, [tmp_path / "record.csv", tmp_path / "fashion/runs.csv"]):
        assert [(row["study"], row["train/steps"]) for row in rows] == [("fashion", "60")] * 2
    assert RECORD.read_bytes() == committed


@pytest.mark.only_on("posix")
def test_one_command_puts_the_manuals_routing_on_the_page(tmp_path):
    for name in "src", "conf", "studies", "docs/results":
        shutil.copytree(ROOT / name, tmp_path / name)
    for name in "Makefile", "studies.mk", "docs/results.md":
        shutil.copy(ROOT / name, tmp_path / name)
    (tmp_path / "studies/leaderboard.yaml").write_text(BOARD)
    recipe = (
        (ROOT / "docs/make-it-yours.md").read_text(encoding="utf-8").split("## A routing al")[1]
    )
    code, config = re.findall(r"```\w+\n(.*?)```", recipe, re.DOTALL)[:2]
    (tmp_path / "src/cosine_routing.py").write_text(code)
    (tmp_path / "conf/routing/cosine.yaml").write_text(config)

    make = [*MAKE, "-j2", "study-leaderboard", "ONLY=cosine"]
    subprocess.run(make, cwd=tmp_path, env=ENVIRONMENT, check=True)
    rows = read(tmp_path / "docs/results/runs.csv")
    new = [
        row for row in rows if row["setting"] == "fashion/cosine" and TINY[1] in row["overrides"]
    ]
    assert [row for row in rows if row["setting"] != "fashion/cosine"] == [
        row for row in read(RECORD) if row["setting"] != "fashion/cosine"
    ]
    # Here the familiar images are the test images, which another command scores.
    accuracies = [float(row["test/accuracy"]) for row in new]
    assert [float(row["test/familiar_accuracy"]) for row in new] == pytest.approx(accuracies)
    page = (tmp_path / "docs/results.md").read_text(encoding="utf-8")
    assert re.search(rf"\| cosine \| [\d,]+ \| {50 * sum(accuracies):.2f} ± [\d.]+ \| \d+ \|", page)
    assert (tmp_path / "docs/images/leaderboard.png").exists()


def test_the_estimate_counts_the_steps_that_the_record_lacks(tmp_path, monkeypatch):
    board, empty = Study.load("leaderboard").only("em"), Record(tmp_path / "runs.csv")
    monkeypatch.setattr(estimate, "step_seconds", lambda *_: {"fashion/em": 0.1})
    monkeypatch.setattr(estimate.time, "perf_counter", iter([0, 10.7] * 2).__next__)
    # Each run takes 10 s to start. Three search runs have 500 steps, and three seeds 1,500.
    assert "about 11 minutes, for 6 runs of 6,000 steps" in estimate.estimate(board, empty)
    board.seeds = []
    assert "about 3 minutes, for 3 runs of 1,500 steps" in estimate.estimate(board, empty)
    assert estimate.estimate(board, Record(RECORD)) is None


def test_a_new_row_does_not_mark_the_commit_as_changed(tmp_path):
    def git(*words):
        who = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        return subprocess.check_output(["git", *who, *words], cwd=tmp_path, text=True).strip()

    (tmp_path / "docs").mkdir()
    files = [tmp_path / "docs/runs.csv", tmp_path / "model.py"]
    for file in files:
        file.touch()
    for words in ["init"], ["add", "."], ["commit", "-m", "Begin"]:
        git(*words)
    for file, mark in zip(files, ["", "-dirty"], strict=True):
        file.write_text("changed")
        assert git_commit(tmp_path) == git("rev-parse", "HEAD") + mark
