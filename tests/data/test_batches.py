import math
from copy import deepcopy

import pytest
import torch
from lightning import Trainer
from torch.testing import assert_close

from capsnet.data import ImageDataModule, SampleDataModule, Split, Splits
from capsnet.data.batches import EvaluationBatches, TrainingBatches
from capsnet.data.transforms import Augmentation, shift, warp
from capsnet.errors import InputError


@pytest.fixture
def split():
    return Split(torch.randint(1, 256, (101, 2, 7, 9), dtype=torch.uint8), torch.arange(101))


def batches(split, seed=0, epoch=0, done=0, **share):
    return list(TrainingBatches(split, 12, Augmentation(), seed, lambda: (epoch, done), **share))


def test_each_image_moves_by_its_own_offset_with_zero_fill():
    images, offsets = torch.rand(20, 2, 5, 6), torch.randint(-2, 3, (20, 2))
    expected = torch.zeros_like(images)
    for index, (down, right) in enumerate(offsets.tolist()):
        for y in range(max(down, 0), 5 + min(down, 0)):
            for x in range(max(right, 0), 6 + min(right, 0)):
                expected[index, :, y, x] = images[index, :, y - down, x - right]
    assert torch.equal(shift(images, offsets, 2), expected)


def test_all_shifts_up_to_the_limit_occur():
    dots = torch.zeros(500, 1, 9, 9)
    dots[..., 4, 4] = 1
    moved = Augmentation(shift=2)(dots, torch.rand(500, Augmentation().draws))
    offsets = {(y - 4, x - 4) for *_, y, x in moved.nonzero().tolist()}
    assert offsets == {(y, x) for y in range(-2, 3) for x in range(-2, 3)}


@pytest.mark.parametrize(
    ("amounts", "lands"),
    [((math.pi / 2, 1, 1, 0), (-1, 2)), ((0, 2, 1, 0), (2, 2)), ((0, 1, 1, 1), (2, -1))],
    ids=["turn", "stretch", "shear"],
)
def test_a_warp_takes_a_dot_where_geometry_says(amounts, lands):
    image = torch.zeros(1, 1, 9, 13)
    image[..., 4 + 2, 6 + 1] = 1  # two below the centre and one to its right
    warped = warp(image, *torch.tensor(amounts, dtype=torch.float32)[:, None])
    assert_close(warped[0, 0, 4 + lands[0], 6 + lands[1]], torch.tensor(1.0))


def test_a_shift_within_the_frame_loses_nothing_and_reaches_each_edge():
    blocks = torch.zeros(500, 1, 9, 9)
    blocks[..., 1:4, 5:7] = 1
    moved = Augmentation(shift=8, keep_in_frame=True)(blocks, torch.rand(500, 6))
    assert (moved.sum(dim=(1, 2, 3)) == 6).all()
    assert moved.amax(dim=0).all()


def test_erasing_blackens_one_whole_square():
    erased = Augmentation(shift=0, erase=4)(torch.ones(300, 1, 7, 9), torch.rand(300, 9)) == 0
    assert (erased.sum(dim=(1, 2, 3)) == 16).all()
    assert (erased.any(dim=2).sum(dim=2) == 4).all()
    assert erased.any(dim=0).all()


def test_squeezing_only_narrows_and_by_its_pixels_at_most():
    squeezed = Augmentation(shift=0, squeeze=7)(torch.ones(300, 1, 28, 28), torch.rand(300, 9))
    widths = squeezed.sum(dim=3)
    assert_close(widths, widths[..., :1].expand_as(widths), atol=1e-3, rtol=0)
    assert (widths.min(), widths.max()) == pytest.approx((21, 28), abs=0.3)


@pytest.mark.parametrize("others", [{}, {"normal": True}, {"squeeze": 3}])
def test_the_unwarped_share_stays_as_it_was(others):
    some = Augmentation(shift=0, rotate=30, stretch=0.2, shear=0.2, unwarped=0.25, **others)
    images = torch.rand(2000, 1, 8, 8)
    change = (some(images, torch.rand(2000, some.draws)) - images).abs().amax(dim=(1, 2, 3))
    assert (change < 1e-5).float().mean() == pytest.approx(0.25, abs=0.04)


def test_normal_amounts_have_their_limit_at_three_deviations():
    dots = torch.zeros(4000, 1, 25, 25)
    dots[..., 12, 12] = 1
    places = Augmentation(shift=12, normal=True)(dots, torch.rand(4000, 6)).nonzero()[:, 2:].float()
    assert (places.mean(), places.std()) == pytest.approx((12, 25 / 6), abs=0.15)


def test_an_epoch_has_full_batches_of_different_images(split):
    epoch = batches(split)
    assert len(torch.cat([batch.labels for batch in epoch]).unique()) == 96
    assert {batch.images.shape for batch in epoch} == {(12, 2, 7, 9)}
    assert torch.equal(epoch[0].targets[:, 0], epoch[0].images)


@pytest.mark.parametrize("other", [{"seed": 1}, {"epoch": 1}])
def test_the_order_follows_the_seed_and_the_epoch(split, other):
    assert not torch.equal(batches(split)[0].labels, batches(split, **other)[0].labels)


def test_skipping_ahead_gives_the_same_batches(split):
    assert_close(batches(split, epoch=2, done=5), batches(split, epoch=2)[5:], rtol=0, atol=0)


@pytest.mark.parametrize("ranks", [2, 3])
def test_ranks_share_the_images_and_shifts_of_one_device(split, ranks):
    for rank in range(ranks):
        for whole, share in zip(
            batches(split), batches(split, rank=rank, ranks=ranks), strict=True
        ):
            assert torch.equal(share.images, whole.images[rank::ranks])


@pytest.mark.parametrize("count", [1, 2, 97, 101])
def test_evaluation_serves_each_image_once_in_as_many_steps_on_each_rank(split, count):
    shares = [list(EvaluationBatches(split[:count], 12, rank, 3)) for rank in range(3)]
    labels = torch.cat([batch.labels[:, 0] for share in shares for batch in share])
    assert sorted(labels.tolist()) == list(range(count))
    assert {len(share) for share in shares} == {math.ceil(count / 12)}


class Paper(ImageDataModule):
    """Dark squares that fill most of a cream frame, sorted by their three unequal classes."""

    def read(self):
        images = (
            torch.tensor([250, 240, 200], dtype=torch.uint8).view(3, 1, 1).repeat(60, 1, 20, 20)
        )
        images[..., 2:18, 2:18] = 30
        split = Split(images, torch.tensor([0] * 50 + [1] * 8 + [2] * 2))
        return Splits(split, split, split, list("abc"))


@pytest.mark.parametrize(("fill", "colours"), [(None, {250, 30}), (0, {250, 30, 0})])
def test_shifts_fill_with_the_background(fill, colours):
    images = next(iter(Paper(batch_size=60, fill=fill).train_dataloader())).images
    assert set((255 * images[:, 0]).round().unique().tolist()) == colours


@pytest.mark.parametrize("limit", [1, 0.5])
def test_a_limit_on_batches_still_sees_every_class(limit):
    data = Paper(batch_size=4)
    data.trainer = Trainer(accelerator="cpu", limit_val_batches=limit, logger=False)
    labels = torch.cat([batch.labels[:, 0] for batch in data.val_dataloader()])
    assert set(labels[:4].tolist()) == {0, 1, 2}
    assert labels[:30].bincount().tolist() == [25, 4, 1]
    assert labels.bincount().tolist() == [50, 8, 2]
    assert next(iter(data.test_dataloader())).labels.unique().tolist() == [0]


def test_a_data_set_that_cannot_trim_refuses_to():
    with pytest.raises(InputError, match=r"data\.trim is for cifar10"):
        Paper(trim=2)


def test_each_pass_by_hand_is_a_new_epoch_and_a_copy_goes_on_from_there():
    def first_labels(data):
        return next(iter(data.train_dataloader())).labels.tolist()

    first = first_labels(data := SampleDataModule())
    copy = deepcopy(data)
    assert first_labels(copy) == first_labels(data) != first
