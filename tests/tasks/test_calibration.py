import math

import pytest
import torch
from torchmetrics.functional.classification import binary_calibration_error

from capsnet.tasks.calibration import Calibration, is_unsure
from capsnet.tasks.metrics import ClassTotals

# What each kind of model would make of the true logits.
SCORES = {
    "too sure a softmax": lambda z: (3 * z).softmax(dim=1),
    "lengths": lambda z: (z / 3 - 1).sigmoid(),
    "activations all near a half": lambda z: (z / 500).sigmoid(),
    "logits": lambda z: 20 * z,
}


def drawn(count, classes=6, objects=1, seed=0):
    """Logits, and labels that follow their softmax."""
    generator = torch.Generator().manual_seed(seed)
    logits = 2.5 * torch.randn(count, classes, generator=generator)
    return logits, logits.softmax(dim=1).multinomial(objects, generator=generator)


def totals_of(calibration, scores, labels):
    totals = ClassTotals(sync_on_compute=False)
    totals.calibration = calibration
    for batch in zip(scores.split(700), labels.split(700), strict=True):
        totals.update(*batch, {})
    return totals.take()


@pytest.mark.parametrize("kind", SCORES)
def test_the_fit_finds_the_true_probabilities_behind_any_scores(kind):
    (logits, labels), (new, _) = drawn(8000), drawn(500, seed=1)
    fitted = Calibration.fit(SCORES[kind](logits), labels)
    found = fitted.probabilities(SCORES[kind](new))
    assert (found - new.softmax(dim=1)).abs().mean() < 0.004
    assert found.argmax(dim=1).equal(new.argmax(dim=1))


def test_the_probabilities_follow_the_formula():
    scores, (a, b, c) = [0.9, 0.5, 0.2, 0.1], (2, 0.5, 0.25)
    odds = [math.exp(a * s) * s**b / (1 - s) ** c for s in scores]
    calibration = Calibration([a, b, c], 0.5, 1)
    one, two = (calibration.probabilities(torch.tensor([scores]), k)[0].tolist() for k in (1, 2))
    assert one == pytest.approx([each / sum(odds) for each in odds])
    assert two[:2] == pytest.approx([each / (each + sum(odds[2:])) for each in odds[:2]])


def test_the_error_is_that_of_torchmetrics():
    logits, labels = drawn(3000)
    scores = logits.softmax(dim=1)
    chances, answers = (0.5 * logits).softmax(dim=1).max(dim=1)
    expected = binary_calibration_error(chances, answers == labels[:, 0], n_bins=15).item()
    found = totals_of(Calibration([0, 0.5, 0], 0.5, 1), scores, labels)["ece"]
    assert found == pytest.approx(expected, abs=1e-5)
    assert "ece" not in totals_of(None, scores, labels)


def test_each_of_two_objects_gets_a_probability_that_holds():
    generator = torch.Generator().manual_seed(0)
    labels = torch.rand(8000, 10, generator=generator).argsort(dim=1)[:, :2]
    present = torch.zeros(8000, 10).scatter(1, labels, 1)
    scores = (2.5 * present - 2 + torch.randn(8000, 10, generator=generator)).sigmoid()
    found = totals_of(Calibration.fit(scores[:4000], labels[:4000]), scores[4000:], labels[4000:])
    assert found["object_accuracy"] < 0.9
    assert found["ece"] < 0.03


@pytest.mark.parametrize("count", [1, 10, 100])
def test_a_small_validation_with_no_mistake_makes_no_answer_certain(count):
    scores = torch.tensor([[0.9, 0.1, 0.1]]).expand(count, -1)
    fitted = Calibration.fit(scores, torch.zeros(count, 1, dtype=torch.long))
    laplace = (count + 1) / (count + 2)
    assert fitted.probabilities(scores)[0, 0].item() == pytest.approx(laplace, abs=1e-3)


@pytest.mark.parametrize("kind", SCORES)
def test_one_right_answer_in_twenty_is_unsure_whatever_the_scores(kind):
    logits, _ = drawn(4000)
    labels = (8 * logits).softmax(dim=1).multinomial(1, generator=torch.Generator().manual_seed(1))
    scores, right = SCORES[kind](logits), logits.argmax(dim=1) == labels[:, 0]
    unsure = is_unsure(scores, 1, Calibration.fit(scores, labels))
    assert unsure[right].float().mean() == pytest.approx(0.05, abs=0.002)
    assert unsure[~right].float().mean() > 0.5


@pytest.mark.parametrize("scores", [torch.zeros(600, 4), drawn(600, 4, seed=2)[0].sigmoid()])
def test_a_model_that_knows_nothing_says_so(scores):
    fitted = Calibration.fit(scores, drawn(600, 4)[1])
    assert fitted.probabilities(scores).amax(dim=1).mean() == pytest.approx(0.25, abs=0.03)
    assert is_unsure(scores, 1, fitted).all()


def test_scores_of_exactly_zero_and_one_give_numbers_and_nan_gives_no_fit():
    scores, labels = torch.eye(3).repeat(10, 1), torch.arange(3).repeat(10)[:, None]
    labels[0] = 1
    assert 0.9 < Calibration.fit(scores, labels).probabilities(scores)[1, 1] < 0.97
    scores[0, 0] = math.nan
    assert Calibration.fit(scores, labels) is None
