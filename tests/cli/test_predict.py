import csv
import json
import os
import re
import weakref
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

from capsnet import load
from capsnet.cli.predict import predict
from capsnet.data import SampleDataModule
from capsnet.data.readers.listed_pictures import label_files_in
from capsnet.errors import InputError
from capsnet.inference import contact_sheet, prediction
from capsnet.inference.preparation import Preparation
from tests import commands
from tests.inference.checkpoints import configured, untrained


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def seven(path=None):
    picture = Image.new("L", (120, 90), 255)
    ImageDraw.Draw(picture).line([(40, 20), (80, 20), (55, 75)], 0, 3)
    if path:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        picture.save(path)
    return picture


def run(*overrides, **texts):
    predict(configured("predict", *overrides, **texts))


def rows(path="out.csv"):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_the_command_prints_its_answer_and_leaves_nothing_behind(tmp_path):
    seven("my scans/数字.png")
    result = commands.run("predict", 'input="my scans/数字.png"', cwd=tmp_path)
    label, score, chance, path = re.split(" {2,}", result.stdout.strip())
    assert (label, path, result.stderr) == ("7", str(Path("my scans/数字.png")), "")
    assert 0.5 < float(score) < 1
    assert 99 < float(chance.strip(">%")) < 100
    assert [each.name for each in tmp_path.iterdir()] == ["my scans"]


def test_the_command_names_bad_pictures_carries_on_and_fails(tmp_path):
    seven("in/z.png")
    Path("in/cut.png").write_bytes(Path("in/z.png").read_bytes()[:100])
    Image.new("RGB", (60, 60), "ivory").save("in/empty.jpg")
    errors = commands.refusal("predict", "input=in", "output=out.csv", "sheet=s.png", cwd=tmp_path)
    assert f"{Path('in/cut.png')} cannot be read" in errors
    assert f"{Path('in/empty.jpg')} looks blank" in errors
    assert [(row["path"], row["label"]) for row in rows()] == [("in/z.png", "7")]
    assert Path("s.png").exists()


def test_an_unquoted_path_is_shown_quoted(tmp_path):
    assert "'input=\"数字.png\"'" in commands.refusal("predict", "input=数字.png", cwd=tmp_path)


@pytest.mark.parametrize("command", ["predict", "evaluate", "export"])
def test_help_names_every_key_without_loading_torch(command, tmp_path):
    result = commands.run(command, "--help", cwd=tmp_path, env={"PYTHONPROFILEIMPORTTIME": "1"})
    for key in set(configured(command)) - {"paths", "seed"}:
        assert f"\n{key}=" in result.stdout
    assert " torch\n" not in result.stderr


def test_one_picture_needs_no_slow_library(tmp_path):
    seven("a.png")
    listing = {"PYTHONPROFILEIMPORTTIME": "1"}
    result = commands.run("predict", "input=a.png", cwd=tmp_path, env=listing, fresh=True)
    imported = set(re.findall(r"\| +(\S+)$", result.stderr, re.MULTILINE))
    assert {"torch", "scipy.ndimage._measurements"} <= imported
    slow = "lightning", "torchvision", "torchmetrics", "scipy.stats", "matplotlib", "pandas"
    assert not [name for name in imported if name.startswith((*slow, "torch._dynamo"))]


def test_every_way_of_saving_a_picture_is_read():
    picture = seven()
    pixels = np.asarray(picture)
    picture.convert("1").save("one-bit.png")
    picture.convert("RGB").quantize(4).save("palette.png", transparency=0)
    Image.fromarray(pixels.astype(np.uint16) * 200 + 5000).save("sixteen-bit.png")
    Image.fromarray(np.dstack([np.zeros_like(pixels), 255 - pixels])).save("transparent.png")
    picture.convert("CMYK").save("print.JPG")
    exif = Image.Exif()
    exif[274] = 6  # to be turned clockwise
    picture.rotate(90, expand=True).save("turned.jpg", exif=exif)
    run(input=".", output="out.csv")
    assert [row["label"] for row in rows()] == ["7"] * 6


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("input=in", ["in/a.png", "in/b[1].png", "in/sub/c.JPG"]),
        ("input=in/*.png", ["in/a.png", "in/b[1].png"]),
        ("input=in/**", ["in/a.png", "in/b[1].png", "in/sub/c.JPG"]),
        ("input=in/**/c.*", ["in/sub/c.JPG"]),
        ('input="in/b[1].png"', ["in/b[1].png"]),
        ("input=[in/sub,in/a.png]", ["in/sub/c.JPG", "in/a.png"]),
    ],
)
def test_files_folders_globs_and_lists(given, expected):
    for name in "a.png", "b[1].png", "sub/c.JPG", ".hidden.png":
        seven(f"in/{name}")
    Path("in/notes.txt").touch()
    run(given, "batch_size=2", output="out.csv")
    assert [Path(row["path"]).as_posix() for row in rows()] == expected


def test_another_model_gets_its_own_preparation_and_its_names_stay_text():
    names = ["=1+1", "$\\bad{$", "@猫"]
    model = load(untrained(Path("m.ckpt"), names))
    pixels = np.random.default_rng(0).integers(256, size=(20, 24, 3), dtype=np.uint8)
    Image.fromarray(pixels).save("=$a^{$.png")
    every = model(torch.tensor(pixels).permute(2, 0, 1)[None] / 255).scores[0]
    scores, indices = every.topk(2)

    run(input="*.png", ckpt_path="m.ckpt", output="out.json")
    (record,) = json.loads(Path("out.json").read_bytes())
    assert list(record.values()) == [
        "=$a^{$.png",
        *(names[indices[0]], pytest.approx(scores[0].item(), abs=1e-5)),
        *(names[indices[1]], pytest.approx(scores[1].item(), abs=1e-5)),
        True,  # untrained, and so unsure
        None,  # and not calibrated
        *(record[f"score:{name}"] for name in names),
    ]
    assert [record[f"score:{name}"] for name in names] == pytest.approx(every.tolist(), abs=1e-5)
    run(input="*.png", ckpt_path="m.ckpt", output="out.csv", sheet="sheet.pdf")
    (row,) = rows()
    assert list(row)[:3] == ["path", "label", "score"]
    assert list(row)[5:] == ["unsure", "probability", "score:=1+1", "score:$\\bad{$", "score:@猫"]
    assert Path("out.csv") not in label_files_in(Path())
    assert row["path"] == "'=$a^{$.png"
    assert {row["label"], row["runner_up"]} < {"'=1+1", "$\\bad{$", "'@猫"}


def test_a_resized_picture_is_blank_only_if_all_black_or_white(capsys):
    for colour in "black", "red", "white":
        Image.new("RGB", (30, 30), colour).save(f"{colour}.png")
    with pytest.raises(InputError, match="Skipped 2 of 3"):
        run(input=".", ckpt_path=untrained(Path("m.ckpt"), "ab"))
    assert capsys.readouterr().out.endswith("red.png\n")


def test_a_picture_unlike_the_training_images_is_flagged(capsys):
    seven("a.png")
    letter = Image.new("L", (60, 60), 255)
    ImageDraw.Draw(letter).text((10, 5), "N", font_size=40)
    letter.save("b.png")
    run(input=".", output="out.csv")
    assert [row["unsure"] for row in rows()] == ["False", "True"]
    assert "Unsure of 1 of 2" in capsys.readouterr().err


def test_a_key_overrides_the_preparation():
    seven("a.png")
    run(input="a.png", output="own.csv")
    run(input="a.png", output="resized.csv", preparation="resize")
    assert float(rows("own.csv")[0]["score"]) > float(rows("resized.csv")[0]["score"])


@pytest.mark.only_on("linux")
def test_a_name_that_is_not_utf8_is_escaped():
    seven(os.fsdecode(b"caf\xe9.png"))
    run(input=".", output="out.csv")
    assert rows()[0]["path"] == "caf\\xe9.png"


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ([], "input="),
        (["input=absent"], "no pictures at absent"),
        (["input=*.gif"], r"no pictures at \*\.gif"),
        (["input=a.png", "output=out.txt"], r"\.csv or \.json"),
        (["input=a.png", "sheet=./a.png"], "would be overwritten"),
        (["input=out.csv", "output=out.csv"], "would be overwritten"),
        (["input=a.png", "batch_size=0"], "batch_size"),
        (["input=a.png", "preparation=crop"], "handwriting or resize"),
        (["input=a.png", "trust_code=no"], "true or false"),
        (["input=bad.png", "output=out.csv"], "nothing was written"),
    ],
)
def test_a_refusal_loses_nothing(overrides, message):
    seven("a.png")
    Path("bad.png").touch()
    run("input=a.png", "output=out.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    with pytest.raises(InputError, match=message):
        run(*overrides)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_pictures_are_held_a_batch_at_a_time(monkeypatch):
    for number in range(40):
        seven(f"{number}.png")
    images, held, read = [], [], Preparation.read

    def watched(self, path):
        picture, image = read(self, path)
        images.append(weakref.ref(image))
        held.append(sum(each() is not None for each in images))
        return picture, image

    monkeypatch.setattr(Preparation, "read", watched)
    run("batch_size=4", "sheet_size=2", input=".", output="out.json", sheet="sheet.pdf")
    assert len(json.loads(Path("out.json").read_bytes())) == 40
    assert max(held) <= 2 * 4 + 2


@pytest.mark.parametrize(("decoder", "panels"), [([8], 3), (None, 2)])
def test_the_sheet_shows_input_view_reconstruction_and_answer(decoder, panels):
    model = load(untrained(Path("m.ckpt"), ["$a$", "$b$"], (1, 20, 20), decoder=decoder))
    Image.new("RGB", (30, 30), "red").save("red.png")
    preparation = Preparation((1, 20, 20), method="resize")
    (answer,) = prediction.classify(
        [("red.png", None)], model, ["$a$", "$b$"], preparation, 1, print
    )
    (axes,) = contact_sheet.draw_sheet([answer], model).axes
    strip = np.array_split(np.asarray(axes.images[0].get_array()), panels, axis=1)
    centres = [panel[50, 50].tolist() for panel in strip]
    assert centres[:2] == [[255, 0, 0], [76, 76, 76]]  # red has a luma of 0.299
    if decoder:
        assert centres[2] == pytest.approx([128] * 3, abs=40)  # an untrained sigmoid
    assert axes.get_title("left").startswith(answer.ranking[0][0])


def test_the_sheet_numbers_a_class_that_the_font_cannot_draw():
    model = load(untrained(Path("m.ckpt"), "猫犬", (1, 20, 20)))
    seven("a.png")
    preparation = Preparation((1, 20, 20), method="resize")
    (answer,) = prediction.classify([("a.png", None)], model, "猫犬", preparation, 1, print)
    (axes,) = contact_sheet.draw_sheet([answer], model).axes
    assert axes.get_title("left").startswith(f"class {answer.indices[0]} (")


@pytest.mark.parametrize("kind", ["labelled", "unlabelled", "no header", "npz", "unnamed array"])
def test_the_rows_of_a_table_are_classified(tmp_path, kind):
    digits = SampleDataModule().splits.test[:6]
    pixels, names = digits.images.flatten(1).numpy(), [f"pixel{n}" for n in range(784)]
    rows, path = np.c_[digits.labels, pixels], tmp_path / "t.csv"
    if kind in ("npz", "unnamed array"):
        arrays = {"x_test" if kind == "npz" else "arr_0": digits.images[:, 0].numpy()}
        np.savez(path := tmp_path / "t.npz", **arrays)
    elif kind == "unlabelled":
        np.savetxt(path, pixels, "%d", ",", header=",".join(names))
    else:
        header = ",".join(["label", *names]) * (kind == "labelled")
        np.savetxt(path, rows, "%d", ",", header=header)
    run(f"input={path.name}", "output=a.json")
    answers = json.loads((tmp_path / "a.json").read_bytes())
    assert [int(each["label"]) for each in answers] == digits.labels.tolist()
    assert answers[2]["path"] in ("t.csv[2]", "t.npz:x_test[2]", "t.npz:arr_0[2]")
