"""Patches for training, the sliding window, the loss and the metrics."""

import math
import warnings

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter
from torch import nn

from capsnet.data import SegmentationDataModule
from capsnet.data.plan import resize
from capsnet.errors import InputError
from capsnet.inference.sliding import segment
from capsnet.losses import DiceLoss
from capsnet.models import Output
from capsnet.tasks.overlap import CaseMetrics, overlap
from tests.segmentation.files import case, save, write

with warnings.catch_warnings(action="ignore"):
    import monai


@pytest.mark.parametrize("sides", [(30, 36), (16, 18, 14)])
def test_image_and_mask_move_together(tmp_path, sides):
    for number in range(8):  # each image is its mask
        for folder in "images", "masks":
            save(tmp_path / folder / f"{number}.tif", case(number, sides, classes=2)[1])
    keys = {"rotate": 90, "stretch": 0.3, "flip": True, "shift": 2, "normalize": "dataset"}
    data = SegmentationDataModule(
        tmp_path, batch_size=64, min_epoch_size=64, patch=12, foreground=1, **keys
    )
    ((images, masks, _),) = data.train_dataloader()
    *_, mean, deviation = data.preparation["windows"][0]
    shares = images[:, 0] * deviation + mean
    assert 0.3 < ((shares - 0.5).abs() < 0.3).flatten(1).any(dim=1).float().mean() < 0.7
    clear = (shares - 0.5).abs() > 0.02
    assert (masks.bool() == (shares > 0.5))[clear].float().mean() > 0.9995


def test_patches_favour_the_foreground_and_do_not_depend_on_the_devices(tmp_path):
    write(tmp_path, sides=(200, 200), classes=2)

    def batches(foreground):
        keys = {"batch_size": 60, "min_epoch_size": 60, "patch": 16, "rotate": 10, "noise": 0.1}
        return SegmentationDataModule(tmp_path, foreground=foreground, **keys).train_dataloader()

    for foreground in 0, 0.5, 1:
        (whole,) = batches(foreground)
        assert whole.labels.flatten(1).any(dim=1).float().mean() == pytest.approx(
            foreground, abs=0.15
        )
    second = batches(1)
    second.rank, second.ranks = 1, 2
    (share,) = second
    assert share.labels.equal(whole.labels[1::2])
    torch.testing.assert_close(share.images, whole.images[1::2])


@pytest.mark.parametrize(("classes", "mirrored"), [(2, [0, 1]), (3, [])])
def test_several_classes_are_not_mirrored(tmp_path, classes, mirrored):
    data = SegmentationDataModule(write(tmp_path, classes=classes), batch_size=2)
    assert data.train_dataloader().augmentation.mirror == mirrored


@pytest.mark.parametrize(
    "keys", [{"patch": [8]}, {"spacing": 0}, {"flip": [2]}, {"hue": 0.1}, {"task": "multiclass"}]
)
def test_wrong_keys_are_refused(tmp_path, keys):
    with pytest.raises(InputError, match=f"data.{next(iter(keys))}"):
        SegmentationDataModule(write(tmp_path), batch_size=2, **keys).train_dataloader()


class Pointwise(nn.Module):
    def __init__(self, patch):
        super().__init__()
        self.image_shape, self.gain = (3, *patch), nn.Parameter(torch.ones(()))

    def forward(self, images):
        assert images.shape[1:] == self.image_shape
        return Output((self.gain * images).softmax(dim=1), None)


@pytest.mark.parametrize(
    ("patch", "sides", "output"),
    [
        ((8, 8), (21, 30), None),
        ((8, 16), (5, 9), (11, 7)),
        ((8, 8), (8, 40), (1, 40)),
        ((1, 4, 8), (3, 13, 7), None),
        ((4, 8, 8), (17, 5, 19), (6, 9, 25)),
        ((4, 8, 8), (9, 11, 8), (31, 4, 8)),
    ],
)
def test_windows_give_what_the_whole_image_would(patch, sides, output):
    image = torch.randn(3, *sides)
    expected = resize(image.softmax(dim=0), output or sides).argmax(dim=0)
    assert segment(Pointwise(patch), image, output).long().equal(expected)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("spacing", [(1, 1), (0.7, 1.3, 3.0)])
def test_metrics_are_monais(spacing):
    noise = np.random.RandomState(0).randn(2, 5, 4, *[18] * len(spacing))
    smooth = gaussian_filter(noise, [0, 0, 0, *[2] * len(spacing)])
    truth, answer = (
        torch.from_numpy(x.argmax(axis=1)) for x in (smooth[0], smooth[0] + smooth[1] / 2)
    )
    truth[0][truth[0] == 2] = truth[1] = 0  # a case without a class, and one without any
    values = torch.stack([overlap(*each, 4, spacing) for each in zip(answer, truth, strict=True)])
    hot = [nn.functional.one_hot(each, 4).movedim(-1, 1) for each in (answer, truth)]
    means = CaseMetrics(values).means()
    for name, kind in ("dice", monai.metrics.DiceMetric), ("iou", monai.metrics.MeanIoU):
        (metric := kind(include_background=False))(*hot)
        assert means[name] == pytest.approx(float(metric.aggregate()), abs=1e-6)
    theirs = monai.metrics.compute_hausdorff_distance(*hot, percentile=95, spacing=spacing)
    both = (values[..., 3:] > 0).all(dim=2)
    assert both.sum() > 8
    torch.testing.assert_close(values[..., 2][both].float(), theirs[both])


def test_a_missed_class_counts_as_far_off():
    truth = torch.zeros(3, 4, dtype=torch.uint8)
    truth[1, 1] = 1
    assert overlap(0 * truth, truth, 2, (2, 2)).tolist() == [[0, 0, 10, 1, 0]]


def test_the_loss_by_hand():
    scores = torch.tensor([[[[0.6, 0.2]], [[0.2, 0.6]], [[0.0, 0.0]]]])
    capsules = torch.tensor([0.5, 0.95, 0.3]).view(1, 3, 1, 1, 1)
    terms = DiceLoss()(scores, torch.tensor([[[0, 1]]]), None, None, capsules)
    margin = 0.5 * 0.4**2 + 0.25 * 0.4**2 + 0.25 * 0.85**2 + 0.5 * 0.2**2
    expected = {
        "cross_entropy": -1.5 * math.log(0.75),
        "dice_loss": 1 - 2 * 0.75 / 2,
        "margin": margin,
    }
    expected["loss"] = expected["cross_entropy"] + expected["dice_loss"] + 0.1 * margin
    assert {name: float(value) for name, value in terms.items()} == pytest.approx(expected)
