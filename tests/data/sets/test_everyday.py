import pytest
import torch

from capsnet import load
from capsnet.data import EverydayMNISTDataModule, MNISTDataModule, SampleDataModule, Splits
from capsnet.data.sets import everyday
from capsnet.tasks.task import MULTICLASS


@pytest.fixture
def data(monkeypatch):
    sample = SampleDataModule().splits
    plain = Splits(sample.train[:400], sample.val, sample.test, sample.class_names)
    monkeypatch.setattr(MNISTDataModule, "read", lambda _: plain)
    monkeypatch.setattr(everyday, "PRINTS", 1)
    monkeypatch.setattr(everyday, "WITH_A_LINE", 0)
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
