import pytest
import torch

from capsnet import load
from capsnet.data import EverydayMNISTDataModule, MNISTDataModule, SampleDataModule, Splits
from capsnet.data.sets import everyday
from capsnet.data.transforms import shift
from capsnet.tasks.task import MULTICLASS


@pytest.fixture
def data(monkeypatch):
    sample = SampleDataModule().splits
    plain = Splits(sample.train[:400], sample.val, sample.test, sample.class_names)
    monkeypatch.setattr(MNISTDataModule, "read", lambda _: plain)
    monkeypatch.setattr(everyday, "PRINTS", 1)
    return EverydayMNISTDataModule(batch_size=400, shift=0)


def test_the_prints_show_their_labels_and_are_for_training_alone(data):
    prints = data.splits.train[-10 * len(everyday.FONTS) :]
    answers = load()(prints.images / 255).scores.argmax(dim=1)
    assert (answers == prints.labels).float().mean() > 0.95
    assert torch.equal(data.splits.val.images, SampleDataModule().splits.val.images)


def test_an_example_is_one_digit_named_twice_or_the_sum_of_two(data):
    images, labels, targets = next(iter(data.train_dataloader()))
    paired = labels[:, 0] != labels[:, 1]
    assert paired.float().mean() == pytest.approx(everyday.PAIRED, abs=0.08)
    assert torch.equal(images[paired], targets[paired].sum(dim=1).clamp(max=1))
    assert all(torch.equal(images[~paired], each) for each in targets[~paired].unbind(dim=1))
    known = {each.numpy().tobytes() for each in data.splits.train.images / 255}
    assert all(each.numpy().tobytes() in known for each in images[~paired])


def test_a_label_named_twice_must_still_come_first():
    scores = torch.tensor([[0.9, 0.5, 0.1]]).expand(3, -1)
    found = MULTICLASS.found(scores, torch.tensor([[0, 0], [1, 1], [1, 0]]))
    assert found.all(dim=1).tolist() == [True, False, True]


def test_the_shipped_weights_find_both_of_two_overlaid_digits():
    digits = SampleDataModule().splits.test
    labels = torch.stack([digits.labels[:300], digits.labels[300:600]], dim=1)
    offsets = torch.tensor([[0, -3], [0, 3]]).repeat_interleave(300, dim=0)
    both = shift(digits.images[:600] / 255, offsets, 3).unflatten(0, (2, -1)).sum(dim=0)
    found = MULTICLASS.found(load()(both.clamp(max=1)).scores, labels).all(dim=1)
    assert found[labels[:, 0] != labels[:, 1]].float().mean() > 0.85
