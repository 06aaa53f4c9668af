"""Pictures such as people take of a digit, made from a digit in MNIST's form.

Each scene takes the digit (uint8, light on dark) and a random generator, and returns a picture.
"""

import io

import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageDraw
from scipy import ndimage

SCENES = {}


def scene(function):
    SCENES[function.__name__] = function
    return function


def strokes(digit, size, pen=None):
    """The digit, cropped and `size` pixels long, in 0..1. `pen` redraws it at that width."""
    picture = Image.fromarray(digit)
    scale = size / max(picture.crop(picture.getbbox()).size)
    picture = picture.resize([round(side * scale) for side in picture.size], Image.BICUBIC)
    mask = ndimage.gaussian_filter(np.pad(picture, size // 4), size / 40) > 110
    if pen:
        mask = ndimage.distance_transform_edt(~_skeleton(mask)) <= pen / 2
    return mask[ndimage.find_objects(mask.view(np.uint8))[0]].astype(np.float32)


def _skeleton(mask):
    corner = np.array([[0, 0, 0], [0, 1, 1], [0, 1, 0]]), np.array([[1, 1, 0], [1, 0, 0], [0] * 3])
    side = np.array([[0, 0, 0], [0, 1, 0], [1, 1, 1]]), np.array([[1, 1, 1], [0] * 3, [0] * 3])
    box = ndimage.find_objects(mask.view(np.uint8))[0]
    mask = mask.copy()
    thin = np.pad(mask[box], 1)
    for _ in range(int(ndimage.distance_transform_edt(thin).max()) + 1):
        for turn in range(4):
            for hit, miss in side, corner:
                thin &= ~ndimage.binary_hit_or_miss(thin, np.rot90(hit, turn), np.rot90(miss, turn))
    mask[box] = thin[1:-1, 1:-1]
    return mask


def place(ink, shape, random, margin=0.1):
    """`ink` somewhere on an empty page."""
    page = np.zeros(shape, np.float32)
    top, left = (
        random.integers(int(margin * side), int((1 - margin) * side) - own + 1)
        for side, own in zip(shape, ink.shape, strict=True)
    )
    page[top : top + ink.shape[0], left : left + ink.shape[1]] = ink
    return page


def paint(page, ink=(20, 20, 30), paper=(240, 238, 230)):
    cover = page[..., None]
    return cover * np.float32(ink) + (1 - cover) * np.float32(paper)


def picture_of(pixels):
    return Image.fromarray(np.clip(pixels, 0, 255).astype(np.uint8))


def photograph(pixels, random, noise=5):
    """Under slanting light and a soft shadow, with a lens's blur and falloff, noise and JPEG."""
    height, width = pixels.shape[:2]
    y, x = np.ogrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j]
    a, b = random.uniform(0, 2 * np.pi, 2)
    light = (0.8 + 0.15 * (x * np.cos(a) + y * np.sin(a))) * (1 - 0.12 * (x**2 + y**2))
    past_edge = x * np.cos(b) + y * np.sin(b) - random.uniform(-0.3, 0.6)
    light *= 1 - 0.2 * (1 + np.tanh(past_edge / random.uniform(0.02, 0.2)))
    pixels = ndimage.uniform_filter(pixels, (2, 2, 1)) * light[..., None].astype(np.float32)
    pixels += noise * random.standard_normal((height, width, 1), np.float32)
    file = io.BytesIO()
    picture_of(pixels).save(file, "JPEG", quality=60)
    return Image.open(file).convert("RGB")


def drawn_on(page, draw):
    picture = Image.fromarray(page)
    draw(ImageDraw.Draw(picture))
    return np.asarray(picture)


def drawing(*lines, pen=4, size=(100, 100)):
    picture = Image.new("L", size, 255)
    for line in lines:
        ImageDraw.Draw(picture).line(line, 0, pen, "curve")
    return picture


def scanned(page):
    return Image.fromarray(page < 0.5).convert("L")


@scene
def scan(digit, random):
    return scanned(place(strokes(digit, 70, pen=3), (110, 100), random))


@scene
def hairline(digit, random):
    return scanned(place(strokes(digit, 120, pen=1), (200, 200), random))


@scene
def marker(digit, random):
    return scanned(place(strokes(digit, 60, pen=15), (110, 110), random))


@scene
def chalk(digit, random):
    page = place(strokes(digit, 90, pen=6), (160, 200), random)
    return photograph(paint(page, (225, 225, 215), (40, 65, 50)), random)


@scene
def photo(digit, random):
    return photograph(paint(place(strokes(digit, 100, pen=4), (300, 400), random)), random)


@scene
def pencil(digit, random):
    page = place(strokes(digit, 100, pen=4), (200, 260), random)
    pressure = np.linspace(*random.permutation([0.6, 1]), len(page))[:, None]
    page = page * pressure * random.uniform(0.4, 1, page.shape)
    return photograph(paint(page, (130, 130, 135)), random, noise=3)


@scene
def coloured(digit, random):
    pairs = [
        ((255, 235, 0), (255, 255, 255)),
        ((220, 40, 40), (40, 140, 40)),
        ((30, 50, 180), (250, 240, 120)),
        ((255, 255, 255), (200, 30, 30)),
    ]
    page = place(strokes(digit, 80), (140, 140), random)
    return photograph(paint(page, *pairs[random.integers(len(pairs))]), random)


@scene
def transparent(digit, random):
    page = place(strokes(digit, 80), (140, 140), random)
    colour = np.full((*page.shape, 3), random.choice([0, 128, 255]))
    return picture_of(np.dstack([colour, 255 * page]))


@scene
def sticker(digit, random):
    page = place(strokes(digit, 60), (100, 100), random)
    sheet = np.dstack([paint(page), np.full(page.shape, 255)])
    return picture_of(np.pad(sheet, [(15, 15), (15, 15), (0, 0)]))


@scene
def tight(digit, random):
    return scanned(strokes(digit, 80, pen=random.choice([3, 8])))


@scene
def tight_bold(digit, random):
    page = np.pad(strokes(digit, 40), random.integers(3))
    return scanned(page if random.random() < 0.5 else 1 - page)


@scene
def small(digit, random):
    return photograph(paint(place(strokes(digit, 26), (390, 520), random)), random)


@scene
def specks(digit, random):
    page = place(strokes(digit, 70, pen=4), (140, 140), random)
    for y, x, size in random.integers([0, 0, 1], [140, 140, 4], (12, 3)):
        page[y : y + size, x : x + size] = 1
    return scanned(page)


@scene
def boxed(digit, random):
    page = place(strokes(digit, 70, pen=4), (140, 130), random, margin=0.15)
    inset = random.integers(0, 18)
    box = inset, inset, 129 - inset, 139 - inset
    return scanned(drawn_on(page, lambda pen: pen.rectangle(box, outline=1, width=2)))


@scene
def box_remains(digit, random):
    page = place(strokes(digit, 70, pen=3), (110, 100), random)
    for side in random.choice(4, 2, replace=False):
        np.rot90(page, side)[random.integers(2) : 3, random.integers(40) :] = 1
    return scanned(page)


@scene
def ruled(digit, random):
    page = place(strokes(digit, 90, pen=4), (240, 300), random, margin=0.15)
    rise, depth = random.integers(-15, 15), random.choice([0.3, 0.6, 1])
    lines = np.zeros_like(page)
    for y in range(random.integers(-20, 40), 260, 70):
        lines = drawn_on(lines, lambda pen, y=y: pen.line((0, y, 300, y + rise), depth, 2))
    return photograph(paint(np.maximum(page, lines)), random)


@scene
def squared(digit, random):
    page = place(strokes(digit, 90, pen=4), (240, 300), random, margin=0.15)
    lines = np.zeros_like(page)
    lines[random.integers(30) :: 30] = lines[:, random.integers(30) :: 30] = 0.5
    return photograph(paint(np.maximum(page, lines), (30, 40, 120)), random)


def cell(random, sides, tilt=0):
    """Some sides of a cell, each running from edge to edge of a page of 110 by 100."""
    page = np.zeros((110, 100), np.float32)
    for side in random.choice(4, sides, replace=False):
        inset = random.integers(9)
        np.rot90(page, side)[inset : inset + random.integers(1, 4)] = 1
    return ndimage.rotate(page, random.uniform(-tilt, tilt), reshape=False, order=1, mode="nearest")


@scene
def box_side(digit, random):
    """The cut missed the box, so the digit is as near to an edge as the line is."""
    page = place(strokes(digit, 85), (110, 100), random, margin=0.01)
    return picture_of(paint(np.maximum(page, 0.7 * cell(random, 1))))


@scene
def cell_corner(digit, random):
    """Lines as heavy as the pen, which stop short of the far edges."""
    page = place(strokes(digit, 32, pen=2), (56, 56), random, margin=0.15)
    corner = np.rot90(page, random.integers(4))
    corner[3:5, 3:46] = corner[3:46, 3:5] = 1
    return scanned(page)


@scene
def pencil_in_a_tilted_cell(digit, random):
    page = 0.45 * place(strokes(digit, 65), (110, 100), random)
    return picture_of(paint(np.maximum(page, cell(random, random.integers(3, 5), tilt=4))))


def grid(random, size, slope, bow):
    y, x = np.indices((size, size)) - size / 2
    across = [b + way * slope * a + bow * a**2 / size for a, b, way in [(x, y, 1), (y, x, -1)]]
    return ((np.array(across) + random.integers(24)) % 24 < 2).any(axis=0)


@scene
def bowed_grid(digit, random):
    size = random.choice([64, 130])
    page = place(strokes(digit, int(0.7 * size)), (size, size), random)
    lines = grid(random, size, random.uniform(-0.3, 0.3), bow=0.15)
    return photograph(paint(np.maximum(page, 0.35 * lines), (70, 80, 150)), random, noise=2)


@scene
def chalk_on_a_bright_grid(digit, random):
    page = place(strokes(digit, 80, pen=6), (120, 120), random)
    lines = grid(random, 120, random.uniform(-0.2, 0.2), bow=0)
    return picture_of(paint(np.maximum(page, lines), (225, 225, 215), (40, 65, 50)))


@scene
def broken(digit, random):
    page = place(strokes(digit, 70, pen=3), (110, 100), random)
    skips = ndimage.gaussian_filter(random.standard_normal(page.shape), 1.5)
    return scanned(page * (skips > np.quantile(skips, 0.3)))


@scene
def on_a_desk(digit, random):
    sheet = paint(place(strokes(digit, 80, pen=4), (220, 260), random, margin=0.2))
    sheet = picture_of(sheet).rotate(
        random.uniform(-6, 6), Image.BILINEAR, True, None, None, "#543"
    )
    desk = Image.new("RGB", (360, 280), "#543")
    desk.paste(sheet, (random.integers(-20, 70), random.integers(-20, 40)))
    return photograph(np.asarray(desk, np.float32), random)


@scene
def on_a_note(digit, random):
    """A card that is small in the picture, and stands out more than its ink does."""
    page = place(strokes(digit, 70, pen=4), (130, 140), random)
    note = picture_of(paint(page, (30, 50, 180), (250, 240, 120)))
    note = note.rotate(random.uniform(-12, 12), Image.BILINEAR, True, None, None, "#543")
    desk = Image.new("RGB", (480, 360), "#543")
    desk.paste(note, (random.integers(20, 280), random.integers(20, 170)))
    return photograph(np.asarray(desk, np.float32), random)


@scene
def plotted(digit, random):
    """As `imshow` and `savefig` give it: in a white margin, with ticks."""
    figure, file = Figure((4, 3)), io.BytesIO()
    figure.subplots().imshow(digit, cmap=random.choice(["gray", "viridis"]))
    figure.savefig(file)
    return Image.open(file)


@scene
def thumbnail(digit, random):
    return Image.fromarray(255 - digit)


@scene
def wide(digit, random):
    page = scanned(place(strokes(digit, 70, pen=3), (110, 100), random))
    return page.resize((140, 110))


@scene
def grainy_marker(digit, random):
    page = place(strokes(digit, 80, pen=9), (130, 130), random)
    return scanned(page * (random.random(page.shape) > 0.3))


@scene
def under_a_hand(digit, random):
    """A band of shadow, about as wide as the digit, with fairly sharp edges."""
    page = place(strokes(digit, 90, pen=4), (240, 320), random)
    start = random.integers(40, 220)
    band = drawn_on(0 * page, lambda pen: pen.line((start, -40, start + 60, 280), 0.4, 60))
    light = 1 - ndimage.gaussian_filter(band, 5)
    return photograph(paint(page, (60, 70, 130)) * light[..., None], random)


@scene
def at_the_edge(digit, random):
    page = place(strokes(digit, 70, pen=4), (110, 100), random, margin=0)
    return scanned(page[:, np.flatnonzero(page.any(axis=0))[0] :])


def blank_pages(random):
    """Pictures with no digit, by name."""
    empty = np.zeros((240, 320), np.float32)
    lines, dust, dot = empty.copy(), empty.copy(), empty.copy()
    lines[20::40] = 0.6
    dust[random.integers(240, size=25), random.integers(320, size=25)] = 1
    dot[100:106, 150:156] = 1
    box = drawn_on(empty, lambda pen: pen.rectangle((60, 40, 220, 200), outline=1, width=3))
    card = np.pad(empty[:120, :140], 60, constant_values=1)
    return {
        "white": Image.new("L", (100, 100), 255),
        "black": Image.new("L", (28, 28), 0),
        "one pixel": Image.new("RGB", (1, 1), "red"),
        "a strip": Image.new("L", (3000, 1), 200),
        "transparent": Image.new("RGBA", (50, 50)),
        "photographed": photograph(paint(empty), random),
        "photographed upright": photograph(paint(empty[:, :100]), random),
        "photographed without noise": photograph(paint(empty), random, noise=0),
        "a blackboard": photograph(paint(empty, paper=(40, 60, 50)), random),
        "ruled": photograph(paint(lines), random),
        "an empty box": scanned(box),
        "an empty cell": scanned(cell(np.random.default_rng(0), 4)),
        "squared": scanned(grid(np.random.default_rng(0), 120, slope=0.1, bow=0)),
        "an empty card": photograph(paint(card), random),
        "dust": scanned(dust),
        "a dot": scanned(dot),
        "sensor noise": picture_of(random.normal(200, 12, (200, 200, 3))),
        "small sensor noise": picture_of(random.normal(200, 8, (28, 28))),
        "clipped noise": picture_of(random.normal(255, 6, (100, 100))),
        "static": picture_of(random.integers(256, size=(100, 100))),
        "one-bit static": scanned(random.random((100, 100))),
    }
