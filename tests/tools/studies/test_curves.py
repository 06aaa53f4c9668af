"""The curves that capsnet-robustness adds to a study's runs."""

import shutil

import pytest

from capsnet.errors import InputError
from capsnet.tools.studies.page import RECORD
from capsnet.tools.studies.plot import plot_of
from capsnet.tools.studies.record import Record
from capsnet.tools.studies.results import results_of
from capsnet.tools.studies.runner import Runner
from capsnet.tools.studies.study import Claim, Study, StudySetting
from capsnet.tools.studies.tables import claims_table, curves_table, settings_table
from tests.commands import TINY
from tests.tools.studies.fakes import runner, study


def attacked(home, **options):
    chosen = study("x", "y", robustness="curves=pgd", **options)
    made = runner(
        chosen, home, lambda keys: {"x": 0.9, "y": 0.8}[keys["model"]] + keys["seed"] / 50
    )
    made.train()
    assert made.add_curves() == 6
    return made


def test_a_point_is_a_column_a_claim_a_table_and_a_plot(tmp_path):
    claims = [Claim("x holds out", "x", "y", "pgd@0.1")]
    made = attacked(tmp_path, claims=claims, columns={"PGD": "pgd@0.1"}, as_error=False)
    chosen, record = made.study, Record(made.record.path)
    assert settings_table(chosen, record).endswith("| 80.00, 82.00, 84.00 | 41.00 |")
    # Each side's standard deviation is 1 point, so the margin is 2.776 · √(2/3) = 2.27 points.
    verdict = "**Yes** | 54.00 against 59.00 | **+5.00** (+2.73 to +7.27) |"
    assert claims_table([chosen], record).endswith(verdict)
    table = curves_table(chosen, record, ["pgd", "pgd/undetected"])
    assert "| x | `pgd` | 90.0, 92.0, 94.0 | 45.0, 46.0, 47.0 |" in table
    assert "| y | `pgd/undetected` |  | 25.0, 25.0, 25.0 |" in table
    (axes,) = plot_of(chosen, record).axes
    assert [line.get_ydata()[1] for line in axes.lines] == [0.45, 0.46, 0.47, 0.4, 0.41, 0.42]


def test_curves_are_made_again_only_for_other_keys_or_another_run(tmp_path):
    made = attacked(tmp_path)
    assert made.add_curves() == 0
    made.study.robustness = "curves=pgd steps=9"
    assert plot_of(made.study, made.record) is None
    assert made.add_curves() == 6
    again = runner(made.study.only("y"), tmp_path, lambda keys: 0.5)
    again.forget()
    assert again.train() == again.add_curves() == 3
    assert results_of(made.study, again.record)["y"].values("pgd@0.1") == [25] * 3


def test_curves_outlive_the_folders_but_new_ones_need_them(tmp_path):
    made = attacked(tmp_path)
    shutil.rmtree(made.home)
    assert made.add_curves() == 0
    made.study.robustness = "curves=fgsm"
    with pytest.raises(InputError, match="need its checkpoint"):
        made.add_curves()


def test_a_point_that_no_curve_has_is_refused_and_the_curves_are_kept(tmp_path):
    with pytest.raises(InputError, match=r"shows pgd@0.2, but its curves have only pgd@0, pgd@0.1"):
        attacked(tmp_path, columns={"PGD": "pgd@0.2"})
    assert runner(study("x", "y", robustness="curves=pgd"), tmp_path).add_curves() == 0


def test_a_spoilt_point_is_refused(tmp_path):
    path = attacked(tmp_path).record.curves.path
    path.write_text(path.read_text(encoding="utf-8").replace(":0.45", ":high"), encoding="utf-8")
    with pytest.raises(InputError, match=r"has the point '0.1:high'"):
        attacked(tmp_path)


def test_a_real_run_gets_the_commands_curves(tmp_path):
    keys = "curves=[fgsm,detector] epsilons=0.5 steps=1 restarts=0 max_images=500"
    chosen = Study("real", " ".join(TINY), {"x": StudySetting()}, seeds=[0], robustness=keys)
    made = Runner(chosen, Record(tmp_path / "runs.csv"), tmp_path / "runs")
    assert made.train() == made.add_curves() == 1
    (curves,) = results_of(chosen, made.record)["x"].curves
    assert list(curves["fgsm"]) == [0, 0.5]
    assert curves["adaptive/false_alarms"] == {0.5: 0.05}  # of the whole validation split


def test_the_page_has_every_seeds_attacks():
    results = results_of(Study.load("attacks"), Record(RECORD))
    seeds = {name: len(each.values("pgd@0.1")) for name, each in results.items()}
    assert seeds == {"capsnet": 3, "cnn": 3}
