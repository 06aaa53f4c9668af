import numpy as np
import pytest
import torch
from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from capsnet import load
from capsnet.data import SampleDataModule
from capsnet.inference.handwriting import prepare_digit, prepare_drawing
from tests.inference import pages
from tests.inference.pages import drawing


@pytest.fixture(scope="module")
def sample():
    return SampleDataModule().splits.test


@pytest.fixture(scope="module")
def read():
    model = load()

    @torch.no_grad()
    def read(pictures):
        prepared = np.stack([prepare_digit(picture) for picture in pictures])
        return model(torch.from_numpy(prepared)[:, None] / 255).scores.argmax(dim=1).numpy()

    return read


def extent(digit):
    """Width and height."""
    picture = Image.fromarray(digit)
    return picture.crop(picture.getbbox()).size


SEVEN = [(30, 25), (70, 25), (45, 80)]


@pytest.mark.parametrize("scene", pages.SCENES)
def test_digits_are_read_in_every_scene(scene, sample, read):
    random = np.random.default_rng(0)
    digits = [sample.images[sample.labels == label][0, 0].numpy() for label in range(10)]
    answers = read([pages.SCENES[scene](digit, random) for digit in digits])
    assert (answers == np.arange(10)).sum() >= 9


def test_a_twelve_megapixel_photo(read):
    page = np.zeros((3000, 4000), np.float32)
    page = pages.drawn_on(page, lambda pen: pen.line([2000, 900, 2300, 900, 2100, 1400], 1, 5))
    assert read([pages.photograph(pages.paint(page), np.random.default_rng(0), noise=8)]) == [7]


@pytest.mark.parametrize("weight", ["normal", "bold"])
def test_printed_digits_cropped_to_their_ink(weight, read):
    face = font_manager.findfont(font_manager.FontProperties(family="DejaVu Sans", weight=weight))
    pictures = []
    for digit in "0123456789":
        picture = Image.new("L", (120, 120))
        ImageDraw.Draw(picture).text((10, 0), digit, 255, ImageFont.truetype(face, 90))
        pictures.append(picture.crop(picture.getbbox()).point(lambda value: 255 - value))
    assert (read(pictures) == np.arange(10)).sum() >= 9


@pytest.mark.parametrize("size", [16, 40, 90])
def test_a_typed_one_is_no_seven(size, read):
    pictures = [drawing(), drawing()]
    for picture, digit in zip(pictures, "17", strict=True):
        ImageDraw.Draw(picture).text((50, 50), digit, anchor="mm", font_size=size)
    assert read(pictures).tolist() == [1, 7]


def test_printed_digits_in_a_small_box_with_round_corners(read):
    pictures = [Image.new("L", (56, 56), 245) for _ in range(10)]
    for digit, pen in enumerate(map(ImageDraw.Draw, pictures)):
        pen.text((28, 28), str(digit), 20, anchor="mm", font_size=40)
        pen.rounded_rectangle([3, 3, 52, 52], 9, outline=20, width=2)
    assert read(pictures).tolist() == list(range(10))


def cell(digit, *lines):
    """In Pillow's font, which the shipped weights have not seen."""
    pen = ImageDraw.Draw(picture := Image.new("L", (60, 60), 250))
    pen.text((30, 30), str(digit), 20, anchor="mm", font_size=40)
    for line in lines:
        pen.line(line, 20, 6)
    return picture


@pytest.mark.parametrize(
    "lines",
    [
        [(0, 8, 60, 9)],
        [(52, 0, 51, 60)],
        [(0, 52, 60, 52), (8, 0, 8, 60)],
        [(0, 7, 60, 7), (0, 53, 60, 53), (7, 0, 7, 60), (53, 0, 53, 60)],
    ],
    ids=["above", "beside", "corner", "around"],
)
def test_the_thick_sides_of_a_sudokus_cell_are_erased(lines, read):
    for digit in range(10):
        framed, alone = (extent(prepare_digit(each)) for each in (cell(digit, *lines), cell(digit)))
        assert framed == pytest.approx(alone, abs=2)
    assert read([cell(digit, *lines) for digit in range(10)]).tolist() == list(range(10))
    assert prepare_digit(cell("", *lines)) is None


def test_a_narrow_seven_or_four_is_no_typed_one(read):
    seven, four = [(38, 18), (62, 18), (48, 82)], [(56, 82), (56, 18), (38, 62), (64, 62)]
    assert read([drawing(seven), drawing(four)]).tolist() == [7, 4]


def test_mnist_passes_unchanged(sample):
    for digit in sample.images[:, 0].numpy():
        assert np.array_equal(prepare_digit(Image.fromarray(digit)), digit)


def test_inverted_mnist_loses_next_to_nothing(sample, read):
    digits, labels = sample.images[:200, 0].numpy(), sample.labels[:200].numpy()
    right = (read(map(Image.fromarray, digits)) == labels).sum()
    assert (read(map(Image.fromarray, 255 - digits)) == labels).sum() >= right - 2


@pytest.mark.parametrize("pen", [1, 4, 16])
def test_the_result_has_the_form_of_mnist(pen, sample):
    digit = prepare_digit(drawing(SEVEN, pen=pen))
    assert (digit.shape, digit.dtype, max(extent(digit))) == ((28, 28), np.uint8, 20)
    centre = [(axis * digit).sum() / digit.sum() for axis in np.indices(digit.shape)]
    assert centre == pytest.approx([14, 14], abs=0.5)
    low, high = np.quantile(sample.images[sample.labels == 7].sum(dim=(1, 2, 3)), [0.2, 0.9])
    assert low < digit.sum() < high


def test_a_very_wide_digit_is_narrowed():
    width, height = extent(prepare_digit(drawing([(10, 30), (90, 30), (50, 80)])))
    assert height == 20
    assert width < 20


def test_a_detached_bar_is_kept_and_a_speck_at_the_same_distance_is_not():
    body = [(38, 30), (35, 52), (55, 50), (63, 65), (52, 80), (33, 78)]
    alone = prepare_digit(drawing(body))
    assert np.array_equal(prepare_digit(drawing(body, [(52, 24), (54, 24)])), alone)
    with_bar = prepare_digit(drawing(body, [(52, 24), (80, 22)]))
    assert extent(with_bar)[0] >= extent(alone)[0] + 3


def test_an_upright_line_from_edge_to_edge_is_a_one(read):
    assert read([drawing([(50, 0), (50, 99)], pen=2)]) == [1]


LEFT, TOP = [(3, 0), (3, 99)], [(0, 3), (99, 3)]


@pytest.mark.parametrize("sides", [[], [LEFT], [TOP], [LEFT, TOP]], ids=len)
@pytest.mark.parametrize("x", [14, 50, 90])
def test_a_straight_one_outlives_the_sides_of_its_box(x, sides):
    width, height = extent(prepare_digit(drawing([(x, 12), (x, 92)], *sides, pen=2)))
    assert (width <= 4, height) == (True, 20)


@pytest.mark.parametrize("margin", [1, 4, 10])
@pytest.mark.parametrize("pen", [2, 4])
def test_straight_strokes_along_the_edge_are_no_box(pen, margin, read):
    a, z = margin, 99 - margin
    shapes = [
        [(a, 25), (50, a), (z - 5, 20), (z - 8, 40), (a, z), (z, z)],
        [(z - 8, z), (z - 8, a), (a, 65), (z, 65)],
        [(z, a), (a + 3, a), (a, 45), (50, 40), (z, 60), (z - 8, z - 8), (50, z), (a, z - 8)],
        [(a, a), (z, a), (40, z)],
        [(a, a), (z, a), (z - 20, z)],
    ]
    assert read([drawing(shape, pen=pen) for shape in shapes]).tolist() == [2, 4, 5, 7, 7]


def test_a_long_detached_bar_near_the_top_is_no_box():
    body = [(28, 20), (26, 38), (44, 37), (50, 50), (42, 64), (24, 62)]
    picture = drawing(body, [(32, 14), (92, 12)], pen=3)
    assert extent(prepare_digit(picture))[0] >= 16


def test_a_bar_that_lies_on_a_line_is_kept():
    seven = [(30, 8), (70, 8), (45, 80)]
    picture = drawing(seven)
    ImageDraw.Draw(picture).line([(0, 8), (99, 8)], 0, 2)
    alone = extent(prepare_digit(drawing(seven)))
    assert extent(prepare_digit(picture)) == pytest.approx(alone, abs=1)


@pytest.mark.parametrize("hole", [(45, 35, 60, 65), None], ids=["a square 0", "a bold 1"])
def test_a_block_digit_is_not_taken_for_a_card(hole):
    picture = drawing()
    ImageDraw.Draw(picture).rectangle((30, 20, 75 if hole else 45, 80), 0)
    if hole:
        ImageDraw.Draw(picture).rectangle(hole, 255)
    digit = prepare_digit(picture)
    assert (digit[14, 14] < 128) == bool(hole)


def test_a_digit_that_touches_its_box(read):
    box = [(10, 10), (90, 10), (90, 90), (10, 90), (10, 10)]
    assert read([drawing(box, [(30, 25), (70, 25), (42, 90)], pen=2)]) == [7]


@pytest.mark.parametrize("name", pages.blank_pages(np.random.default_rng(0)))
def test_a_page_without_a_digit_is_blank(name):
    assert prepare_digit(pages.blank_pages(np.random.default_rng(0))[name]) is None


@pytest.mark.parametrize("turns", range(4))
def test_a_drawing_is_the_same_wherever_it_lies(turns):
    """A square 0 and a far stroke, which on paper would be a form's box and a neighbour."""
    ink = np.zeros((70, 100), np.uint8)
    ink[:, :40] = ink[10:60, 90:] = 255
    ink[8:-8, 8:32] = 0
    ink = np.rot90(ink, turns)
    middle = prepare_drawing(np.pad(ink, 30))
    assert ndimage.label(middle > 127)[1] == 2
    for margins in (0, 60), (60, 0), 0:
        assert np.array_equal(prepare_drawing(np.pad(ink, margins)), middle)


def test_a_dot_is_no_drawing_yet():
    dot = np.pad(np.full((10, 10), 255, np.uint8), 65)
    assert prepare_drawing(dot) is None
    assert prepare_drawing(0 * dot) is None
