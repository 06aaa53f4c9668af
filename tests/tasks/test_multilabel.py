import numpy as np
import pytest
import torch
from sklearn import metrics as sk
from torch.nn.functional import binary_cross_entropy

from capsnet.errors import InputError
from capsnet.layers import Decoder
from capsnet.losses import CapsuleLoss, CrossEntropyLoss, SpreadLoss
from capsnet.tasks.metrics import ClassTotals, ValidationTotals
from capsnet.tasks.thresholds import Thresholds


def noisy(count=400):
    labels = torch.rand(count, 4) < torch.tensor([0.5, 0.3, 0.1, 0.05])
    return (2 * labels + torch.randn(count, 4) - 2).sigmoid(), labels


def totals_of(totals, scores, labels):
    for batch in zip(scores.split(64), labels.split(64), strict=True):
        totals.update(*batch, {})
    return totals.take()


def test_the_metrics_are_scikit_learns_at_the_thresholds_of_validation():
    totals, (scores, labels) = ClassTotals(), noisy()
    totals.calibration = Thresholds.fit(*noisy())
    results = totals_of(totals, scores, labels)
    answers = scores >= torch.tensor(totals.calibration.thresholds)
    assert not answers.equal(scores >= 0.5)
    assert results["exact_match"] == results["accuracy"] == sk.accuracy_score(labels, answers)
    for average in "micro", "macro":
        expected = sk.f1_score(labels, answers, average=average)
        assert results[f"{average}_f1"] == pytest.approx(expected)
    expected = sk.roc_auc_score(labels, scores, average=None)
    assert totals.by_class.columns["auroc"] == pytest.approx(expected)


def test_each_threshold_has_the_best_f1_and_validation_uses_it():
    scores, labels = noisy()
    scores = scores.round(decimals=2)  # with ties
    results, best = totals_of(totals := ValidationTotals(), scores, labels), []
    for each, marks, cut in zip(scores.T, labels.T, totals.fitted[0].thresholds, strict=True):
        precision, recall, _ = sk.precision_recall_curve(marks, each)
        best.append(np.max(2 * precision * recall / (precision + recall).clip(min=1e-9)))
        assert sk.f1_score(marks, each >= cut) == pytest.approx(best[-1])
    assert results["macro_f1"] == pytest.approx(np.mean(best))


def test_a_label_that_validation_hardly_has_takes_the_threshold_of_all():
    labels = torch.tensor([[1, 0]] * 12 + [[0, 0]] * 12).bool()
    fitted = Thresholds.fit(torch.where(labels, 0.4, 0.2), labels)
    assert fitted.thresholds == pytest.approx([0.3, 0.3])


def test_the_probabilities_are_those_that_drew_the_labels():
    scores = torch.rand(20000, 2).clamp(0.01, 0.99)
    chances = (2 * scores.logit() + torch.tensor([-1, 0.5])).sigmoid()
    fitted = Thresholds.fit(scores, torch.rand(20000, 2) < chances)
    assert [fitted.slope, *fitted.biases] == pytest.approx([2, -1, 0.5], abs=0.1)


def test_kappa_is_scikit_learns():
    labels = torch.randint(4, (300, 1)) % 3
    scores = torch.rand(300, 4).scatter_add(1, labels, torch.full((300, 1), 0.3))
    expected = sk.cohen_kappa_score(labels, scores.argmax(dim=1))
    assert totals_of(ClassTotals(), scores, labels)["kappa"] == pytest.approx(expected)


def test_the_losses_take_any_number_of_labels():
    scores = torch.tensor([[0.7, 0.3], [0.2, 0.6]])
    labels = torch.tensor([[True, True], [False, False]])
    both, none = 0.2**2 + 0.6**2, 0.5 * (0.1**2 + 0.5**2)  # by equation 4
    assert CapsuleLoss(0)(scores, labels, None, None)["loss"] == pytest.approx((both + none) / 2)
    weighted = CapsuleLoss(0, class_weights=[2, 4])(scores, labels, None, None)["loss"]
    assert weighted == pytest.approx((3 * both + none) / 2)
    expected = binary_cross_entropy(scores, labels.float(), reduction="sum") / 2
    assert CrossEntropyLoss()(scores, labels, None, None)["loss"] == pytest.approx(expected)
    with pytest.raises(InputError, match="loss=capsule"):
        SpreadLoss()(scores, labels, None, None)


def test_the_decoder_draws_the_labelled_capsules_together_and_no_other():
    decoder, capsules = Decoder(3, 4, (1, 5), [8]), torch.rand(1, 3, 4, requires_grad=True)
    drawn = decoder(capsules, torch.tensor([[True, False, True]]))
    drawn.sum().backward()
    assert drawn.shape == (1, 1, 1, 5)
    assert capsules.grad[0].any(dim=1).tolist() == [True, False, True]


def test_no_validation_example_lies_on_the_unsure_limit():
    scores = torch.rand(60, 3, generator=torch.Generator().manual_seed(0))
    fitted = Thresholds.fit(scores, scores > 0.5)
    chances = fitted.of_answers(scores, fitted.decide(scores))
    assert (chances / fitted.unsure_below - 1).abs().min() > 5e-6
    assert (chances < fitted.unsure_below).sum() == 2  # under 5% of the 60
