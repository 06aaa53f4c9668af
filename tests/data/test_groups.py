import shutil
from itertools import combinations

import numpy as np
import pytest
from PIL import Image

from capsnet.data import FolderDataModule, TableDataModule
from capsnet.data.manifest import SPLITS
from capsnet.errors import InputError
from tests.data.photos import write_photos


def require_apart(groups):
    assert all(groups)
    assert not any(one & other for one, other in combinations(groups, 2))


@pytest.fixture
def patients(tmp_path):
    return write_photos(tmp_path, (30, 30), name="P{patient}_{label}{n}.jpg")


def patients_in(data):
    parts = (data.manifest.of(name).source for name in SPLITS)
    return [{source.split("/")[-1].partition("_")[0].lower() for source in part} for part in parts]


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
    assert set(data.found.label) == {"red", "green"}


@pytest.mark.parametrize("more", ["", ",sex"])
def test_a_column_beside_class_folders_leaves_them_the_classes(patients, more):
    paths = sorted(patients.glob("*/*.jpg"))
    rows = [f"{p.name},{p.name[:2]}" + f",{'FM'[n % 2]}" * bool(more) for n, p in enumerate(paths)]
    (patients / "meta.csv").write_text("\n".join([f"filename,Patient ID{more}", *rows]))
    data = FolderDataModule(patients, groups="patient_id")
    require_apart(patients_in(data))
    assert set(data.found.label) == {"red", "green"}

    (patients / "meta.csv").write_text("\n".join([f"filename,Patient ID{more}", *rows[1:]]))
    with pytest.raises(InputError, match="No row gives the patient_id of green/P0_green0"):
        FolderDataModule(patients, groups="patient_id").find()


def test_a_column_that_is_not_found_says_what_the_file_has(patients):
    write_labels(patients)
    with pytest.raises(InputError, match=r"labels\.csv has file, diagnosis, patient id\."):
        FolderDataModule(patients, groups="subject").find()
    (patients / "labels.csv").write_bytes(b"\x81\x8d")
    with pytest.raises(InputError, match="is not text in Unicode"):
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
    FolderDataModule(patients, groups=".*").read()
    assert "Every image is a group of its own" in caplog.text


@pytest.mark.parametrize("kind", ["csv", "npz"])
def test_a_table_has_groups(tmp_path, kind):
    images = np.random.default_rng(0).integers(0, 256, (60, 324), np.uint8)
    labels, patients = np.arange(60) % 2, np.arange(60) // 6
    if kind == "npz":
        np.savez(tmp_path / "t.npz", x_train=images, y_train=labels, patient_id_train=patients)
    else:
        header = ",".join(["Patient ID", "label", *(f"pixel{n}" for n in range(324))])
        np.savetxt(tmp_path / "t.csv", np.c_[patients, labels, images], "%d", ",", header=header)
    rows = TableDataModule(tmp_path / f"t.{kind}", groups="patient_id").manifest
    numbers = [[int(each[:-1].partition("[")[2]) for each in rows.of(s).source] for s in SPLITS]
    require_apart([set(patients[each]) for each in numbers])
    with pytest.raises(InputError, match=r"data\.groups.*subject"):
        TableDataModule(tmp_path / f"t.{kind}", groups="subject").read()


def scene(random, side=48):
    coarse = Image.fromarray(random.integers(0, 256, (6, 6, 3), np.uint8))
    return coarse.resize((side, side), Image.Resampling.BICUBIC)


def write(root, names):
    random = np.random.default_rng(0)
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        scene(random).save(root / name)
    return root


def mixed_folder(root, random):
    """Every kind of relation at once. Return the original that each file stands for."""
    origins = {}

    def add(name, picture, origin, **options):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        picture.save(root / name, **options)
        origins[name] = origin

    for number in range(72):
        label, picture = "ab"[number % 2], scene(random)
        add(f"{label}/n{number}.png", picture, number)
        for copy in range(random.integers(1, 4)):
            other, name = scene(random), f"{label}/{random.bytes(4).hex()}"
            match random.integers(7):
                case 0:  # perhaps under another class
                    add(f"{random.choice(['a', 'b'])}{name[1:]}.png", picture, number)
                case 1:
                    add(f"{name}.jpg", picture, number, quality=int(random.integers(50, 95)))
                case 2:
                    add(f"{name}.jpg", picture.resize(random.integers(28, 120, 2).tolist()), number)
                case 3:
                    add(f"{label}/aug_n{number}_0_{random.integers(10_000)}.png", other, number)
                case 4:
                    add(f"{label}/n{number}_png.rf.{random.bytes(16).hex()}.jpg", other, number)
                case 5:
                    add(f"{'ab'[copy % 2]}/Patient{number}/{copy}.png", other, f"p{number}")
    return origins


@pytest.mark.parametrize("seed", range(4))
def test_no_default_split_shares_a_copy_or_a_group(tmp_path, seed):
    origins = mixed_folder(tmp_path, random := np.random.default_rng(seed))
    for folds in None, 2, int(random.integers(3, 8)):
        tested = []
        for fold in range(folds or 1):
            rows = FolderDataModule(tmp_path, folds=folds, fold=fold).manifest
            require_apart([{origins[each] for each in rows.of(name).source} for name in SPLITS])
            assert sorted(rows.of(*SPLITS).source) == sorted(origins)
            assert len(set(rows.group)) == len(set(origins.values()))  # and nothing else is joined
            tested += rows.of("test").source.tolist()
        assert not folds or sorted(tested) == sorted(origins)


@pytest.mark.parametrize(
    "name",
    [
        "{c}/IMG_20240501_{big}.jpg",
        "{c}/IMG_240501_{big}.jpg",
        "{c}/frame_1_{n}.jpg",
        "{c}/take_1_{late}.jpg",
        "{c}/DSC_2024_0{n:03}.jpg",
        "{c}/images/{n}.jpg",
        "{c}/cat_2022_{big}.jpg",
    ],
)
def test_other_names_make_no_groups(tmp_path, name):
    cells = [
        {"c": "ab"[n // 10], "n": n, "late": 5000 + n, "big": 101_500 + 977 * n} for n in range(20)
    ]
    data = FolderDataModule(write(tmp_path, [name.format(**each) for each in cells]))
    assert (len(set(data.manifest.group)), data.notes) == (20, [])


@pytest.mark.parametrize(
    ("name", "listed"),
    [
        ("{c}/p{p}/{n}.png", False),
        ("{c}/p{p}/{n}X/1.png", False),
        ("{c}/{n}X/p{p}/1.png", False),
        ("{c}/p{p}/{n}.png", True),
        ("images/p{p}/{n}.png", True),
    ],
)
def test_patients_are_found_at_any_level(tmp_path, name, listed):
    cells = [{"c": "ab"[p % 2], "p": p, "n": n} for p in range(10) for n in range(3)]
    write(tmp_path, names := [name.format(**each) for each in cells])
    rows = [f"{name},{each['p'] % 2}" for name, each in zip(names, cells, strict=True)]
    if listed:
        (tmp_path / "labels.csv").write_text("\n".join(["path,label", *rows]))
    data = FolderDataModule(tmp_path, label_file="labels.csv" if listed else None)
    assert set(data.manifest.group) == {f"p{p}" for p in range(10)}


@pytest.mark.parametrize("folders", [["part_1", "part_2"], ["a", "b", "c"]])
def test_halves_and_corrected_class_folders_are_no_patients(tmp_path, folders):
    write(tmp_path, names := [f"{folder}/{folder}{n}.png" for folder in folders for n in range(12)])
    rows = [f"{name},{'abc'[n % 3]}" for n, name in enumerate(names)]
    (tmp_path / "labels.csv").write_text("\n".join(["path,label", *rows]))
    assert len(set(FolderDataModule(tmp_path, label_file="labels.csv").manifest.group)) == len(rows)


@pytest.mark.parametrize("prefix", ["aug_y{n}", "y{n}_aug", "y{n}", "aug", ""])
def test_augmented_copies_join_their_original_or_are_refused(tmp_path, prefix):
    names = [f"{c}/y{n}.png" for c in "ab" for n in range(8)]
    copies = [f"{c}/{prefix.format(n=n)}_0_{1200 * n + 77}.png" for c in "ab" for n in range(8)]
    data = FolderDataModule(write(tmp_path, names + copies))
    if "{n}" in prefix:
        assert len(set(data.manifest.group)) == 16
    else:
        with pytest.raises(InputError, match=r"does not name its original.*data\.groups"):
            data.read()


def test_a_grouping_that_leaves_too_little_is_refused_and_can_be_turned_off(tmp_path):
    write(tmp_path, [f"{c}/{c}{n % 2}/{n}.png" for c in "ab" for n in range(10)])
    shutil.copy(tmp_path / "a/a0/0.png", tmp_path / "a/a1/copy.png")
    with pytest.raises(InputError, match=r"too little of a, b .*data\.groups=copies"):
        FolderDataModule(tmp_path).read()
    for groups, count in ("copies", 20), (False, 21), ("none", 21):
        assert len(set(FolderDataModule(tmp_path, groups=groups).manifest.group)) == count


def test_copies_and_patients_of_a_held_out_split_leave_the_training_side(tmp_path):
    names = [f"train/{c}/{c}{n // 2}/{n}.png" for c in "ab" for n in range(12)]
    write(tmp_path, [*names, "test/a/a0/x.png", "test/a/a9/x.png", "test/b/b9/x.png"])
    Image.open(tmp_path / "train/b/b3/6.png").save(tmp_path / "test/b/b8.jpg")
    data = FolderDataModule(tmp_path)
    left = ["train/a/a0/0.png", "train/a/a0/1.png", "train/b/b3/6.png"]
    assert sorted(data.manifest.of("unused").source) == left
    assert (len(data.splits.test), len(data.splits.train) + len(data.splits.val)) == (4, 21)
    assert "2 images in 1 sets of copies" in data.notes[0]
    assert left[0] in data.notes[1]
