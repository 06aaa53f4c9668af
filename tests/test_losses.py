import math

import pytest
import torch

from capsnet.errors import InputError
from capsnet.losses import CapsuleLoss, CrossEntropyLoss, SpreadLoss, margin_loss, spread_loss


def test_margin_loss_is_zero_beyond_both_margins():
    assert margin_loss(torch.tensor([[0.95, 0.05, 0.0]]), torch.tensor([[1, 0, 0]])) == 0


def test_margin_loss_with_two_classes_present():
    lengths, present = torch.tensor([[0.6, 0.8, 0.3]]), torch.tensor([[True, True, False]])
    assert margin_loss(lengths, present) == pytest.approx(0.3**2 + 0.1**2 + 0.5 * 0.2**2)


def test_margin_loss_refuses_class_indices():
    with pytest.raises(InputError, match=r"\[4, 4\], not \[4\]"):
        margin_loss(torch.rand(4, 4), torch.arange(4))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_losses_are_fp32_in_reduced_precision(dtype):
    scores, labels = torch.full((128, 10), 0.5, dtype=dtype), torch.zeros(128, 1, dtype=torch.long)
    drawn = torch.ones(128, 1, 1, 28, 28, dtype=dtype)  # the sum is past fp16's largest number
    terms = CapsuleLoss()(scores, labels, drawn, torch.zeros_like(drawn))
    assert {term.dtype for term in terms.values()} == {torch.float32}
    assert terms["loss"] == pytest.approx(0.88 + 0.0005 * 784)


@pytest.mark.parametrize("scores", [[0.5, 0.25, 0.25], [0.9, 0.45, 0.45]], ids=["cnn", "lengths"])
def test_cross_entropy_rewards_a_share_of_the_scores(scores):
    terms = CrossEntropyLoss()(torch.tensor([scores]), torch.tensor([[0, 2]]), None, None)
    assert terms["loss"] == pytest.approx((math.log(2) + math.log(4)) / 2)


def test_the_spread_loss_leaves_out_the_true_classes():
    scores = torch.tensor([[0.6, 0.5, 0.7]] * 2)
    assert spread_loss(scores, torch.tensor([[0], [0]]), 0.2).item() == pytest.approx(
        0.1**2 + 0.3**2
    )
    both = spread_loss(scores, torch.tensor([[0, 1]] * 2), 0.2)
    assert both.item() == pytest.approx(0.3**2 + 0.4**2)


def test_the_spread_margin_follows_the_progress_in_training_alone():
    loss, scores, labels = SpreadLoss(), torch.full((1, 2), 0.5), torch.tensor([[1]])
    for loss.progress, margin in (0, 0.2), (0.5, 0.55), (1, 0.9):
        assert loss.train()(scores, labels, None, None)["loss"].item() == pytest.approx(margin**2)
        assert loss.eval()(scores, labels, None, None)["loss"].item() == pytest.approx(0.9**2)


def test_cross_entropy_adds_the_weighted_reconstruction():
    loss, drawn = CrossEntropyLoss(reconstruction_weight=0.5), torch.ones(1, 1, 1, 2, 2)
    terms = loss(torch.tensor([[0.1, 0.3]]), torch.tensor([[1]]), drawn, 0 * drawn)
    assert list(terms) == loss.terms
    assert terms["loss"].item() == pytest.approx(-math.log(0.75) + 0.5 * 4)
