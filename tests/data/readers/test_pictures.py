import struct
import zlib

import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image

from capsnet.data.readers.pictures import fit_picture, open_picture, pictures_in
from capsnet.errors import InputError

GREYS = np.array([[0, 51, 102], [153, 204, 255]], np.uint8)


def saved(picture, path, **options):
    picture.save(path, **options)
    return open_picture(path)


@pytest.mark.parametrize(
    ("name", "picture"),
    [
        ("plain.png", Image.fromarray(GREYS)),
        ("colour.bmp", Image.fromarray(GREYS).convert("RGB")),
        ("palette.png", Image.fromarray(GREYS).convert("RGB").quantize()),
        ("palette.gif", Image.fromarray(GREYS)),
        ("alpha.png", Image.fromarray(GREYS).convert("LA")),
        ("print.tif", Image.fromarray(GREYS).convert("RGB").convert("CMYK")),
        ("deep.png", Image.fromarray(GREYS.astype(np.uint16) * 257)),
        ("deep.tif", Image.fromarray((GREYS.astype(np.uint16) * 257).astype(">u2"))),
        ("deep.pgm", Image.fromarray(GREYS.astype(np.int32) * 257)),
        ("float.tif", Image.fromarray(GREYS.astype(np.float32) / 255)),
    ],
)
def test_every_way_of_storing_gives_the_same_pixels(tmp_path, name, picture):
    opened = saved(picture, tmp_path / name)
    assert opened.mode in ("L", "LA", "RGB", "RGBA")
    assert fit_picture(opened, (1, 2, 3)).tolist() == [GREYS.tolist()]
    assert fit_picture(opened, (3, 2, 3)).tolist() == [GREYS.tolist()] * 3


def test_one_bit_pictures_are_black_and_white(tmp_path):
    opened = saved(Image.fromarray(GREYS > 127), tmp_path / "scan.png")
    assert np.asarray(opened).tolist() == [[0, 0, 0], [255, 255, 255]]


@pytest.mark.parametrize("name", ["photo.png", "photo.tif", "photo.webp"])
def test_exif_rotation_is_applied_once(tmp_path, name):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # to be shown turned a quarter clockwise
    opened = saved(Image.fromarray(GREYS), tmp_path / name, exif=exif, lossless=True)
    assert np.asarray(opened.convert("L")).tolist() == [[153, 0], [204, 51], [255, 102]]


@pytest.mark.parametrize(("ink", "expected"), [(0, [0, 255]), (255, [255, 0])])
def test_ink_on_a_transparent_sheet_stays_visible(tmp_path, ink, expected):
    pixels = np.array([[[ink, ink, ink, 255], [ink, ink, ink, 0]]], np.uint8)
    opened = saved(Image.fromarray(pixels), tmp_path / "ink.png")
    assert fit_picture(opened, (1, 1, 2)).flatten().tolist() == expected


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_transparent_shade_becomes_alpha(tmp_path, dtype):
    opened = saved(Image.fromarray(GREYS.astype(dtype)), tmp_path / "key.png", transparency=51)
    assert np.asarray(opened.getchannel("A")).tolist() == [[255, 0, 255], [255, 255, 255]]


def test_scaling_down_averages_fine_detail_and_keeps_the_axes():
    pixels = np.zeros((400, 600, 3), np.uint8)
    pixels[:, ::2, 0] = 200  # stripes that sampling would turn into 0 or 200
    pixels[:200, :, 2] = 255
    red, green, blue = fit_picture(Image.fromarray(pixels), (3, 8, 4)).numpy()
    assert red.shape == (8, 4)
    assert np.abs(red - 100.0).max() <= 2
    assert (green.max(), blue[0].min(), blue[-1].max()) == (0, 255, 0)


@pytest.mark.parametrize("side", [9_000, 12_000, 60_000])  # around both of Pillow's own limits
def test_a_huge_picture_is_refused_from_its_header(tmp_path, side):
    path = tmp_path / "huge.png"
    Image.new("L", (1, 1)).save(path)
    raw = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + raw[24:29]
    path.write_bytes(raw[:12] + header + struct.pack(">I", zlib.crc32(header)) + raw[33:])
    with pytest.raises(InputError, match=r"huge\.png has more than the limit of 80,000,000"):
        open_picture(path)


def test_unreadable_files_are_named(tmp_path):
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (64, 64), np.uint8))
    noise.save(tmp_path / "whole.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "whole.jpg").read_bytes()[:1500])
    (tmp_path / "empty.png").touch()
    Image.fromarray(GREYS.astype(np.float32)).save(tmp_path / "range.tif")
    noise.save(tmp_path / "program.png", format="EPS")
    causes = {
        "cut.jpg": "truncated",
        "empty.png": "not a picture",
        "range.tif": "0.0 to 255.0",
        "program.png": "not a picture",
        "missing.png": "No such file",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=f"{name}.*{cause}"):
            open_picture(tmp_path / name)


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("lost", [1, 2, 12])
def test_a_jpeg_that_lacks_its_last_bytes_is_read(tmp_path, progressive, lost):
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8))
    whole = np.asarray(saved(noise, tmp_path / "a.jpg", progressive=progressive))
    (tmp_path / "a.jpg").write_bytes((tmp_path / "a.jpg").read_bytes()[:-lost])
    assert np.array_equal(np.asarray(open_picture(tmp_path / "a.jpg"))[:40], whole[:40])


def test_a_phones_heic_is_read(tmp_path):
    pixels = np.zeros((32, 64, 3), np.uint8)
    pixels[:, :32, 0] = pixels[:, 32:, 2] = 200
    pillow_heif.from_pillow(Image.fromarray(pixels)).save(tmp_path / "IMG_1.HEIC", quality=95)
    assert np.abs(np.asarray(open_picture(tmp_path / "IMG_1.HEIC"), int) - pixels).mean() < 4


def test_pictures_are_listed_in_order_without_clutter(tmp_path):
    wanted = ["a.JPG", "b/c.png/d.Tiff", "b/e.jpeg", "f.HEIC"]
    clutter = ["._a.JPG", ".cache/g.png", "__MACOSX/h.png", "b/Thumbs.db", "notes.txt"]
    for name in reversed(wanted + clutter):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "b/loop").symlink_to(tmp_path)
    assert list(pictures_in(tmp_path)) == [tmp_path / name for name in wanted]
