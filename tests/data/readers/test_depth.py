import imagecodecs
import numpy as np
import pytest
import torch
from PIL import ExifTags, Image

from capsnet.data import FolderDataModule
from capsnet.data.readers.pictures import open_picture
from capsnet.errors import InputError
from capsnet.inference.preparation import Preparation
from capsnet.runs.checkpoint import Description
from capsnet.runs.migrate import from_format_1

RAMP = np.linspace(0, 255, 400).round().astype(np.uint8).reshape(20, 20)


def stored(pixels, black, white, dtype):
    values = black + pixels / 255 * (white - black)
    return Image.fromarray((values if dtype == np.float32 else values.round()).astype(dtype))


def fill(root, suffix, *scale):
    """A ramp in each class, and a dark one that alone would seem to have fewer bits."""
    for folder in "train/a", "train/b", "val/a", "test/a":
        (root / folder).mkdir(parents=True)
        stored(RAMP, *scale).save(root / folder / f"bright{suffix}")
    stored(RAMP // 5, *scale).save(root / f"test/a/dark{suffix}")
    return sorted((root / "test/a").iterdir())


def preparation_of(preparation, **data):
    stored = {"config": {"data": data}, "preparation": preparation, "fingerprints": torch.ones(0)}
    return Preparation.of(
        Description(**from_format_1({"capsnet": stored}), image_shape=[1, 20, 20], class_names=[])
    )


@pytest.mark.parametrize(
    ("suffix", "scale", "pixel_range"),
    [
        (".png", (0, 1023, np.uint16), None),
        (".tif", (0, 4095, np.uint16), None),
        (".png", (0, 65535, np.uint16), None),
        (".tif", (0, 1, np.float32), None),
        (".tif", (0, 255, np.float32), [0, 255]),
        (".tif", (-1, 1, np.float32), [-1, 1]),
        (".tif", (-1024, 3071, np.int32), [-1024, 3071]),
    ],
)
def test_training_and_prediction_share_one_scale(tmp_path, caplog, suffix, scale, pixel_range):
    paths = fill(tmp_path, suffix, *scale)
    splits = FolderDataModule(tmp_path, pixel_range=pixel_range, groups=False).splits
    assert np.array_equal(splits.test.images[:, 0], [RAMP, RAMP // 5])
    again = [preparation_of(splits.preparation).read(path)[1] for path in paths]
    assert torch.equal(torch.stack(again), splits.test.images)
    assert not caplog.text


@pytest.mark.parametrize("white", [255, 1023, 4095, 16383, 65535])
def test_a_model_of_eight_bit_pictures_reads_any_depth(tmp_path, white):
    stored(RAMP, 0, white, np.uint16).save(tmp_path / "deep.png")
    assert np.array_equal(
        preparation_of({"method": "resize"}).read(tmp_path / "deep.png")[1][0], RAMP
    )


def test_a_checkpoint_from_before_pixel_ranges_keeps_its_scale(tmp_path):
    stored(RAMP, 0, 16383, np.uint16).save(tmp_path / "deep.png")
    old = preparation_of({"method": "resize"}, val_fraction=0.1)
    assert old.read(tmp_path / "deep.png")[1].max() == 64


@pytest.mark.parametrize(
    ("name", "encode"),
    [
        ("a.png", imagecodecs.png_encode),
        ("a.png", lambda x: imagecodecs.png_encode(np.dstack([x, np.full_like(x[..., 0], 65535)]))),
        ("a.tif", lambda x: imagecodecs.tiff_encode(x, compression="lzw")),
        (
            "a.tif",
            lambda x: imagecodecs.tiff_encode(
                x.transpose(2, 0, 1).copy(), planarconfig="separate", photometric="rgb"
            ),
        ),
    ],
    ids=["png", "with alpha", "tiff", "in planes"],
)
def test_twelve_bit_colour_keeps_its_range(tmp_path, name, encode):
    colours = np.dstack([RAMP, RAMP.T, 255 - RAMP])
    for folder, dimmer in ("train/a", 1), ("train/b", 2), ("val/a", 3), ("test/a", 5):
        (tmp_path / folder).mkdir(parents=True)
        values = np.rint(colours // dimmer / 255 * 4095).astype(np.uint16)
        (tmp_path / folder / name).write_bytes(encode(values))
    splits = FolderDataModule(tmp_path).splits
    assert np.array_equal(splits.test.images[0].permute(1, 2, 0), colours // 5)
    assert splits.preparation["pixel_range"] == [0, 4095]
    # A model of format 1 was trained on the upper 8 bits.
    old = preparation_of({"method": "resize"}, val_fraction=0.1, pixel_range=None)
    if name == "a.png":
        assert 0 < old.read(tmp_path / "train/a" / name)[1].max() < 16


def test_a_picture_beyond_the_trained_range_is_refused(tmp_path):
    stored(RAMP, 0, 4095, np.uint16).save(tmp_path / "deep.png")
    with pytest.raises(InputError, match=r"deep\.png .* 0 to 4095, not 0 to 1023"):
        preparation_of({"method": "resize", "pixel_range": [0, 1023]}).read(tmp_path / "deep.png")


def test_floats_beyond_one_need_their_range(tmp_path):
    fill(tmp_path, ".tif", 0, 255, np.float32)
    with pytest.raises(InputError, match=r"0\.0 to 255\.0.*data\.pixel_range"):
        FolderDataModule(tmp_path).read()


def test_mixed_depths_draw_a_warning(tmp_path, caplog):
    fill(tmp_path, ".png", 0, 65535, np.uint16)
    stored(RAMP, 0, 1023, np.uint16).save(tmp_path / "train/a/odd.png")
    FolderDataModule(tmp_path, groups=False).read()
    assert "odd.png" in caplog.text


@pytest.mark.parametrize(
    ("picture", "shown"),
    [
        # Pillow inverts these two as it saves them, and stores the others as they are.
        (Image.fromarray(RAMP > 127), 255 * (RAMP > 127)),
        (Image.fromarray(RAMP), RAMP),
        (stored(RAMP, 0, 65535, np.uint16), 255 - RAMP),
        (stored(RAMP, 0, 4095, np.uint16), 255 - RAMP),
        (stored(RAMP, 0, 1, np.float32), 255 - RAMP),
    ],
    ids=["1", "8", "16", "12 in 16", "float"],
)
@pytest.mark.parametrize("compression", ["raw", "tiff_lzw"])
def test_white_is_zero(tmp_path, picture, shown, compression):
    tags = {ExifTags.Base.PhotometricInterpretation: 0}
    picture.save(tmp_path / "film.tif", tiffinfo=tags, compression=compression)
    assert np.array_equal(open_picture(tmp_path / "film.tif"), shown)
