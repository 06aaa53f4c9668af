import pytest
import torch

from capsnet.data import Split, Splits
from capsnet.errors import InputError

IMAGES, LABELS = torch.zeros(6, 1, 8, 8, dtype=torch.uint8), torch.arange(6) % 3


@pytest.mark.parametrize(
    ("images", "labels", "message"),
    [
        (IMAGES.long(), LABELS, "must be uint8"),
        (IMAGES / 255, LABELS, "Make them alike"),
        (IMAGES[:, 0], LABELS, r"\[N,C,H,W\]"),
        (IMAGES.numpy(), LABELS, "must hold tensors"),
        (IMAGES, LABELS[:5], "6 val images have 5 labels"),
        (IMAGES, torch.eye(3).long()[LABELS], "one-hot or multi-hot"),
        (IMAGES, LABELS.float(), "whole numbers"),
        (IMAGES, LABELS + 1, "from 1 to 3"),
    ],
)
def test_data_of_the_wrong_form_is_refused(images, labels, message):
    good = Split(IMAGES, LABELS)
    with pytest.raises(InputError, match=message):
        Splits(good, Split(images, labels), good, list("abc"))
