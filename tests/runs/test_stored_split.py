"""A run's split is made once, and no command scores what the model has met."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch.testing import assert_close

from capsnet.analysis.selection import select
from capsnet.cli.evaluate import evaluate
from capsnet.data import FolderDataModule, MultiMNISTDataModule, PlacedMNISTDataModule
from capsnet.errors import InputError
from capsnet.runs.checkpoint import Checkpoint
from tests.commands import TINY, refusal, run
from tests.experiment import Experiment
from tests.inference.checkpoints import configured, untrained

OWN = [*TINY, "logger=none", "data=folder", "data.path=pets", "data.batch_size=8"]
OWN += ["schedule=constant"]


def add(folder, names, seed):
    random = np.random.default_rng(seed)
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(0, 256, (20, 20), np.uint8)).save(folder / name)


def sources(folder, split):
    with Path(folder, "split.csv").open(encoding="utf-8") as file:
        return [row["source"] for row in csv.DictReader(file) if row["split"] == split]


def selected(split, ckpt_path="run", path="pets", **options):
    checkpoint = Checkpoint.read(ckpt_path)
    return select(FolderDataModule(path, **options), split, checkpoint)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    add(folder / "pets", [f"{label}/{n}.png" for label in ("cat", "dog") for n in range(40)], 0)
    run("train", *OWN, "hydra.run.dir=run", cwd=folder)
    return folder


@pytest.fixture
def here(trained, tmp_path, monkeypatch):
    shutil.copytree(trained, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_run_folder_lists_every_file_once(trained):
    parts = [sources(trained / "run", split) for split in ("train", "val", "test")]
    assert list(map(len, parts)) == [60, 8, 12]
    files = [path.relative_to(trained / "pets").as_posix() for path in trained.glob("pets/*/*")]
    assert sorted(each for part in parts for each in part) == sorted(files)


def test_a_public_set_has_a_split_file_too(tiny_run):
    assert [len(sources(tiny_run, split)) for split in ("val", "test")] == [500, 1000]


@pytest.mark.parametrize("alone", [False, True])
def test_changed_files_are_named_and_move_no_other(here, alone):
    train, test = sources("run", "train"), sources("run", "test")
    add(here / "pets", ["cat/0new.png", "dog/0new.png"], seed=1)
    (here / "pets" / test[0]).unlink()
    (here / "pets" / train[0]).rename(here / "pets/cat/renamed.png")
    ckpt_path = shutil.copy("run/checkpoints/best.ckpt", here) if alone else "run"
    chosen = selected("test", ckpt_path)
    assert chosen.sources == test[1:]
    assert selected("train", ckpt_path).sources == ["cat/renamed.png", *train[1:]]
    (warning,) = chosen.warnings
    assert "Added, and left out: cat/0new.png, dog/0new.png." in warning
    assert ("Removed: an image." if alone else f"Removed: {test[0]}. Moved: cat/renamed") in warning


def test_a_test_file_that_becomes_a_training_image_is_not_scored(here):
    train, test = sources("run", "train"), sources("run", "test")
    shutil.copy(here / "pets" / train[0], here / "pets" / test[0])
    add(here / "pets", [test[1]], seed=1)
    chosen = selected("auto")
    assert chosen.sources == test[1:]
    assert f"Rewritten: {test[0]}, {test[1]}." in chosen.warnings[0]
    assert "Left out 1 of the 12" in chosen.warnings[1]


def test_new_data_is_scored_whole_less_what_the_model_has_met(here):
    add(here / "new", [f"{label}/{n}.png" for label in ("cat", "dog") for n in range(5)], seed=1)
    Image.open(here / "pets" / sources("run", "val")[0]).save(here / "new/cat/met.bmp")
    chosen = selected("auto", path="new")
    assert (chosen.split, len(chosen.sources), int(chosen.seen.sum())) == ("all", 10, 0)


def test_a_score_over_training_images_is_not_called_a_test(here):
    keys = "ckpt_path=run", "data=folder", "data.path=pets", "split=all", "paths.run_dir=scored"
    evaluate(configured("evaluate", *keys))
    metrics = json.loads(Path("scored/metrics.json").read_bytes())
    assert (metrics["all/count"], metrics["all/overlap"]) == (80, 68)
    assert not any(name.startswith("test/") for name in metrics)


def test_a_key_that_would_split_anew_says_that_it_does_not(here, config):
    assert "data.folds is not applied" in selected("test", folds=4).warnings[0]
    with pytest.raises(InputError, match=r"cannot change data\.test_fraction"):
        Experiment.build(config(*OWN, "resume=run", "data.test_fraction=0.3"))


@pytest.mark.parametrize(("old", "new"), [(",train,", ",test,"), (",", ";")])
def test_an_edited_split_file_is_refused(here, old, new):
    (path := here / "run/split.csv").write_text(path.read_text().replace(old, new, 1))
    with pytest.raises(InputError, match=r"split\.csv is not .*Restore it"):
        selected("test")


def test_a_resume_keeps_the_split(here):
    before, more = (here / "run/split.csv").read_bytes(), "trainer.max_epochs=2"
    run("train", *OWN, more, "hydra.run.dir=whole", cwd=here)
    add(here / "pets", ["cat/0new.png"], seed=1)
    printed = run("train", "resume=run", more, "data.path=pets", cwd=here).stdout
    assert "Added, and left out: cat/0new.png" in printed.splitlines()[-1] + printed
    ends = (Checkpoint.read(f"{each}/checkpoints/last.ckpt").weights for each in ("run", "whole"))
    assert_close(*ends, rtol=0, atol=0)

    for source in (gone := sources("run", "train")[:5]):
        (here / "pets" / source).unlink()
    assert (
        f"Removed: {gone[0]}" in run("train", "resume=run", "trainer.max_epochs=3", cwd=here).stdout
    )
    assert Checkpoint.read("run/checkpoints/last.ckpt").contents["global_step"] == 21
    assert (here / "run/split.csv").read_bytes() == before


@pytest.mark.parametrize("name", ["split.csv", "figures/confusion_matrix.png"])
def test_a_users_own_file_is_not_replaced(here, name):
    (here / "mine" / name).parent.mkdir(parents=True)
    (here / "mine" / name).write_text("mine")
    assert f"{name} would be overwritten" in refusal("train", *OWN, "hydra.run.dir=mine", cwd=here)


def test_photos_that_were_all_converted_and_moved_keep_their_split(here, config):
    for path in [*here.glob("pets/*/*")]:
        Image.open(path).resize((24, 24)).save(path.with_suffix(".jpg"))
        path.unlink()
    add(here / "pets", ["cat/00.png", "dog/00.png"], 1)
    (here / "pets").rename(here / "small")
    tested = [name.replace(".png", ".jpg") for name in sources("run", "test")]
    chosen = selected("auto", path="small")
    assert chosen.sources == tested
    assert "Only their names tell the split" in chosen.warnings[0]
    data = Experiment.build(config(*OWN, "data.path=small", "init_from=run", run="next")).data
    assert set(data.manifest.of("test").source) <= {*tested, "cat/00.png", "dog/00.png"}


def test_init_from_keeps_what_its_model_met_out_of_the_test_at_any_size(here, config):
    add(here / "pets", [f"{label}/new{n}.png" for label in ("cat", "dog") for n in range(10)], 1)
    Image.open(here / "pets" / sources("run", "train")[0]).save(here / "pets/cat/copy.jpg")
    data = Experiment.build(config(*OWN, "init_from=run", "data.image_size=24", run="next")).data
    val, test = (set(data.manifest.of(name).source) for name in ("val", "test"))
    assert (len(val), len(test)) == (10, 16)
    assert not (val | test) & {*sources("run", "train"), "cat/copy.jpg"}
    assert not test & set(sources("run", "val"))


@pytest.mark.parametrize("data", ["mnist_sample", "mnist_placed", "affnist_style", "multimnist"])
def test_the_shipped_weights_are_not_tested_on_the_bundled_digits(config, data):
    keys = ["experiment=demo", "model=shipped", "init_from=shipped", f"data={data}"]
    keys += ["data.sample=true"] * (data != "mnist_sample")
    with pytest.raises(InputError, match="on every test image"):
        Experiment.build(config(*keys))
    assert len(Experiment.build(config(*keys, "test=false")).data.splits.val) < 100


@pytest.mark.parametrize(
    ("kind", "side"), [(PlacedMNISTDataModule, 40), (MultiMNISTDataModule, 36)]
)
def test_moved_and_overlaid_digits_are_recognised(tmp_path, kind, side):
    every_digit = torch.cat(list(Checkpoint.read().description.fingerprints.values()))
    checkpoint = Checkpoint.read(
        untrained(tmp_path / "m.ckpt", "0123456789", (1, side, side), every_digit)
    )
    with pytest.raises(InputError, match="trained or validated on all"):
        select(kind(sample=True), "test", checkpoint)
