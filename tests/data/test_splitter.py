import numpy as np
import pytest

from capsnet.data.splitter import divide
from capsnet.errors import InputError

FRACTIONS = {"test": 0.15, "val": 0.1}


def split(labels, groups=None, given="train", **settings):
    groups = np.arange(len(labels)) if groups is None else np.array(groups)
    given = np.full(len(labels), given, dtype=object)
    return divide(given, np.array(labels), groups, FRACTIONS, **settings)


def counts(labels, splits, name):
    return np.bincount(np.array(labels)[splits == name]).tolist()


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("folds", [None, 4])
def test_groups_stay_whole_and_each_class_gets_its_fraction(seed, folds):
    random = np.random.default_rng(seed)
    groups = np.repeat(np.arange(120), random.integers(1, 12, 120))
    labels = np.where(random.random(len(groups)) < 0.2, 3, groups % 3)  # patients of two classes
    splits = split(labels, groups, folds=folds)
    assert len(set(zip(groups, splits, strict=True))) == 120
    for name, fraction in ("test", 0.25 if folds else 0.15), ("val", 0.1):
        shares = counts(labels, splits, name) / np.bincount(labels)
        assert shares == pytest.approx(fraction, abs=0.05)


@pytest.mark.parametrize("subjects", [4, 5])
def test_a_group_of_all_classes_fills_a_split_alone(subjects):
    labels = np.tile(np.arange(5), 4 * subjects)
    splits = split(labels, np.repeat(np.arange(subjects), 20))
    assert counts(labels, splits, "val") == counts(labels, splits, "test") == [4] * 5


def test_no_fold_is_empty_while_another_has_two_groups():
    groups = np.repeat(np.arange(12), [6, 6, 14, 13, 9, 14, 4, 5, 4, 7, 4, 8])
    assert all("test" in split(groups % 2, groups, folds=10, fold=fold) for fold in range(10))


def test_three_groups_a_class_fill_the_three_splits():
    groups = np.repeat(range(6), [9, 2, 3, 4, 4, 4])
    splits = split(labels := groups // 3, groups)
    assert counts(labels, splits, "train") == [9, 4]
    assert sorted(counts(labels, splits, name) for name in ("val", "test")) == [[2, 4], [3, 4]]


@pytest.mark.parametrize("size", [1, 2])
def test_folds_are_stratified_and_test_each_image_once(size):
    labels = np.repeat([0, 1, 2], [100, 40, 10])
    folds = [split(labels, np.arange(150) // size, folds=5, fold=fold) for fold in range(5)]
    assert [counts(labels, each, "test") for each in folds] == [[20, 8, 2]] * 5
    assert (sum(each == "test" for each in folds) == 1).all()


def test_beside_a_given_test_split_the_fold_is_for_validation():
    labels, given = [0, 1] * 11, ["train"] * 20 + ["test"] * 2
    splits = split(labels, given=given, folds=5, fold=3)
    assert [counts(labels, splits, name) for name in ("train", "val")] == [[8, 8], [2, 2]]
    assert splits[20:].tolist() == ["test"] * 2
    with pytest.raises(InputError, match="no fold is left"):
        split(labels, given=["val"] * 2 + given[2:], folds=5)


def test_a_class_of_one_group_is_trained_on_in_every_fold():
    labels, groups = [0] * 20 + [1] * 3, [*range(20), 99, 99, 99]
    assert all((split(labels, groups, folds=3, fold=n)[20:] == "train").all() for n in range(3))


def test_fixed_examples_take_their_groups_with_them():
    rows = np.arange(200)
    fixed = {"train": rows % 4 == 0, "val": rows < 20}
    splits = split(rows // 2 % 2, rows // 2, fixed={k: v & (rows < 100) for k, v in fixed.items()})
    assert (splits[:100][rows[:100] % 4 < 2] == "train").all()
    assert (splits[:20][rows[:20] % 4 >= 2] == "val").all()
    assert np.sum(splits == "test") == pytest.approx(30, abs=2)
