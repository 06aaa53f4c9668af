import os

import numpy as np
import pytest
import torch
from PIL import Image

from capsnet.cli.command import override
from capsnet.core import memory
from capsnet.data import TableDataModule
from capsnet.data.readers.pictures import fit_picture
from capsnet.errors import InputError
from tests import commands
from tests.experiment import Experiment

IMAGES = np.random.default_rng(0).integers(0, 256, (12, 18, 18), np.uint8)
IMAGES[:, [0, -1], [0, -1]] = 0  # dark corners, as digits have
COLOUR = np.random.default_rng(1).integers(0, 256, (12, 18, 18, 3), np.uint8)
LABELS = np.array([2, 10, 7] * 4)
HEADER = ["label", *(f"pixel{n}" for n in range(324))]
BODY = [[label, *image.ravel()] for label, image in zip(LABELS, IMAGES, strict=True)]
TABLE = [HEADER, *BODY]


def text(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def changed(line, column, value):
    rows = [list(row) for row in TABLE]
    rows[line - 1][column] = value
    return text(rows)


def contents(splits):
    """Each image with its class, whichever split it went to."""
    return sorted(
        (image.numpy().tobytes(), splits.class_names[label])
        for split in (splits.train, splits.val, splits.test)
        for image, label in zip(split.images, split.labels, strict=True)
    )


def expected(images=IMAGES, labels=LABELS):
    return sorted((i.tobytes(), str(label)) for i, label in zip(images, labels, strict=True))


@pytest.fixture
def csv(tmp_path):
    def read(content, **options):
        path = tmp_path / "table.CSV"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return TableDataModule(path, **options).splits

    return read


@pytest.fixture
def npz(tmp_path):
    def read(arrays, **options):
        np.savez_compressed(tmp_path / "table.npz", **arrays)
        return TableDataModule(tmp_path / "table.npz", **options).splits

    return read


SAVED = {
    "clean": text(TABLE),
    "byte-order mark": "\ufeff" + text(TABLE),
    "CRLF": text(TABLE).replace("\n", "\r\n"),
    "CR": text(TABLE).replace("\n", "\r"),
    "semicolons": text(TABLE, ";"),
    "tabs": text(TABLE, "\t"),
    "spaces": text(TABLE, " , "),
    "spaces alone": text(TABLE, " "),
    "UTF-16": text(TABLE).encode("utf-16"),
    "capitals": text(TABLE).upper(),
    "quotes": text([f'"{cell}"' for cell in row] for row in TABLE),
    "empty rows": text([HEADER, [], *BODY[:5], [" "], *BODY[5:], [""] * 325]),
    "title": "sep=,\nDigits, 2024\n" + text([["Mine"] + [""] * 324, *TABLE]),
    "trailing separator": text([*row, ""] for row in TABLE),
    "reversed columns": text(row[::-1] for row in TABLE),
    "columns sorted as text": text(zip(*sorted(zip(*TABLE, strict=True)), strict=True)),
    "index and remarks": text([n or "", *row, "remarks"] for n, row in enumerate(TABLE)),
    "numbered header": text([range(325), *BODY]),
    "numbered pixels": text([["Label", *range(324)], *BODY]),
    "grid names": text([["class", *(f"{r + 1}x{c + 1}" for r, c in np.ndindex(18, 18))], *BODY]),
    "no header": text(BODY),
    "no header, label last": text([*row[1:], row[0]] for row in BODY),
    "savetxt": text([f"{cell:.18e}" for cell in row] for row in BODY),
    "unit range": text(
        [HEADER, *([row[0], *np.round(np.divide(row[1:], 255), 4)] for row in BODY)]
    ),
    "decimal commas": text([HEADER, *np.array(BODY, float)], ";").replace(".", ","),
}


@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_gives_the_same_data(csv, way):
    splits, clean = csv(SAVED[way]), csv(SAVED["clean"], seed=1)
    assert splits.class_names == ["2", "7", "10"]
    assert contents(splits) == expected()
    assert torch.equal(splits.train.images, clean.train.images)


@pytest.mark.parametrize("names", [["007", "7", "na", "=кошка"], ["1_10", "11_0", "30E1", "٣"]])
def test_labels_stay_text(csv, names):
    labels = names * 3
    rows = [[label, *row[1:]] for label, row in zip(labels, BODY, strict=True)]
    assert contents(csv(text([HEADER, *rows]))) == expected(labels=labels)


@pytest.mark.parametrize("name", ["x{x}_y{y}", "Y{y}X{x}", "pixel_col{x}_row{y}", "c{x}r{y}"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_named_axes_are_not_transposed(csv, caplog, name, order):
    images = IMAGES[:, :17]
    names = np.array([[name.format(x=x, y=y) for x in range(18)] for y in range(17)])
    rows = ([label, *image.ravel(order)] for label, image in zip(LABELS, images, strict=True))
    splits = csv(text([["label", *names.ravel(order)], *rows]))
    assert (splits.image_shape, contents(splits)) == ((1, 17, 18), expected(images))
    assert not caplog.text


def test_named_axes_may_include_the_channel(csv):
    header = ["label", *(f"x{x}_y{y}_c{c}" for y, x, c in np.ndindex(18, 18, 3))]
    splits = csv(text([header, *np.c_[LABELS, COLOUR.reshape(12, -1)]]))
    assert contents(splits) == expected(COLOUR.transpose(0, 3, 1, 2))


def test_unnamed_axes_that_may_be_transposed_draw_a_warning(csv, caplog):
    csv(text([["label", *(f"p_{x}_{y}" for y, x in np.ndindex(18, 18))], *BODY]))
    assert "p_0_0, p_1_0" in caplog.text


@pytest.mark.parametrize("name", ["?", "None", "none", "NA", "-", r"\N", "#REF!", "Cat", "ｃａｔ."])
def test_a_label_that_may_be_no_class_has_to_be_kept(csv, name):
    labels = ["cat", name, "cat"] * 4
    content = text([HEADER, *([n, *row[1:]] for n, row in zip(labels, BODY, strict=True))])
    with pytest.raises(InputError, match=r"Line 3 .* looks like .*data\.keep_classes"):
        csv(content)
    assert contents(csv(content, keep_classes=[name])) == expected(labels=labels)


REFUSED = {
    "short row": (text([*TABLE[:4], BODY[3][:-1]]), "Line 5 .* ragged"),
    "long row": ("Title\n\n" + text([*TABLE[:4], [*BODY[3], 0]]), "Line 7 .* ragged"),
    "short first row": (text([BODY[0][:200], *BODY[1:]]), "ragged"),
    "word": (changed(4, 6, "x"), "Line 4 .* 'x' in column pixel5"),
    "empty pixel": (changed(4, 324, ""), "Line 4 .* '' in column pixel323"),
    "NaN pixel": (changed(3, 9, "NaN"), "Line 3 .* NaN"),
    "bright pixel": (changed(3, 9, 256), "Line 3 .* outside 0 to 255"),
    "negative pixel": (changed(3, 9, -1), "Line 3 .* outside 0 to 255"),
    "empty label": (changed(6, 0, ""), "Line 6 .* label ''"),
    "NaN label": (changed(6, 0, "NaN"), "Line 6 .* label 'NaN'"),
    "stray label": (changed(6, 0, "about 7"), "Line 6 .* label 'about 7'"),
    "full-width label": (changed(6, 0, "７"), "Line 6 .* label '７'"),
    "rows in quotes": ("".join(f'"{row}"\n' for row in text(TABLE).split()), "one pair of quotes"),
    "fractional label": (changed(6, 0, 7.5), "Line 6 .* label '7.5'"),
    "open quote": (changed(6, 0, '"7'), "stray quote"),
    "sorted by label": (
        text([n // 1200, *[0] * 14, 255, n % 2] for n in range(1300)),
        "data.label_column=first",
    ),
    "two scales": (text([*TABLE, [2, *[0.5] * 324]]), "Line 14 .* 0 to 1"),
    "no labels": (text(row[1:] for row in TABLE), "no label column"),
    "unknown label": (changed(1, 0, "kind"), "it has kind. Set data.label_column"),
    "either end": (text([*row, row[0]] for row in BODY), "data.label_column=first"),
    "last column missing": (text(row[:-1] for row in TABLE), "323 pixel columns"),
    "repeated column": (changed(1, 5, "pixel3"), "skip or repeat"),
    "header only": (text([HEADER]), "no rows"),
    "empty": ("", "no table"),
    "no text": (b"\x81\x8d", "data.encoding"),
}


@pytest.mark.parametrize("fault", REFUSED)
def test_a_faulty_table_is_explained(csv, fault):
    content, message = REFUSED[fault]
    with pytest.raises(InputError, match=message):
        csv(content)


@pytest.mark.parametrize(
    ("content", "column"),
    [(changed(1, 0, "Kind"), "kind"), (text([*row[1:], row[0]] for row in BODY), "last")],
    ids=["by name", "by place"],
)
def test_the_label_column_can_be_named(csv, content, column):
    assert contents(csv(content, label_column=column)) == expected()


@pytest.mark.parametrize(
    ("stored", "shape"), [(COLOUR, [18, 18, 3]), (COLOUR.transpose(0, 3, 1, 2), [3, 18, 18])]
)
def test_flat_colour_needs_its_order(csv, stored, shape):
    content = text([["label", *range(972)], *np.c_[LABELS, stored.reshape(12, -1)]])
    with pytest.raises(InputError, match=r"data.shape=\[18,18,3\].*data.shape=\[3,18,18\]"):
        csv(content)
    assert contents(csv(content, shape=shape)) == expected(COLOUR.transpose(0, 3, 1, 2))


def test_a_folder_of_tables_gives_the_splits(tmp_path):
    (tmp_path / "fashion-mnist_train.csv").write_text(text(TABLE[:10]))
    (tmp_path / "fashion-mnist_test.csv").write_text(text([HEADER, *BODY[9:]]))
    splits = TableDataModule(tmp_path).splits
    assert np.array_equal(splits.test.images[:, 0], IMAGES[9:])
    assert contents(splits) == expected()


def test_keras_layout(npz):
    keras = {
        "x_train": IMAGES[:9],
        "y_train": LABELS[:9],
        "x_test": IMAGES[9:],
        "y_test": LABELS[9:],
    }
    splits = npz(keras)
    assert np.array_equal(splits.test.images[:, 0], IMAGES[9:])
    assert (len(splits.val), contents(splits)) == (3, expected())


def test_medmnist_layout(npz):
    rows = {"train": slice(6), "val": slice(6, 8), "test": slice(8, 12)}
    splits = npz(
        {f"{split}_images": COLOUR[rows[split]] for split in rows}
        | {f"{split}_labels": LABELS[rows[split], None].astype(np.uint8) for split in rows}
    )
    assert np.array_equal(splits.val.images.permute(0, 2, 3, 1), COLOUR[6:8])
    assert contents(splits) == expected(COLOUR.transpose(0, 3, 1, 2))


@pytest.mark.parametrize(
    "images",
    [
        IMAGES[..., None],
        IMAGES[:, None],
        IMAGES.reshape(12, -1),
        IMAGES / 255,
        IMAGES.astype(">i8"),
    ],
    ids=["channel last", "channel first", "flat", "unit range", "wide"],
)
def test_array_layouts(npz, images):
    assert contents(npz({"X": images, "y": LABELS.astype(float)})) == expected()


def test_one_hot_and_text_labels(npz):
    hot = np.eye(11)[LABELS]
    assert contents(npz({"images": IMAGES, "labels": hot})) == expected()
    assert contents(npz({"images": IMAGES, "labels": LABELS.astype(bytes)})) == expected()


@pytest.mark.parametrize("scale", [[0, 15], [-1, 1], [0, 65535]])
def test_an_ambiguous_range_needs_its_key(npz, scale):
    sixteenths = IMAGES // 16
    arrays = {"x": scale[0] + sixteenths / 15 * (scale[1] - scale[0]), "y": LABELS}
    with pytest.raises(InputError, match=f"from {scale[0]} to {scale[1]}. Set data.pixel_range"):
        npz(arrays)
    assert contents(npz(arrays, pixel_range=scale)) == expected(sixteenths * 17)


def test_tiny_images_are_scaled_as_prediction_scales_them(npz):
    tiny = IMAGES[:, :8, :8]
    scaled = [fit_picture(Image.fromarray(image), (1, 32, 32)).numpy() for image in tiny]
    assert contents(npz({"x": tiny, "y": LABELS})) == expected(scaled)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"arr_0": IMAGES, "arr_1": LABELS}, r"no train images .*arr_0, arr_1.*x_train"),
        ({"x": IMAGES, "y": LABELS, "x_test": IMAGES}, "no test labels"),
        ({"x": IMAGES, "y": LABELS[:5]}, "12 examples in x"),
        ({"x": IMAGES, "y": np.full((12, 14), 2)}, "several values"),
        ({"x": np.zeros((12, 9, 9, 9)), "y": LABELS}, "not grey or colour"),
        ({"x": IMAGES[:0], "y": LABELS[:0]}, "no images"),
    ],
)
def test_a_faulty_archive_is_explained(npz, arrays, message):
    with pytest.raises(InputError, match=message):
        npz(arrays)


def test_a_truncated_archive_is_explained(tmp_path):
    path = tmp_path / "table.npz"
    np.savez(path, x=IMAGES, y=LABELS)
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(InputError, match="truncated"):
        TableDataModule(path).read()


def test_nothing_is_unpickled(npz, tmp_path):
    class Witness:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "unpickled"),)

    with pytest.raises(InputError, match="pickled objects"):
        npz({"x": IMAGES, "y": np.array([Witness()] * 12)})
    assert not (tmp_path / "unpickled").exists()


def test_a_table_that_cannot_fit_is_refused(csv, npz, monkeypatch):
    monkeypatch.setattr(memory, "host_memory", lambda: 5000)
    with pytest.raises(InputError, match=r"Reading .* needs about"):
        csv(text(TABLE))
    with pytest.raises(InputError, match=r"Reading .* needs about"):
        npz({"x": IMAGES, "y": LABELS})


def test_a_dozen_rows_train(tmp_path, config):
    (tmp_path / "table.csv").write_text(text(TABLE))
    own = ["data=table", override("data.path", tmp_path / "table.csv")]
    own += ["logger=none", "callbacks.dashboard.enabled=false"]
    experiment = Experiment.build(config(*commands.TINY, *own))
    experiment.fit()
    metrics = experiment.test_best()
    assert (metrics["train/steps"], metrics["test/count"]) == (1, 3)


def test_a_column_gives_the_split(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (40, 400))
    lines = [",".join(["label", "Usage", *(f"pixel{n}" for n in range(400))])]
    for row, values in enumerate(pixels):
        lines.append(",".join(map(str, [row % 2, "Test" if row < 20 else "Training", *values])))
    (tmp_path / "t.csv").write_text("\n".join(lines))
    tested = TableDataModule(tmp_path / "t.csv").splits.test.images
    assert tested.flatten(1).tolist() == pixels[:20].tolist()


def test_a_trained_models_pixel_range_applies_to_a_dark_table(tmp_path):
    np.savez(tmp_path / "t.npz", x=np.full((8, 20, 20), 160), y=np.arange(8) % 2)
    data = TableDataModule(tmp_path / "t.npz")
    data.prepare_for(["0", "1"], [1, 20, 20], {"method": "resize", "pixel_range": [0, 4080]})
    assert data.examples(data.found)[:].unique().tolist() == [10]


def test_one_colour_image_is_not_taken_for_many_thin_ones(tmp_path):
    np.savez(tmp_path / "t.npz", x=np.full((20, 20, 3), 160), y=np.arange(20) % 2)
    with pytest.raises(InputError, match=r"shape \[20, 3\], which are not grey or colour"):
        TableDataModule(tmp_path / "t.npz").read()
