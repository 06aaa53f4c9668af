"""Every way to store the same masks gives the same cases, and each mistake is named."""

import json

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image
from scipy.ndimage import gaussian_filter

from capsnet.errors import InputError
from tests.segmentation.files import case, cases_in, paletted, save, write

COLOURS = np.uint8([[0, 0, 0], [0, 128, 0], [128, 0, 0]])
VOLUME = {"sides": (12, 14, 10)}


def assert_as_written(cases, **options):
    assert len(cases) == 8
    for number, each in enumerate(cases):
        image, mask = case(number, **options)
        assert np.array_equal(each.labels[0], mask)
        expected = (image - image.mean()) / image.std(ddof=1)
        np.testing.assert_allclose(each.images[0, 0], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("images", "masks"),
    [
        ("images/{}.png", "labels/{}.png"),
        ("Images/cell{}.PNG", "Ground Truth/Cell{}.gif"),
        ("img/a{}.tif", "masks/a{}_mask.png"),
        ("a{}.png", "a{}_mask.png"),
        ("images/a{}.png", "images/a{}-seg.png"),
        ("image{}.png", "mask{}.png"),
        ("imagesTr/c{}_0000.png", "labelsTr/c{}.png"),
        ("images/slice_000{}.png", "masks/slice_000{}.png"),
        ("train_images/{}.bmp", "train_masks/{}.tif"),
        ("patient{}/image.png", "patient{}/mask.png"),
        ("JPEGImages/{}.png", "SegmentationClass/{}.png"),
        ("training/images/2{}_training.tif", "training/1st_manual/2{}_manual1.gif"),
        ("images/{}.nii", "labels/{}.nii.gz"),
        ("case{}/imaging.nii.gz", "case{}/segmentation.nii.gz"),
        ("seg_data/a{}.png", "seg_data/a{}_mask.png"),
    ],
)
def test_layouts(tmp_path, images, masks):
    assert_as_written(cases_in(write(tmp_path, images, masks))[1])


@pytest.mark.parametrize("suffix", [".nii.gz", ".tif"])
def test_volumes(tmp_path, suffix):
    write(tmp_path, "imagesTr/{}" + suffix, "labelsTr/{}" + suffix, paint=np.float32, **VOLUME)
    assert_as_written(cases_in(tmp_path)[1], **VOLUME)


@pytest.mark.parametrize(
    ("images", "masks"),
    [
        ("test/images", "test/masks"),
        ("images/test", "masks/test"),
        ("imagesTs", "labelsTs"),
        ("test/imagesTr", "test/labelsTr"),
    ],
)
def test_a_test_folder_is_the_test_split(tmp_path, images, masks):
    write(tmp_path)
    for number in 0, 1:  # its names may recur in training
        for folder, values in zip((images, masks), case(number + 20), strict=True):
            save(tmp_path / folder / f"{number}.png", values)
    tested = cases_in(tmp_path)[0].manifest.of("test").source
    assert sorted(tested) == [f"{images}/0.png", f"{images}/1.png"]


def test_test_images_with_no_masks_are_left_out(tmp_path):
    save(write(tmp_path) / "imagesTs/new.png", case(9)[0])
    data, cases = cases_in(tmp_path)
    assert_as_written(cases)
    assert "imagesTs/new.png" in data.notes[0]


@pytest.mark.parametrize(
    ("paint", "names"),
    [
        (lambda mask: mask * 100, ["0", "100", "200"]),
        (lambda mask: mask.astype(np.uint16) * 300, ["0", "300", "600"]),
        (lambda mask: np.stack([mask] * 3, axis=2), ["0", "1", "2"]),
        (lambda mask: COLOURS[mask], ["0", "#008000", "#800000"]),
        (paletted(COLOURS[[0, 2, 1]]), ["0", "1", "2"]),
        (paletted(0 * COLOURS), ["0", "1", "2"]),
        (
            lambda mask: np.dstack(
                [COLOURS[mask] | (mask == 0)[..., None] * np.uint8(9), 255 * np.uint8(mask > 0)]
            ),
            ["0", "#008000", "#800000"],
        ),
    ],
)
def test_kinds_of_mask(tmp_path, paint, names):
    data, cases = cases_in(write(tmp_path, paint=paint))
    assert_as_written(cases)
    assert data.splits.class_names == names


def test_palettes_that_number_their_colours_otherwise(tmp_path):
    write(tmp_path, paint=paletted(COLOURS))
    write(tmp_path, numbers=[3], paint=lambda mask: paletted(COLOURS[::-1])(2 - mask))
    assert_as_written(cases_in(tmp_path)[1])


def test_the_background_can_be_named(tmp_path):
    write(tmp_path, classes=2, paint=lambda mask: mask == 0)
    data, cases = cases_in(tmp_path, background=255)
    assert_as_written(cases, classes=2)
    assert data.splits.class_names == ["255", "0"]
    assert cases_in(tmp_path)[0].notes[0].startswith("Background: 0, about 4% ")
    with pytest.raises(InputError, match="background=7 is none of 0, 255"):
        cases_in(tmp_path, background=7)


@pytest.mark.parametrize("labels", [{"0": "none", "1": "b", "2": "a"}, {"none": 0, "b": 1, "a": 2}])
def test_names_from_dataset_json(tmp_path, labels):
    (write(tmp_path) / "dataset.json").write_text(json.dumps({"labels": labels}), encoding="utf-8")
    data, cases = cases_in(tmp_path)
    assert_as_written(cases)
    assert data.splits.class_names == ["none", "b", "a"]


def test_a_file_for_each_channel(tmp_path):
    write(tmp_path, "imagesTr/c{}_0000.png", "labelsTr/c{}.png")
    for number in range(8):
        save(tmp_path / f"imagesTr/c{number}_0001.png", 255 - case(number)[0])
    for each in cases_in(tmp_path)[1]:
        torch.testing.assert_close(each.images[0, 1], -each.images[0, 0], atol=1e-5, rtol=0)


def test_a_volume_stored_another_way_up_is_the_same_case(tmp_path):
    write(tmp_path, "images/{}.nii", "masks/{}.nii", **VOLUME)
    image, mask = case(0, **VOLUME)
    affine = np.array([[0, -1, 0, 11], [0, 0, 1, 0], [1, 0, 0, 0], [0, 0, 0, 1.0]])
    save(tmp_path / "images/0.nii", image[::-1].transpose(2, 0, 1), affine)
    assert_as_written(cases_in(tmp_path)[1], **VOLUME)
    save(tmp_path / "masks/0.nii", mask, np.diag([-1, 1, 1, 1.0]))
    with pytest.raises(InputError, match=r"0\.nii is turned otherwise"):
        cases_in(tmp_path)


def test_volumes_are_resampled_to_the_median_spacing_and_scored_on_their_own(tmp_path):
    write(tmp_path, "images/{}.nii", "masks/{}.nii", affine=np.diag([1, 1, 3, 1.0]), **VOLUME)
    write(tmp_path, "images/{}.nii", "masks/{}.nii", [0], affine=np.diag([2, 1, 1.5, 1]), **VOLUME)
    data, (first, *_) = cases_in(tmp_path)
    assert data.preparation["spacing"] == [1, 1, 3]
    assert (first.images.shape[2:], first.labels.shape[1:]) == ((24, 14, 5), (12, 14, 10))


def test_ct_keeps_its_units(tmp_path):
    for number in range(8):
        mask = case(number, **VOLUME)[1]
        image = np.choose(mask, [-1000, 40, 80]).astype(np.int16)
        image[-1, 0, : number + 1] = 3000  # metal
        save(tmp_path / f"images/{number}.nii", image)
        save(tmp_path / f"masks/{number}.nii", mask)
    for each in cases_in(tmp_path)[1]:
        for label, value in (1, -1), (2, 1):  # the foreground has a mean of 60, ± 20
            assert each.images[0][each.labels == label].mean() == pytest.approx(value, abs=0.1)


@pytest.mark.parametrize(
    "name",
    ["case{}_slice{}", "case{}/{}", "{}_{}", "case{}slice{}_img", "{} ({})", "slice{1}_case{0}"],
)
def test_a_case_stays_in_one_split_though_blank_slices_are_alike(tmp_path, name):
    for number in range(40):
        image, mask = case(number) if number % 5 else np.zeros((2, 20, 26), np.uint8)
        for folder, values in ("images", image), ("masks", mask):
            save(tmp_path / folder / f"{name.format(*divmod(number, 5))}.png", values)
    rows = cases_in(tmp_path)[0].manifest
    patients = {f"images/{name.format(*divmod(n, 5))}.png": n // 5 for n in range(40)}
    pairs = {(patients[x], y) for x, y in zip(rows.source, rows.split, strict=True)}
    assert len(pairs) == 8
    assert {*rows.split} == {"train", "val", "test"}


def test_two_patients_cannot_fill_three_splits(tmp_path):
    for patient in 0, 1:
        names = (f"{folder}/p{patient}_slice{{}}.png" for folder in ("images", "masks"))
        write(tmp_path, *names, range(8 * patient, 8 * patient + 8))
    with pytest.raises(InputError, match="groups"):
        cases_in(tmp_path)


def test_a_colour_picture_keeps_its_hue_at_any_depth(tmp_path):
    write(tmp_path)
    colours = case(0)[0][..., None] // np.uint8([1, 2, 4])
    for number, values in enumerate([colours, 257 * colours.astype(np.uint16), colours / 255]):
        tifffile.imwrite(tmp_path / f"images/9{number}.tif", values, photometric="rgb")
        save(tmp_path / f"masks/9{number}.png", case(0)[1])
    expected = np.moveaxis(colours - colours.mean(), 2, 0) / colours.std(ddof=1)
    for each in cases_in(tmp_path)[1][-3:]:
        np.testing.assert_allclose(each.images[0], expected, atol=1e-4)


def animate(root):
    first, second = (Image.fromarray(case(number)[0]) for number in (0, 3))
    first.save(root / "images/3.png", save_all=True, append_images=[second])


def jpeg(root, suffix):
    Image.fromarray(255 * np.uint8(case(3)[1] > 0)).save(root / "blurred.jpg")
    (root / "masks/3.png").unlink()
    with Image.open(root / "blurred.jpg") as picture:
        picture.save(root / f"masks/3{suffix}")
    (root / "blurred.jpg").unlink()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda root: (root / "masks/3.png").unlink(), "no mask: images/3.png"),
        (lambda root: (root / "images/3.png").unlink(), "no image: masks/3.png"),
        (
            lambda root: save(root / "masks/3.png", case(4)[1]),
            r"3.png is 21×27, and its image 20×26",
        ),
        (lambda root: jpeg(root, ".jpg"), "3.jpg is blurred"),
        (lambda root: jpeg(root, ".png"), "3.png is blurred"),
        (lambda root: save(root / "images/3.jpg", case(3)[0]), "have one mask between them"),
        (lambda root: save(root / "masks/3_gt.png", case(3)[1]), "masks of one image"),
        (lambda root: (root / "images/3.png").write_bytes(b"no"), "3.png is truncated or damaged"),
        (
            lambda root: write(root, numbers=[3], classes=2, paint=lambda x: 255 * x),
            "Save them alike",
        ),
        (lambda root: write(root, "images/9{}.nii", "masks/9{}.png", [1]), "one NIfTI affine"),
        (
            lambda root: write(root, "images/9{}.png", "masks/9{}.jpg", [1], lambda x: 9 * x),
            "is blurred",
        ),
        (
            lambda root: write(
                root,
                "images/9{}.tif",
                "masks/9{}.tif",
                [1],
                lambda x: gaussian_filter(127 * x, 1),
                **VOLUME,
            ),
            "is blurred",
        ),
        (animate, "several frames"),
        (
            lambda root: [
                write(root, f"images/9{{}}_000{n}.png", "masks/9{}.png", [1]) for n in (1, 2)
            ],
            "from _0000",
        ),
        (lambda root: write(root, paint=lambda x: 0 * x), "1 different values"),
        (
            lambda root: write(root, "images/9{}.tif", "masks/9{}.tif", [1], **VOLUME),
            "differ in axes",
        ),
        (
            lambda root: write(root, "images/9{}.tif", "masks/9{}.tif", [1], lambda x: x / 3),
            "fractions",
        ),
    ],
)
def test_mistakes_are_named(tmp_path, damage, message):
    damage(write(tmp_path, classes=2))
    with pytest.raises(InputError, match=message):
        cases_in(tmp_path)
