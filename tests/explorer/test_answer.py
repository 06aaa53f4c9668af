"""The Answer view tells a probability from a length, and is unsure as the model's data say."""

import pytest
import torch
from playwright.sync_api import expect

from capsnet.explorer.subject import Subject
from capsnet.models import Output
from capsnet.runs.checkpoint import Checkpoint
from capsnet.tasks.calibration import Calibration
from tests.explorer.pen import draw, settle

pytestmark = pytest.mark.browser


class Fixed(torch.nn.Linear):
    """Gives class 0 this score, and each of the other nine 0.01."""

    def __init__(self, score):
        super().__init__(1, 1)
        self.score = score

    def forward(self, images):
        scores = torch.tensor([self.score] + [0.01] * 9).repeat(len(images), 1)
        return Output(scores, scores[..., None])


def power(exponent, unsure_below):
    """Probabilities in proportion to that power of the scores."""
    return Calibration([0.0, exponent, 0.0], unsure_below, images=100)


# A score and a calibration; the probability, the number that is called unsure, and the limit.
CASES = [
    (0.31, power(1.0, 0.6), "77.50%", None, "60.00%"),  # 0.31 / (0.31 + 9 · 0.01)
    (0.91, power(1.0, 0.95), "91.00%", "probability", "95.00%"),
    (0.91, power(9.0, 0.95), ">99.99%", None, "95.00%"),
    (0.31, None, None, "score", None),
    (0.91, None, None, None, None),
]


def test_each_model_shows_its_own_probability_and_limit(visit):
    description = Checkpoint.read().description
    page = visit([Subject(str(case), Fixed(case[0]), description, case[1]) for case in CASES])
    draw(page, "1")
    settle(page)
    for at, (score, _, probability, unsure, limit) in enumerate(CASES):
        card, readout = (page.locator(each).nth(at) for each in ("article", ".prediction"))
        title = f"Probability {probability}" if probability else "No probability"
        expect(card.locator(".measures strong")).to_have_text([f"Score {score:.3f}", title])
        expect(card.locator("[data-name=probability]")).to_contain_text(
            f"unsure under {limit}" if limit else "capsnet-calibrate"
        )
        for name in "score", "probability":
            assert card.locator(f"[data-name={name}] .unsure").is_visible() == (name == unsure)
        assert readout.locator(".unsure").is_visible() == bool(unsure)
        lines = [f"score {score:.3f}"] + [f"probability {probability}"] * bool(probability)
        assert readout.locator(".detail").inner_text().splitlines() == lines
