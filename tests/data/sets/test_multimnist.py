from collections import Counter

import pytest
import torch
from torch.testing import assert_close

from capsnet.data import MultiMNISTDataModule, SampleDataModule
from capsnet.data.sets.multimnist import Partners
from capsnet.data.transforms import free_margins, to_bytes


@pytest.fixture(scope="module")
def data():
    return MultiMNISTDataModule("unused", sample=True, batch_size=500)


def by_ink(images):
    """Each image's bytes without its black margins, which no shift changes, and its corner."""
    for image, (top, left), (bottom, right) in zip(images, *free_margins(images), strict=True):
        ink = image[0, top : image.shape[1] - bottom, left : image.shape[2] - right]
        yield ink.numpy().tobytes(), (int(top), int(left))


def test_each_image_of_another_class_is_as_likely_a_partner():
    labels = torch.tensor([3, 0, 3, 1, 0, 3])
    draws = (torch.arange(60) + 0.5) / 60
    for row, label in enumerate(labels):
        others = (labels != label).nonzero()[:, 0].tolist()
        picked = Partners(labels)(torch.full([60], row), draws)
        assert Counter(picked.tolist()) == dict.fromkeys(others, 60 // len(others))


@pytest.mark.parametrize("name", ["train", "val", "test"])
def test_a_pair_is_two_shifted_digits_of_its_own_split(data, name):
    images, labels, parts = next(iter(getattr(data, f"{name}_dataloader")()))
    assert images.shape == (500, 1, 36, 36)
    assert (labels[:, 0] != labels[:, 1]).all()
    assert_close(images, parts.sum(dim=1).clamp(max=1))

    digits = getattr(SampleDataModule().splits, name)
    known = {
        ink: (label, corner)
        for (ink, corner), label in zip(by_ink(digits.images), digits.labels, strict=True)
    }
    shifts = set()
    for (ink, corner), label in zip(
        by_ink(to_bytes(parts.flatten(0, 1))), labels.flatten(), strict=True
    ):
        assert known[ink][0] == label
        shifts.add(tuple(now - 4 - then for now, then in zip(corner, known[ink][1], strict=True)))
    assert shifts == {(y, x) for y in range(-4, 5) for x in range(-4, 5)}


def test_training_pairs_are_new_in_each_epoch(data):
    loader = data.train_dataloader()
    first, second = (
        Counter(tuple(pair) for batch in loader for pair in batch.labels.tolist()) for _ in range(2)
    )
    assert first != second


def test_the_test_pairs_ignore_the_seed_and_the_augmentation(data):
    other = MultiMNISTDataModule("unused", sample=True, seed=5, shift=1, rotate=10)
    assert len(data.splits.test) == 2 * len(SampleDataModule().splits.test)
    assert torch.equal(other.splits.test.images, data.splits.test.images)
