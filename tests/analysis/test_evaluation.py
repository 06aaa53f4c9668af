import pytest
import torch
from torch import nn
from torchmetrics.functional import classification

from capsnet.analysis.evaluation import score
from capsnet.core.spreadsheet import write_csv
from capsnet.data import Batch
from capsnet.models import Output


class Echo(nn.Module):
    """Takes its input for its scores."""

    def __init__(self):
        super().__init__()
        self.unused = nn.Parameter(torch.zeros(1))

    def forward(self, scores):
        return Output(scores, scores)


def always_the_first(names, labels):
    return score(Echo(), [Batch.of(torch.eye(2)[0 * labels], labels)], names)


def test_the_figures_are_those_of_torchmetrics():
    scores, labels = torch.rand(103, 4), torch.randint(4, (103,))
    batches = map(Batch.of, scores.split(10), labels.split(10))
    result = score(Echo(), batches, "abcd")

    assert torch.equal(
        result.by_class.confusion, classification.multiclass_confusion_matrix(scores, labels, 4)
    )
    accuracy = classification.multiclass_accuracy(scores, labels, 4, average="micro")
    metrics = result.metrics()
    assert (metrics["count"], metrics["accuracy"]) == (103, pytest.approx(accuracy.item()))
    columns = {name: values for name, *values in zip(*result.tables["classes"], strict=True)}
    assert columns["count"] == labels.bincount().tolist()
    for name, function in ("recall", "recall"), ("precision", "precision"), ("f1", "f1_score"):
        expected = getattr(classification, f"multiclass_{function}")(scores, labels, 4, None)
        assert columns[name] == pytest.approx(expected.tolist())


@pytest.mark.parametrize(("correct", "count"), [(81, 263), (0, 20), (580, 580)])
def test_the_interval_is_wilsons(correct, count):
    z, p = 1.959964, correct / count
    half = z * (p * (1 - p) / count + z**2 / (4 * count**2)) ** 0.5
    expected = [(p + z**2 / (2 * count) + d) / (1 + z**2 / count) for d in (-half, half)]
    metrics = always_the_first("ab", (torch.arange(count) >= correct).long()).metrics()
    assert [metrics["accuracy_low"], metrics["accuracy_high"]] == pytest.approx(expected, abs=1e-6)


def test_two_objects_are_right_in_either_order_and_a_miss_is_paired_with_the_wrong_answer():
    scores = torch.tensor([[0.8, 0.9, 0.1], [0.9, 0.1, 0.8]])
    result = score(Echo(), [Batch(scores, torch.tensor([[0, 1], [1, 0]]), None)], "abc")
    assert result.metrics()["accuracy"] == 0.5
    assert result.by_class.confusion.tolist() == [[2, 0, 0], [0, 1, 1], [0, 0, 0]]


def test_names_stay_text_and_an_absent_class_has_no_recall(tmp_path):
    result = always_the_first(["007", "=1e3"], torch.zeros(3).long())
    write_csv(tmp_path / "both.csv", result.tables["classes"] + result.tables["confusion"])
    lines = (tmp_path / "both.csv").read_bytes().splitlines()
    assert lines[1:3] == [b"007,3,1.0,1.0,1.0,", b"'=1e3,0,,,,"]
    assert lines[3] == b"true \\ answer,007,'=1e3"
    printed = str(always_the_first(["007", "1e3"], torch.zeros(3).long()))
    assert printed.count("007") == printed.count("1e3") == 3
