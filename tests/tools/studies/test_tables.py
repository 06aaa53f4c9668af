"""The intervals, the verdicts, and that the page agrees with the record."""

import random

import pytest
from scipy import stats

from capsnet.tools.studies.page import PAGE, RECORD, filled, tables_of
from capsnet.tools.studies.plot import leaderboard_plot
from capsnet.tools.studies.record import ORIGIN, Record
from capsnet.tools.studies.results import boards_of
from capsnet.tools.studies.study import Claim, StudySetting
from capsnet.tools.studies.tables import claims_table, interval, settings_table
from tests.tools.studies.fakes import runner, study


def recorded(study, home, **accuracies):
    trainer = runner(study, home, lambda keys: accuracies[keys["model"]][keys.get("seed", 0)])
    trainer.train()
    return trainer.record


def test_the_page_agrees_with_the_record():
    page = "".join(each.read_text(encoding="utf-8") for each in PAGE.parent.glob("*.md"))
    assert page.count("<!-- make results: ") == page.count("<!-- end -->") > 5
    assert filled(page, Record(RECORD)) == page, "Run make results."
    assert filled(page, Record(RECORD.with_name("none.csv"))) != page


def test_every_recorded_run_names_its_origin():
    rows = Record(RECORD).rows.values()
    assert rows
    assert all(row[name] for row in rows for name in ["overrides", *ORIGIN[1:]])
    assert not any(row["test/accuracy"] for row in rows if row["study"] == "tuning")


def test_the_interval_of_a_mean_is_students():
    # Tables give 4.303 for two degrees of freedom, and the standard deviation is 1.
    assert interval([1, 2, 3]) == pytest.approx((2, 4.303 / 3**0.5), abs=1e-3)
    assert interval([5]) == (5, None)


@pytest.mark.parametrize("seed", range(5))
def test_the_interval_of_a_difference_is_welchs(seed):
    draw = random.Random(seed)
    first, second = ([draw.gauss(0, s) for _ in range(draw.randint(2, 6))] for s in (1, 3))
    middle, margin = interval(first, second)
    expected = stats.ttest_ind(first, second, equal_var=False).confidence_interval()
    assert (middle - margin, middle + margin) == pytest.approx(expected)


def test_seeds_that_agree_exactly_have_no_spread():
    assert interval([90.0] * 3, [80.0] * 2) == (10, 0)
    assert interval([90.0] * 3, [90.0] * 3) == (0, 0)


# Each side's standard deviation is 1 point, so the margin is 2.776 · √(2/3) = 2.27 points.
@pytest.mark.parametrize(
    ("other", "verdict", "gain"),
    [
        (0.85, "**Yes**", "9.00 against 14.00 | **+5.00** (+2.73 to +7.27)"),
        (0.95, "**No, the reverse**", "9.00 against 4.00 | **−5.00** (−7.27 to −2.73)"),
        (0.89, "A gain above 3.27 is ruled out", "9.00 against 10.00 | +1.00 (−1.27 to +3.27)"),
    ],
)
def test_a_verdict_follows_its_interval(tmp_path, other, verdict, gain):
    claimed = study("x", "y", claims=[Claim("x wins", "x", "y")])
    claimed.settings["x"].published, claimed.settings["y"].published = 5.2, 8.1
    record = recorded(claimed, tmp_path, x=[0.9, 0.91, 0.92], y=[other + n / 100 for n in range(3)])
    assert claims_table([claimed], record).endswith(f"{verdict} | {gain} | +2.90 |")


def test_a_mean_on_a_rounding_tie_is_the_same_in_both_tables(tmp_path):
    claimed = study("x", "y", claims=[Claim("x wins", "x", "y")])
    record = recorded(claimed, tmp_path, x=[0.9] * 3, y=[0.8672, 0.86785, 0.8649])  # 13.335
    assert "| 13.34 ± " in settings_table(claimed, record)
    assert "10.00 against 13.34" in claims_table([claimed], record)


def test_one_seed_gives_no_verdict(tmp_path):
    claimed = study("x", "y", seeds=[0], claims=[Claim("x wins", "x", "y")])
    assert "Cannot tell" in claims_table([claimed], recorded(claimed, tmp_path, x=[0.9], y=[0.1]))


def test_a_mean_says_when_it_lacks_a_seed(tmp_path):
    both = study("x", "y")
    table = settings_table(both, recorded(both, tmp_path, x=[0.9, None, 0.9], y=[None] * 3))
    assert "| x | 1,234 | 10.00 ± 0.00 (2 of 3 seeds) | 10.00, 10.00 |" in table
    assert "| y | 1,234 | diverged |" in table


def test_a_verdict_says_when_it_lacks_a_seed(tmp_path):
    claimed = study("x", "y", claims=[Claim("x wins", "x", "y")])
    record = recorded(claimed, tmp_path, x=[0.9, None, 0.92], y=[0.5, 0.51, 0.52])
    assert "| 9.00 (2 of 3 seeds) against 49.00 |" in claims_table([claimed], record)


def test_only_a_count_is_rounded_to_a_whole_number(tmp_path):
    shown = study("x", columns={"ECE": "test/ece", "Steps": "train/steps"})
    record = recorded(shown, tmp_path, x=[0.9] * 3)
    record.update([row | {"test/ece": 0.0283, "train/steps": 1500} for row in record.rows.values()])
    assert settings_table(shown, record).endswith("| 0.0283 | 1,500 |")


def test_a_higher_published_accuracy_is_a_gain(tmp_path):
    claimed = study("x", "y", seeds=[0], claims=[Claim("x wins", "x", "y")], as_error=False)
    claimed.settings["x"].published, claimed.settings["y"].published = 90, 80
    record = recorded(claimed, tmp_path, x=[0.9], y=[0.9])
    assert claims_table([claimed], record).endswith("| +10.00 |")


def test_a_leaderboard_is_ranked_and_its_names_stay_text(tmp_path):
    board = study(control="x", as_error=False)
    board.settings = {"d/x": StudySetting("model=x"), "d/$[y]": StudySetting("model=y")}
    board.settings["d/z"] = StudySetting("model=z")
    record = recorded(board, tmp_path, x=[0.85, 0.86, 0.87], y=[0.9, 0.91, 0.92], z=[None] * 3)
    assert tables_of(board, record).splitlines()[-3:] == [
        r"| \$\[y\] | 1,234 | 91.00 ± 2.48 | **+5.00** (+2.73 to +7.27) |",
        "| x | 1,234 | 86.00 ± 2.48 |  |",
        "| z | 1,234 | diverged |  |",
    ]
    picture = leaderboard_plot(boards_of(board, record), {"d/x": 12})
    (axes,) = picture.axes
    assert [label.get_text() for label in axes.get_yticklabels()] == [r"\$[y]", "x", "z"]
    assert [bars[0].get_xdata()[0] for bars in axes.containers] == pytest.approx([91, 86])
    assert picture.png()
