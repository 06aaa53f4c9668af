import math

import pytest
import torch

from capsnet.losses import CrossEntropyLoss
from capsnet.tasks.metrics import Totals, answers_for

SCORES = torch.tensor([[0.1, 0.2, 0.3, 0.4]] * 4)
LABELS = torch.tensor([[2, 3], [0, 3], [2, 1], [1, 0]])  # both found, one, one, and neither


def test_a_right_answer_takes_its_labels_place():
    assert answers_for(SCORES, LABELS).tolist() == [[2, 3], [2, 3], [2, 3], [3, 2]]


def test_an_image_is_right_only_if_both_objects_are():
    totals = Totals(["loss"])
    totals.update(SCORES, LABELS, {"loss": torch.tensor(1.0)})
    assert totals.take() == {"accuracy": 1 / 4, "object_accuracy": 4 / 8, "count": 4, "loss": 1}


def test_cross_entropy_weighs_an_images_labels_alike():
    loss = CrossEntropyLoss()(SCORES[:1], LABELS[:1], None, torch.empty(0))["loss"]
    assert loss.item() == pytest.approx(-(math.log(0.3) + math.log(0.4)) / 2)
