import csv
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from omegaconf import OmegaConf

from capsnet.analysis.report import Report
from capsnet.analysis.sweep import sweep_plot
from capsnet.core.spreadsheet import write_csv
from capsnet.runs.folder import RunFolder
from tests.commands import refusal, run


def saved(rows):
    with tempfile.TemporaryDirectory() as folder:
        write_csv(Path(folder, "table.csv"), rows)
        return Path(folder, "table.csv").read_text(encoding="utf-8")


@pytest.fixture
def add(tmp_path):
    def add(accuracy, seed=0, typed=(), model="big", error=None, **config):
        folder = RunFolder(tmp_path / str(len(list(tmp_path.iterdir()))))
        hydra = {"runtime": {"choices": {"model": model}}}
        folder.save_config(OmegaConf.create({"seed": seed, **config}), hydra, list(typed))
        folder.update_record(status="failed" if error else "finished", seed=seed, error=error)
        folder.write_metrics({"test/accuracy": accuracy, "val/accuracy": accuracy / 2})

    return add


def report(folder):
    return Report(RunFolder.below(folder), ["test/accuracy", "absent"])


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


def test_a_warning_of_every_seed_stands_once_below_the_table(add, tmp_path):
    for seed, rounds in product([0, 1], [1, 3]):
        add(0.9, seed, rounds=rounds)
    for n, folder in enumerate(RunFolder.below(tmp_path)):
        folder.update_record(warnings=["The split *leaks*.", f"Only run {n} is odd."])
    assert report(tmp_path).text().count("Warning") == 1
    assert "Warning: The split \\*leaks\\*" in report(tmp_path).text(markdown=True)


@pytest.mark.parametrize("name", ["train/steps", "test/count"])
def test_large_counts_keep_every_digit(add, tmp_path, name):
    add(0.9)
    (folder,) = RunFolder.below(tmp_path)
    folder.write_metrics({name: 20622})
    assert "20,622" in Report([folder], [name]).text()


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


def test_folds_share_a_row_like_seeds(add, tmp_path):
    for fold, accuracy in enumerate([0.90, 0.92, 0.94]):
        add(accuracy, typed=["data.folds=3", f"data.fold={fold}"], data={"folds": 3, "fold": fold})
    table = report(tmp_path)
    header, _, row, *_ = table.text().splitlines()
    assert header.split() == ["runs", "seeds", "folds", "test/accuracy"]
    assert " ".join(row.split()) == "3 0 0 1 2 92.00% ± 2.00%"
    rows = csv.DictReader(saved(table.runs_table()).splitlines())
    assert [row["fold"] for row in rows] == ["0", "1", "2"]


def test_missing_and_repeated_folds_show(add, tmp_path):
    for seed, fold, error in (0, 0, None), (1, 0, None), (0, 2, None), (0, 1, "Killed"):
        add(0.9, seed, error=error, data={"folds": 3, "fold": fold})
    add(0.9, data={"folds": None, "fold": 0})
    table = report(tmp_path)
    rows = csv.DictReader(saved(table.settings_table()).splitlines())
    assert [row["folds"] for row in rows] == ["0×2 2×1 (only 2 of 3)", ""]
    assert table.text().splitlines()[-1].split()[:4] == ["3", "0", "1", "failed"]


def test_a_later_releases_keys_add_no_row_and_no_column(add, tmp_path):
    add(0.9, data={"path": "x"})
    add(0.8, seed=1, data={"path": "x", "folds": None, "fold": 0, "flip": False, "jitter": 0.0})
    table = report(tmp_path)
    assert table.setting.nunique() == 1
    assert table.settings_table()[0][:3] == ["runs", "seeds", "test/accuracy mean"]
    columns = "study folder overrides seed status commit epochs test/accuracy"
    assert table.runs_table()[0] == columns.split()


@pytest.mark.parametrize(("typed", "bias"), [(["+routing.bias=0"], 0), ([], 1)])
def test_a_key_that_was_added_by_hand_or_is_on_keeps_its_row(add, tmp_path, typed, bias):
    add(0.9)
    add(0.8, typed=typed, routing={"bias": bias})
    assert report(tmp_path).keys == ["routing.bias"]


def test_latex_has_no_command_of_the_users(add, tmp_path):
    for accuracy in 0.90, 0.92, 0.94:
        add(accuracy, my_note=r"[1] \input{x} 5% a_b & $#^~ <|> --")
    add(0.5, my_note="*\n\nb")
    _, begin, *rules, starred, row, bottom, end = report(tmp_path).latex().splitlines()
    assert (begin, bottom, end) == (r"\begin{tabular}{llll}", r"\bottomrule", r"\end{tabular}")
    assert rules[1].startswith(r" my\_note")
    assert starred.startswith(" {*} b")
    assert " ".join(row.split()) == (
        r"{[}1] \textbackslash{}input\{x\} 5\% a\_b \& \$\#\^{}\textasciitilde{} "
        r"\ensuremath{<}\textbar{}\ensuremath{>} -{}- & 3 & 0 0 0 & 92.00\% $\pm$ 2.00\% \\"
    )


def test_an_undefined_metric_is_left_out_of_the_mean(add, tmp_path):
    values = 0.9, 0.7, float("nan")
    for _ in values:
        add(0.9)
    for folder, value in zip(folders := RunFolder.below(tmp_path), values, strict=True):
        folder.write_metrics({"test/auroc": value})
    assert "80.00% ± 14.14%" in Report(folders, ["test/auroc"]).text()


def test_the_plot_has_a_line_for_each_value_of_the_other_key(add, tmp_path):
    for model, lr, step in product(["_big", "$small$"], [0.1, 0.001], range(3)):
        add(0.4 + lr + step / 25, step, model=model, lr=lr)
    picture = sweep_plot(report(tmp_path))
    (axes,) = picture.axes
    assert picture.texts[2].get_text() == "Validation split"
    assert (axes.get_xlabel(), axes.get_xscale()) == ("lr", "log")
    assert [text.get_text() for text in axes.get_legend().texts] == [r"\$small\$", "_big"]
    line, _, (bars,) = axes.containers[0]
    np.testing.assert_allclose(line.get_xydata().astype(float), [[0.001, 0.2205], [0.1, 0.27]])
    np.testing.assert_allclose(bars.get_segments()[1], [[0.1, 0.25], [0.1, 0.29]])
    assert len(axes.collections[1].get_offsets()) == 6


@pytest.mark.parametrize(
    ("values", "places"),
    [([1, 2, 5], [1, 2, 5]), ([0, 1e-4, 0.01], [0, 1, 2]), ([3, None, "猫"], [0, 1, 2])],
)
def test_values_are_numbers_on_the_axis_where_that_can_be_read(add, tmp_path, values, places):
    for value in values:
        add(0.5, key=value)
    picture = sweep_plot(report(tmp_path))
    assert list(picture.axes[0].containers[0][0].get_xdata()) == places
    assert picture.png()


def test_the_command_plots_several_settings_only(add, tmp_path):
    add(0.9, lr=1)
    assert "There is no plot" in run("report", "input=.", "format=pdf", cwd=tmp_path).stdout
    assert {path.name for path in tmp_path.glob("*.*")} == {
        *("report.md", "report.csv", "report.tex", "runs.csv")
    }
    add(0.8, lr=2)
    assert "val/accuracy" in refusal("report", "input=.", "plot_metric=val/f", cwd=tmp_path)
    assert "format must" in refusal("report", "input=.", "format=jpg", cwd=tmp_path)
    run("report", "input=.", "format=svg", "plot_metric=test/accuracy", cwd=tmp_path)
    assert "Test split" in (tmp_path / "sweep.svg").read_text(encoding="utf-8")


def test_neither_the_tables_nor_the_plot_load_torch():
    code = "import sys, capsnet.cli.report, capsnet.analysis.sweep; exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
