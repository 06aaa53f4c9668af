import torch
from PIL import Image
from torch.nn.functional import pad

from capsnet.data import SampleDataModule
from capsnet.inference.preparation import Preparation

FRAMED = Preparation([1, 40, 40], method="handwriting", margin=6)


def test_a_larger_frame_gets_the_same_digit_in_a_black_margin(tmp_path):
    digit = SampleDataModule().splits.test.images[0, 0]
    Image.fromarray(255 - digit.numpy()).resize((140, 140)).save(tmp_path / "scan.png")
    _, plain = Preparation([1, 28, 28], method="handwriting").read(tmp_path / "scan.png")
    assert torch.equal(FRAMED.read(tmp_path / "scan.png")[1], pad(plain, [6] * 4))


def test_a_digit_that_is_already_in_its_frame_stays_where_it_is(tmp_path):
    placed = pad(SampleDataModule().splits.test.images[0], [0, 12, 11, 1])
    Image.fromarray(placed[0].numpy()).save(tmp_path / "placed.png")
    assert torch.equal(FRAMED.read(tmp_path / "placed.png")[1], placed)
