import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from capsnet.cli.evaluate import evaluate
from capsnet.cli.export import export
from capsnet.cli.predict import predict
from capsnet.data import FolderDataModule, SampleDataModule, Split
from capsnet.errors import InputError
from capsnet.runs.checkpoint import Checkpoint, Description, write_checkpoint
from tests import commands
from tests.inference import pages
from tests.inference.checkpoints import configured, untrained


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def sample():
    return SampleDataModule().splits.test


def metrics(folder="run"):
    return json.loads(Path(folder, "metrics.json").read_bytes())


def run(*overrides):
    evaluate(configured("evaluate", "paths.run_dir=run", *overrides))
    return metrics()


def save(picture, path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    picture.save(path)


def scans(folder, sample, labels=(3, 7), each=4):
    random = np.random.default_rng(0)
    for label in labels:
        for number, digit in enumerate(sample.images[sample.labels == label][:each, 0].numpy()):
            save(pages.scan(digit, random), f"{folder}/{label}/{number}.png")


def test_the_command_repeats_a_runs_own_test(tiny_run, tmp_path):
    result = commands.run("evaluate", f"ckpt_path={tiny_run}", cwd=tmp_path)
    (folder,) = (tmp_path / "outputs").iterdir()
    for key in "test/accuracy", "test/count", "test/macro_f1", "test/balanced_accuracy":
        assert metrics(folder)[key] == metrics(tiny_run)[key]
    auroc = metrics(folder)["test/auroc"]
    assert auroc == pytest.approx(metrics(tiny_run)["test/auroc"], abs=1e-4)
    assert f"AUROC {auroc:.2%}" in result.stdout
    tables = [np.genfromtxt(f / "classes.csv", delimiter=",") for f in (folder, tiny_run)]
    np.testing.assert_allclose(*tables, atol=1e-4)
    low, accuracy, high = (metrics(folder)[f"test/accuracy{end}"] for end in ("_low", "", "_high"))
    assert low < accuracy < high
    assert "the test split of Sample" in result.stdout
    assert f"{accuracy:.2%}" in (folder / "report.txt").read_text()
    assert len((folder / "confusion.csv").read_text().splitlines()) == 11
    assert not result.stderr


def test_a_refused_command_leaves_no_folder(tmp_path):
    assert "no checkpoint" in commands.refusal("evaluate", "ckpt_path=absent", cwd=tmp_path)
    assert not list(tmp_path.glob("outputs/*"))


def test_the_shipped_model_is_not_scored_on_bundled_digits_that_it_was_trained_on(capsys):
    result = run("data=mnist_sample", "split=val")
    assert result["val/overlap"] == 0
    assert f"Left out {500 - result['val/count']} of the 500" in capsys.readouterr().err
    assert 20 < result["val/count"] < 70  # a twelfth of MNIST's training set is for validation
    with pytest.raises(InputError, match="trained or validated on all 1,000"):
        run("data=mnist_sample")


def test_a_new_folder_is_scored_whole_by_name_and_with_the_models_preparation(sample, capsys):
    scans("scans", sample)
    result = run("data=folder", "data.path=scans")
    assert (result["test/accuracy"], result["test/count"], result["test/overlap"]) == (1, 8, 0)
    assert "all of scans" in capsys.readouterr().out
    assert run("data=folder", "data.path=scans", "preparation=resize")["test/accuracy"] < 1


def test_a_folders_own_test_split_is_preferred(sample):
    scans("scans/train", sample)
    scans("scans/test", sample, labels=[7], each=3)
    assert run("data=folder", "data.path=scans")["test/count"] == 3
    assert run("data=folder", "data.path=scans", "split=all")["test/count"] == 11


def test_pictures_are_scored_by_the_labels_beside_them(sample):
    scans("sorted", sample)
    rows = ["id;label"]
    for number, path in enumerate(sorted(Path("sorted").rglob("*.png"))):
        path.rename(f"sorted/{number}.png")
        rows.append(f"{number};{path.parent.name}")
    Path("sorted/test.csv").write_text("\n".join(rows))
    result = run("data=folder", "data.path=sorted")
    assert (result["test/accuracy"], result["test/count"]) == (1, 8)


def test_the_shipped_model_reads_ten_bit_pictures(sample):
    for row, image in enumerate(sample.images[:8, 0].roll(1, 2).numpy()):
        save(Image.fromarray(image.astype(np.uint16) * 4), f"d/{sample.labels[row]}/{row}.png")
    keys = "data=folder", "data.path=d"
    assert run(*keys)["test/accuracy"] == 1
    for path in Path("d").rglob("*.png"):
        save(Image.fromarray(np.asarray(Image.open(path), np.float32)), path.with_suffix(".tif"))
        path.unlink()
    assert run(*keys, "data.pixel_range=[0,1020]")["test/accuracy"] == 1


def test_a_class_that_the_model_has_needs_no_keeping():
    untrained(Path("m.ckpt"), ["None", "cat"], (1, 20, 20))
    np.savez("t.npz", x=np.full((4, 20, 20), 200, np.uint8), y=["None", "cat"] * 2)
    assert run("ckpt_path=m.ckpt", "data=table", "data.path=t.npz")["test/count"] == 4


def test_a_table_is_matched_by_name(sample):
    part = sample[sample.labels >= 8][:30]
    np.savez("t.npz", x_train=part.images[:, 0].roll(1, 2).numpy(), y_train=part.labels.numpy())
    result = run("data=table", "data.path=t.npz")
    assert result["test/count"] == 30
    assert result["test/accuracy"] > 0.9


def test_a_published_set_is_matched_by_name():
    untrained(Path("m.ckpt"), "x9876543210", (1, 28, 28))
    run("ckpt_path=m.ckpt", "data=mnist_sample")
    _, absent, *present = Path("run/classes.csv").read_text().splitlines()
    assert absent.startswith("x,0,")
    assert [line.split(",")[1] for line in present] == ["100"] * 10


def test_bad_pictures_are_named_and_left_out(sample, capsys):
    scans("scans", sample)
    Path("scans/3/bad.png").touch()
    save(Image.new("L", (50, 50), 255), "scans/7/blank.png")
    with pytest.raises(InputError, match="leaves out the 2"):
        run("data=folder", "data.path=scans")
    errors = capsys.readouterr().err
    assert "bad.png" in errors
    assert "blank.png" in errors
    assert [metrics()[f"test/{key}"] for key in ("accuracy", "count", "skipped")] == [1, 8, 2]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["data=mnist_sample", "ckpt_path=m.ckpt"], "1×28×28, and the model takes 3×20×24"),
        (["data=folder", "data.path=scans", "ckpt_path=m.ckpt"], "the model lacks: 3, 7"),
        (["data=mnist_sample", "split=dev"], "split must be"),
    ],
)
def test_data_that_does_not_fit_is_refused(overrides, message, sample):
    untrained(Path("m.ckpt"), ["cat", "dog"])
    scans("scans", sample, each=1)
    with pytest.raises(InputError, match=message):
        run(*overrides)
    assert not Path("run").exists()


def test_a_training_runs_metrics_are_never_overwritten():
    untrained(Path("run/checkpoints/best.ckpt"), "0123456789", (1, 28, 28))
    with pytest.raises(InputError, match="holds a training run"):
        run("data=mnist_sample", "ckpt_path=run")


class Relabelled(FolderDataModule):
    def read(self):
        splits = super().read()
        return replace(splits, test=Split(splits.test.images, 1 - splits.test.labels))


def test_a_subclass_is_scored_on_what_it_reads(sample, capsys):
    for row, digit in enumerate(sample.images[:180, 0].roll(1, 2).numpy()):
        if (label := int(sample.labels[row])) in (3, 7):
            save(Image.fromarray(digit), f"d/{['train', 'val', 'test'][row % 3]}/{label}/{row}.png")
    keys = ["data=folder", "data.path=d", "data.image_size=28", "data.channels=1"]
    keys += [f"data._target_={__name__}.Relabelled", "preparation=handwriting"]
    assert run(*keys)["test/accuracy"] == 0
    assert "preparation=handwriting was not applied" in capsys.readouterr().err


def test_a_checkpoint_that_knows_no_data_asks_for_some_and_is_scored_on_it(sample):
    contents = Checkpoint.read().contents
    described = vars(Checkpoint.read().description)
    described |= {"config": {"model": described["config"]["model"]}, "fingerprints": {}}
    described |= {"digests": {}, "preparation": {"method": "resize"}}
    write_checkpoint(contents | {"capsnet": Description(**described).stored()}, Path("m.ckpt"))
    with pytest.raises(InputError, match=r"m\.ckpt names no data\. Add data="):
        run("ckpt_path=m.ckpt")
    assert run("ckpt_path=m.ckpt", "data=mnist_sample")["test/count"] == 1000
    scans("scans", sample)
    assert run("ckpt_path=m.ckpt", "data=folder", "data.path=scans")["test/count"] == 8
    predict(configured("predict", "ckpt_path=m.ckpt", "input=scans", "output=a.json"))
    assert len(json.loads(Path("a.json").read_bytes())) == 8
    export(configured("export", "ckpt_path=m.ckpt"))
