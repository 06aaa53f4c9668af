import csv
import tempfile
from pathlib import Path

import pytest
from omegaconf import OmegaConf

from capsnet.analysis.report import Report, Run
from capsnet.spreadsheet import write_csv
from capsnet.training.launch.run_folder import RunFolder
from tests.commands import refusal


def saved(rows):
    with tempfile.TemporaryDirectory() as folder:
        write_csv(Path(folder, "table.csv"), rows)
        return Path(folder, "table.csv").read_text()


@pytest.fixture
def add(tmp_path):
    def add(accuracy, seed=0, typed=(), model="big", error=None, **config):
        folder = RunFolder(tmp_path / str(len(list(tmp_path.iterdir()))))
        hydra = {"runtime": {"choices": {"model": model}}}
        folder.save_config(OmegaConf.create({"seed": seed, **config}), hydra, list(typed))
        folder.update_record(status="failed" if error else "finished", seed=seed, error=error)
        folder.write_metrics({"test/accuracy": accuracy})

    return add


def report(folder):
    return Report([Run.read(run) for run in RunFolder.below(folder)], ["test/accuracy", "absent"])


def test_seeds_share_a_row_and_failed_runs_are_listed_apart(add, tmp_path):
    for rounds, accuracies in (10, [0.5]), (2, [0.90, 0.92, 0.94]):
        for seed, accuracy in enumerate(accuracies):
            add(accuracy, seed, [f"rounds={rounds}", f"seed={seed}", "lr=1"], rounds=rounds, lr=1)
    add(0.1, seed=3, rounds=2, lr=1, error="It became NaN")
    table = report(tmp_path)
    header, _, first, second, *rest = table.text().splitlines()
    assert header.split() == ["rounds", "runs", "seeds", "test/accuracy"]
    assert " ".join(first.split()) == "2 3 0 1 2 92.00% ± 2.00%"
    assert second.split() == ["10", "1", "0", "50.00%"]
    assert "It became NaN" in rest[-1]
    row = next(csv.DictReader(saved(table.settings_table()).splitlines()))
    assert float(row["test/accuracy std"]) == pytest.approx(0.02)
    assert row["unfinished"] == "1"


@pytest.mark.parametrize("name", ["train/steps", "test/count"])
def test_large_counts_keep_every_digit(add, tmp_path, name):
    add(0.9)
    (folder,) = RunFolder.below(tmp_path)
    folder.write_metrics({name: 20622})
    assert "20,622" in Report([Run.read(folder)], [name]).text()


def test_folders_are_named_from_the_working_directory(add, tmp_path, monkeypatch):
    add(0.9, error="It became NaN")
    monkeypatch.chdir(tmp_path)
    table = report(tmp_path)
    assert next(csv.DictReader(saved(table.runs_table()).splitlines()))["folder"] == "0"
    assert str(tmp_path) not in table.text()


def test_a_swept_group_is_one_column(add, tmp_path):
    add(0.9, typed=["model=big"], width=256, types=32)
    add(0.8, typed=["model=small"], model="small", width=64, types=8)
    assert report(tmp_path).keys == ["model"]


def test_runs_whose_yaml_was_edited_are_not_averaged_together(add, tmp_path):
    add(0.9, optimizer={"lr": 1})
    add(0.8, optimizer={"lr": 2})
    assert report(tmp_path).keys == ["optimizer.lr"]


def test_users_text_stays_text(add, tmp_path):
    add(0.9, typed=["+note=x"], note="=1+1")
    add(0.8, note="a|<b>")
    table = report(tmp_path)
    assert "'=1+1" in saved(table.settings_table())
    assert "'+note=x" in saved(table.runs_table())
    assert r"a\|\<b\>" in table.text(markdown=True)


@pytest.mark.parametrize("name", ["nowhere", "2024_01_15", "1.10"])
def test_a_folder_without_runs_is_named_as_typed(tmp_path, name):
    assert f"no runs in {name}." in refusal("report", f"input={name}", cwd=tmp_path)


def test_a_strangers_folder_cannot_put_the_environment_in_the_table(add, tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", "secret")
    text = "${oc.env:TOKEN}"
    add(0.5, typed=[f"note={text}", "model=a"], model=text, note=text)
    add(0.5)
    table = report(tmp_path)
    written = table.text() + saved(table.runs_table()) + saved(table.settings_table())
    assert "secret" not in written
    assert f"note={text}" in written
