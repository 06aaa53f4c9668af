from itertools import combinations
from pathlib import Path

import numpy as np
import pytest

from capsnet.data import FolderDataModule, TableDataModule
from capsnet.data.user.examples import Examples
from capsnet.data.user.folds import divide
from capsnet.errors import InputError
from tests.data.photos import write_photos

FRACTIONS = {"test": 0.15, "val": 0.1}


def examples(labels, groups=None):
    groups = None if groups is None else np.array(groups).astype(str)
    return Examples(Path("data"), np.arange(len(labels)), np.array(labels).astype(str), groups)


def counts(part):
    return np.unique(part.labels, return_counts=True)[1].tolist()


def require_apart(groups):
    assert all(groups)
    assert not any(one & other for one, other in combinations(groups, 2))


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("folds", [None, 4])
def test_no_group_is_in_two_splits_and_no_image_is_lost(seed, folds):
    random = np.random.default_rng(seed)
    groups = np.repeat(np.arange(120), random.integers(1, 12, 120))
    labels = np.where(random.random(len(groups)) < 0.2, 3, groups % 3)  # patients of two classes
    parts = divide({"train": examples(labels, groups)}, FRACTIONS, folds, fold=0)
    require_apart([set(part.groups) for part in parts.values()])
    assert sorted(np.concatenate([p.images for p in parts.values()])) == list(range(len(labels)))
    for split, fraction in ("test", 0.25 if folds else 0.15), ("val", 0.1):
        assert counts(parts[split]) / np.bincount(labels) == pytest.approx(fraction, abs=0.05)


def test_three_groups_a_class_fill_the_three_splits():
    groups = np.repeat(range(6), [9, 2, 3, 4, 4, 4])
    parts = divide({"train": examples(groups // 3, groups)}, FRACTIONS, None, 0)
    assert counts(parts["train"]) == [9, 4]
    assert sorted([counts(parts["test"]), counts(parts["val"])]) == [[2, 4], [3, 4]]


@pytest.mark.parametrize("grouped", [False, True])
def test_folds_are_stratified_and_test_each_image_once(grouped):
    labels = np.repeat([0, 1, 2], [100, 40, 10])
    found = {"train": examples(labels, np.arange(150) // 2 if grouped else None)}
    tests = [divide(found, FRACTIONS, 5, fold)["test"] for fold in range(5)]
    assert [counts(test) for test in tests] == [[20, 8, 2]] * 5
    assert sorted(np.concatenate([test.images for test in tests])) == list(range(150))


def test_beside_a_given_test_split_the_fold_is_for_validation():
    found = {"train": examples([0, 1] * 10), "test": examples([0, 1])}
    parts = divide(found, FRACTIONS, 5, 3)
    assert parts["test"] is found["test"]
    assert (counts(parts["train"]), counts(parts["val"])) == ([8, 8], [2, 2])
    with pytest.raises(InputError, match="no fold is left"):
        divide(found | {"val": examples([0, 1])}, FRACTIONS, 5, 3)


def test_a_class_of_one_group_is_trained_on_in_every_fold(caplog):
    found = {"train": examples([0] * 20 + [1] * 3, [*range(20), 99, 99, 99])}
    assert all(counts(divide(found, FRACTIONS, 3, n)["train"])[1] == 3 for n in range(3))
    assert "too few groups to be in every split: 1." in caplog.text


def test_too_few_groups_are_refused():
    with pytest.raises(InputError, match=r"too few groups \(2\)"):
        divide({"train": examples([0, 1] * 6, [0] * 6 + [1] * 6)}, FRACTIONS, None, 0)


@pytest.fixture
def patients(tmp_path):
    return write_photos(tmp_path, (30, 30), name="P{patient}_{label}{n}.jpg")


def patients_in(data):
    parts = data.divided().values()
    return [{path.name.partition("_")[0].lower() for path in part.images} for part in parts]


@pytest.mark.parametrize("pattern", ["^([^_]+)_", r"p\d+", r"/P(\d+)", "^[^_/]+"])
def test_a_pattern_finds_the_patient(patients, pattern):
    (patients / "red/P1_red3.jpg").rename(patients / "red/p1_red3.jpg")
    require_apart(patients_in(FolderDataModule(patients, groups=pattern)))


def write_labels(root, separator=",", cell=lambda path: path.name.partition("_")[0]):
    rows = [[path.name, path.parent.name, cell(path)] for path in sorted(root.glob("*/*.jpg"))]
    lines = map(separator.join, [["file", "diagnosis", "Patient ID"], *rows])
    (root / "labels.csv").write_text("\n".join(lines))


@pytest.mark.parametrize("separator", ",;")
def test_a_column_gives_the_patient(patients, separator):
    write_labels(patients, separator)
    data = FolderDataModule(patients, label_file="labels.csv", groups="patient id")
    assert patients_in(data) == patients_in(FolderDataModule(patients, groups="^([^_]+)_"))
    assert set(data.found["train"].labels) == {"red", "green"}


@pytest.mark.parametrize("more", ["", ",sex"])
def test_a_column_beside_class_folders_leaves_them_the_classes(patients, more):
    paths = sorted(patients.glob("*/*.jpg"))
    rows = [f"{p.name},{p.name[:2]}" + f",{'FM'[n % 2]}" * bool(more) for n, p in enumerate(paths)]
    (patients / "meta.csv").write_text("\n".join([f"filename,Patient ID{more}", *rows]))
    data = FolderDataModule(patients, groups="patient_id")
    require_apart(patients_in(data))
    assert set(data.found["train"].labels) == {"red", "green"}

    (patients / "meta.csv").write_text("\n".join([f"filename,Patient ID{more}", *rows[1:]]))
    with pytest.raises(InputError, match="No row gives the patient_id of green/P0_green0"):
        FolderDataModule(patients, groups="patient_id").find()


def test_a_column_that_is_not_found_says_what_the_file_has(patients):
    write_labels(patients)
    with pytest.raises(InputError, match=r"labels\.csv has file, diagnosis, patient id\."):
        FolderDataModule(patients, groups="subject").find()
    (patients / "labels.csv").write_text((patients / "labels.csv").read_text(), encoding="utf-16")
    with pytest.raises(InputError, match="is not UTF-8"):
        FolderDataModule(patients, groups="patient id").find()


def test_a_row_with_no_group_is_refused(patients):
    write_labels(patients, cell=lambda path: "N/A")
    with pytest.raises(InputError, match=r"Line 2 of \S+ has no patient id"):
        FolderDataModule(patients, label_file="labels.csv", groups="patient id").read()


def test_given_splits_that_share_a_group_are_refused(tmp_path):
    write_photos(tmp_path / "train", (9, 9), name="P{patient}_{n}.jpg")
    write_photos(tmp_path / "test", (3, 3), name="P{patient}_{n}.jpg")
    with pytest.raises(InputError, match=r"in both the test and the train split: p0\."):
        FolderDataModule(tmp_path, groups="^[^_]+").read()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": "patient"}, "no column of a CSV file"),
        ({"groups": "^Q"}, "does not match P0"),
        ({"groups": ["patient", "eye"]}, "not the list"),
        ({"folds": 3, "test_fraction": 0.3}, "test_fraction has no use"),
        ({"groups": "*_"}, "is no pattern"),
        ({"fold": 2}, "needs the number of folds"),
        ({"folds": 5, "fold": 5}, "runs from 0 to 4"),
        ({"folds": 1}, "folds must be a whole number of 2 or more"),
    ],
)
def test_a_bad_setting_is_refused(patients, options, message):
    with pytest.raises(InputError, match=message):
        FolderDataModule(patients, **options).read()


def test_a_pattern_that_joins_nothing_gets_a_warning(patients, caplog):
    FolderDataModule(patients, groups=".*").find()
    assert "Every picture is a group of its own" in caplog.text


def test_a_table_has_folds_but_no_groups(tmp_path):
    np.savez(tmp_path / "x.npz", x=np.zeros((40, 20, 20), np.uint8), y=np.arange(40) % 2)
    assert len(TableDataModule(tmp_path / "x.npz", folds=4, fold=1).splits.test) == 10
    with pytest.raises(InputError, match=r"data\.groups is for picture files"):
        TableDataModule(tmp_path / "x.npz", groups="patient")
