import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from capsnet.data import (
    ArrayDataModule,
    FolderDataModule,
    ImageDataModule,
    Split,
    Splits,
    TableDataModule,
)
from capsnet.data.batches import Sampling
from capsnet.errors import InputError

NAMES = np.array(["bird", "cat", "dog"])
MARKS = (np.arange(32)[:, None] >> np.arange(3)) % 2 == 1  # every set of them, four times
PIXELS = np.random.default_rng(0).integers(0, 256, (32, 20, 20), dtype=np.uint8)


def joined(mark, none=""):
    return {"label": [mark.join(NAMES[row][::-1]) or none for row in MARKS]}


def marks_of(data):
    """In the order of the examples."""
    assert data.splits.task.name == "multilabel"
    order = [int("".join(filter(str.isdigit, x))) for x in data.manifest.source]
    return torch.cat([split.labels for split in data.splits]).numpy()[np.argsort(order)]


def pictures(folder, columns):
    for n, pixels in enumerate(PIXELS):
        Image.fromarray(pixels).save(folder / f"{n}.png")
    files = {"filename": [f"{n}.png" for n in range(32)]}
    pd.DataFrame(files | columns).to_csv(folder / "labels.csv", index=False)
    return folder


@pytest.mark.parametrize(
    ("columns", "task"),
    [
        (joined("|"), None),
        (joined(" | ", "No Finding"), None),
        (joined(";"), None),
        (joined(", ", "none"), None),
        (joined(" "), "multilabel"),
        ({"tags": [str(NAMES[row].tolist()) for row in MARKS]}, None),
        (dict(zip(NAMES, MARKS.T.astype(int), strict=True)), None),
        (
            dict(zip(NAMES, MARKS.T.astype(float), strict=True))
            | {"age": range(32), "sex": [0, 1] * 16},
            None,
        ),
    ],
)
def test_lists_and_columns_of_labels_give_the_same_sets(tmp_path, columns, task):
    data = FolderDataModule(pictures(tmp_path, columns), task=task)
    assert data.splits.class_names == NAMES.tolist()
    np.testing.assert_array_equal(marks_of(data), MARKS)


@pytest.mark.parametrize("kind", [TableDataModule, ArrayDataModule])
@pytest.mark.parametrize("dtype", [bool, np.uint8, float])
def test_a_multi_hot_array_is_multi_label(tmp_path, kind, dtype):
    np.savez(tmp_path / "d.npz", x=PIXELS[:, :18], y=MARKS.astype(dtype))
    np.testing.assert_array_equal(marks_of(kind(tmp_path / "d.npz")), MARKS)


@pytest.mark.parametrize("columns", [joined("|"), dict(zip(NAMES, MARKS.T * 1, strict=True))])
def test_a_table_of_series_may_be_multi_label(tmp_path, columns):
    table = pd.DataFrame(PIXELS[:, 0] / 7).add_prefix("t").assign(**columns)
    table.to_csv(tmp_path / "d.csv", index=False)
    np.testing.assert_array_equal(marks_of(ArrayDataModule(tmp_path / "d.csv")), MARKS)


def test_labels_that_leave_the_task_open_follow_the_key(tmp_path):
    folder = pictures(tmp_path, {"label": ["cat", "dog", "cat", ""] * 8})
    with pytest.raises(InputError, match=r"data\.task=multilabel"):
        _ = FolderDataModule(folder).splits
    expected = [[1, 0], [0, 1], [1, 0], [0, 0]] * 8
    np.testing.assert_array_equal(marks_of(FolderDataModule(folder, task="multilabel")), expected)
    folder = pictures(tmp_path, {"label": ["a|b", "a"] * 16})
    assert FolderDataModule(folder, task="multiclass").splits.class_names == ["a", "a|b"]


@pytest.mark.parametrize(
    "names", [["Fig, ripe", "Fig, dry", "Pear"], ["1", "2", "1,5", "2,5", "5"]]
)
def test_a_comma_in_a_name_makes_no_list(tmp_path, names):
    folder = pictures(tmp_path, {"label": (names * 16)[:32]})
    assert sorted(FolderDataModule(folder).splits.class_names) == sorted(names)


@pytest.mark.parametrize("cell", ["", -1])
def test_an_uncertain_mark_is_named_and_a_list_of_columns_leaves_it_out(tmp_path, cell):
    columns = dict(zip(NAMES, MARKS.T * 1, strict=True)) | {"fox": [0, 1, cell, 1] * 8}
    with pytest.raises(InputError, match=f"Line 4 .* has '{cell}' for fox"):
        _ = FolderDataModule(pictures(tmp_path, columns)).splits
    data = FolderDataModule(tmp_path, label_column=NAMES.tolist())
    np.testing.assert_array_equal(marks_of(data), MARKS)


def test_a_patient_column_beside_the_labels_is_a_group_unasked(tmp_path):
    rows = FolderDataModule(
        pictures(tmp_path, joined("|") | {"Patient ID": np.arange(32) // 4})
    ).manifest
    assert len(set(zip(rows.group, rows.split, strict=True))) == 8


def test_subjects_may_be_the_classes(tmp_path):
    assert FolderDataModule(pictures(tmp_path, {"subject": ["al", "bo"] * 16})).splits.test


def test_a_misspelt_label_in_a_list_is_named(tmp_path):
    labels = joined("|")["label"]
    labels[3] = "Cat|bird"
    with pytest.raises(InputError, match=r"Line 5 .* 'Cat', which looks like another spelling"):
        _ = FolderDataModule(pictures(tmp_path, {"label": labels})).splits


@pytest.mark.parametrize("seed", range(5))
def test_a_label_of_three_examples_is_in_every_split(tmp_path, seed):
    random = np.random.default_rng(seed)
    marks = random.random((300, 8)) < [0.6, 0.3, 0.1, 0, 0, 0, 0, 0]
    for label in range(3, 8):
        marks[random.choice(300, 3, replace=False), label] = True
    np.savez(tmp_path / "d.npz", x=random.random((300, 9)), y=marks)
    splits = ArrayDataModule(tmp_path / "d.npz").splits
    assert all(split.labels.any(dim=0).all() for split in splits)
    assert list(map(len, splits)) == pytest.approx([225, 30, 45], abs=12)


def test_balance_goes_by_the_rarest_label():
    marks = torch.tensor([[1, 1]] * 2 + [[1, 0]] * 20 + [[0, 0]] * 8).bool()
    rows = Sampling(balance=1).order(marks, np.random.default_rng(0))
    assert np.histogram(rows, [0, 2, 22, 30])[0].tolist() == [10, 10, 10]


@pytest.mark.parametrize("labels", [torch.tensor(MARKS).float(), torch.arange(32) % 3])
def test_a_data_module_of_ones_own_may_be_multi_label(labels):
    class Own(ImageDataModule):
        def read(self):
            rest, test = Split(torch.rand(32, 2, 9).double(), labels).hold_out(8)
            return Splits(*rest.hold_out(8), test, NAMES.tolist())

    data = Own(task=None if labels.ndim == 2 else "multilabel", batch_size=4)
    batch = next(iter(data.train_dataloader()))
    assert (batch.labels.dtype, batch.labels.shape) == (torch.bool, (4, 3))
    assert (batch.images.dtype, batch.images.shape) == (torch.float32, (4, 2, 9))
    assert ("cat|dog" in data.manifest.label) == (labels.ndim == 2)
