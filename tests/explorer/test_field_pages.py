"""The page for a model of series, and for a multi-label one."""

import pandas as pd
import pytest
import torch

from capsnet.analysis.regions import regional_votes
from tests import fields
from tests.commands import TINY, run
from tests.explorer.looking import act, shows
from tests.explorer.serving import subjects_of

pytestmark = pytest.mark.browser

QUICK = ["trainer.accelerator=cpu", "callbacks.dashboard.enabled=false", "logger=none"]
QUICK += [
    "data.batch_size=16",
    "trainer.max_epochs=1",
    "trainer.limit_train_batches=8",
    "test=false",
]
# Red less blue, along the top of a canvas: at the middle of each of some stretches.
WARMTH = """(canvas, count) => {
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, 1);
  const middles = Array.from({ length: count }, (_, at) => ((at + 0.5) * canvas.width) / count);
  return middles.map(Math.floor).map((x) => data[4 * x] - data[4 * x + 2]);
}"""


def trained(folder, path, *preset):
    run("train", *preset, *QUICK, f"data.path='{path}'", "hydra.run.dir=run", cwd=folder)
    return subjects_of(ckpt_path=str(folder / "run"))


def test_a_series_is_shown_with_the_stretches_that_voted(visit, tmp_path):
    (subject,) = trained(tmp_path, fields.write_series(tmp_path), "experiment=signals")
    page, examples = visit([subject]), subject.examples
    assert "takes series" in page.inner_text("#invitation")
    assert not page.is_visible("#upload")

    act(page, "click", "#collection .cards button >> nth=1")
    series = examples.split.images[examples.files.index(page.inner_text("#origin").split(" · ")[1])]
    scores = subject.model(series[None]).scores[0]
    shows(page, "#answer-view .bars .number", scores)
    votes = regional_votes(subject.model, series, int(scores.argmax()))[0]
    warmth = page.locator("[data-name=received] canvas").evaluate(WARMTH, len(votes))
    # The tints are rgb(255 157 20) and rgb(63 169 245), on paper of 0.96.
    expected = 0.96 * votes / votes.abs().max() * torch.where(votes > 0, 235, 182)
    torch.testing.assert_close(torch.tensor(warmth).float(), expected, atol=4, rtol=0)

    act(page, "click", "#routing-tab")
    shows(page, "#routing-view .bars .number", scores)
    assert page.locator(".bands rect").count() == len(votes)
    for view in "pose", "overlap":
        act(page, "click", f"#{view}-tab")
        assert "takes series" in page.inner_text(f"#{view}-view > .why")
    act(page, "click", "#mistakes-tab")
    wrong = (subject.model(examples.split.images).scores.argmax(1) != examples.split.labels).sum()
    story = page.inner_text("#mistakes-view .story")
    assert f"{len(examples)} series" in story
    assert f"with {wrong} mistake" in story


def test_a_multilabel_model_gives_the_answers_of_predict(visit, tmp_path):
    path = fields.write_marked_pictures(tmp_path)
    (subject,) = trained(tmp_path, path, *TINY, "data=folder")
    run("predict", "ckpt_path=run", "input=xrays", "output=a.csv", cwd=tmp_path)
    answers = pd.read_csv(tmp_path / "a.csv", keep_default_na=False)
    answers.index = answers.path.str[len("xrays/") :]
    page = visit([subject])
    for place in range(6):
        act(page, "click", f"#collection .cards button >> nth={place}")
        answer = answers.loc[page.inner_text("#origin").split(" · ")[1]]
        assert page.inner_text(".prediction strong") == (
            answer.label.replace("|", " + ") or "(none)"
        )
        assert page.is_visible(".prediction .unsure") == answer.unsure
        chance = page.inner_text(".prediction .detail").split()[-1].strip(">%")
        assert float(chance) == pytest.approx(100 * answer.probability, abs=0.02)

    act(page, "click", "#pose-tab")
    assert "multi-label" in page.inner_text("#pose-view > .why")
    act(page, "click", "#mistakes-tab")
    rows = pd.read_csv(tmp_path / "run/split.csv", keep_default_na=False).query("split == 'val'")
    pairs = zip(rows.label, answers.label[rows.source], strict=True)
    wrong = sum(set(truth.split("|")) != set(answer.split("|")) for truth, answer in pairs)
    assert f"with {wrong} mistake" in page.inner_text("#mistakes-view .story")
    assert not page.is_visible(".matrix")
