import numpy as np
import pytest
import torch

from capsnet.data import MultiMNISTDataModule, SampleDataModule
from capsnet.data.batches import Sampling

LABELS = torch.tensor([0] * 100 + [1] * 16 + [2] * 4)


@pytest.mark.parametrize(
    ("balance", "counts"), [(0, [100, 16, 4]), (0.5, [75, 30, 15]), (1, [40] * 3), (True, [40] * 3)]
)
def test_classes_are_drawn_by_a_power_of_their_size(balance, counts):
    for seed in range(5):
        rows = torch.from_numpy(Sampling(balance).order(LABELS, np.random.default_rng(seed)))
        assert LABELS[rows].bincount().tolist() == counts
        for label in range(3):  # and within a class, no image comes twice before all came once
            times = rows.bincount(minlength=len(LABELS))[label == LABELS]
            assert times.max() - times.min() <= 1


def test_classes_below_the_floor_keep_their_proportions():
    rows = Sampling(1, 180, balance_floor=25).order(LABELS, np.random.default_rng(0))
    assert LABELS[rows].bincount().tolist() == [100, 64, 16]  # 100/100 : 16/25 : 4/25


def test_epochs_leave_out_other_images_of_a_large_class():
    orders = [Sampling(1).order(LABELS, np.random.default_rng(seed)) for seed in range(20)]
    assert len(set(np.concatenate(orders))) == len(LABELS)


def test_a_small_set_is_repeated_with_new_augmentation():
    data = SampleDataModule(batch_size=500, min_epoch_size=2 * len(SampleDataModule().splits.train))
    rows, draws = map(torch.cat, zip(*data.train_dataloader().plan(), strict=True))
    assert rows.bincount().unique().tolist() == [2]
    assert len(draws.unique(dim=0)) == len(draws)


def test_pairs_are_sampled_too():
    data = MultiMNISTDataModule("unused", sample=True, batch_size=100, min_epoch_size=10_000)
    assert len(data.train_dataloader()) == 100
