import shutil
from functools import partial

import pytest
from hydra import compose, initialize_config_dir
from PIL import Image

from capsnet.analysis import figures as drawing
from capsnet.cli.command import CONF, override
from capsnet.cli.figures import figures
from capsnet.data import MNISTDataModule, SampleDataModule
from capsnet.errors import InputError
from capsnet.runs.checkpoint import Checkpoint, write_checkpoint
from tests import commands
from tests.analysis.examples import EVERY_FIGURE

GALLERY = "capsnet.cli.figures.gallery"


@pytest.fixture
def choose(tmp_path, monkeypatch):
    """Run the command up to its choice of figures, and return what they would be drawn from."""
    given = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(GALLERY, lambda *arguments: given.append(arguments) or {})

    def run(checkpoint, *overrides):
        with initialize_config_dir(str(CONF), version_base="1.3"):
            figures(compose("figures", [override("ckpt_path", checkpoint), *overrides]))
        return given[-1]

    return run


@pytest.fixture
def trained_on(tiny_run, tmp_path):
    """A checkpoint whose stored data config is the one given."""

    def make(**data):
        contents = Checkpoint.read(tiny_run).contents
        contents["capsnet"]["config"]["data"] = data
        write_checkpoint(contents, tmp_path / "edited.ckpt")
        return tmp_path / "edited.ckpt"

    return make


def test_with_no_options_it_draws_the_shipped_model(tmp_path):
    commands.run("figures", cwd=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["figures"]
    drawn = {path.stem for path in (tmp_path / "figures").iterdir()}
    assert drawn | {"learning_curves"} == EVERY_FIGURE


def test_a_missing_checkpoint_is_a_short_error(tmp_path):
    message = commands.refusal("figures", "ckpt_path=nowhere.ckpt", cwd=tmp_path)
    assert "no checkpoint at nowhere.ckpt" in message
    assert not list(tmp_path.iterdir())


def test_an_unwritable_folder_is_a_short_error(tiny_run, tmp_path):
    (tmp_path / "file").touch()  # which stops root too, as a folder's rights would not
    arguments = override("ckpt_path", tiny_run), "output=file/figures"
    message = commands.refusal("figures", *arguments, cwd=tmp_path)
    assert message.startswith("Error: Cannot write into the folder file/figures")


def test_a_run_is_drawn_from_its_validation_images_with_its_latest_curves(choose, tiny_run):
    last = Checkpoint.read(shutil.copytree(tiny_run, "run") + "/checkpoints/last.ckpt")
    last.contents["history"]["val/loss"].append((99, 0.5))
    write_checkpoint(last.contents, last.path)
    seen, _, history, label = choose("run", "example_class=7")
    accuracy = (seen.predictions == seen.labels).double().mean()
    assert accuracy == pytest.approx(last.contents["results"]["val/accuracy"])
    assert (len(seen), history["val/loss"][-1], label) == (500, (99, 0.5), 7)
    assert seen.origin == "Validation split: 500 images"
    seen, health, *_ = choose("run", "split=test", "max_images=700")
    assert seen.origin == "Test split: a random 700 of 1,000 images"
    assert health.source == seen.source


def test_each_format_that_is_asked_for_is_written(tiny_run, tmp_path, monkeypatch):
    monkeypatch.setattr(GALLERY, lambda seen, *_: {"roc": partial(drawing.roc_curves, seen)})
    given = override("ckpt_path", tiny_run), override("output", tmp_path), "format=[pdf,svg]"
    with initialize_config_dir(str(CONF), version_base="1.3"):
        figures(compose("figures", [*given, "max_images=20"]))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["roc.pdf", "roc.svg"]
    assert (tmp_path / "roc.pdf").read_bytes().startswith(b"%PDF")
    assert "a random 20 of 500 images" in (tmp_path / "roc.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize("value", ["jpg", "[png,gif]", "[]", "null"])
def test_a_bad_format_is_refused_before_the_checkpoint_is_read(choose, value):
    with pytest.raises(InputError, match="format must be png, pdf, svg"):
        choose("nowhere.ckpt", f"format={value}")


@pytest.mark.parametrize(
    ("option", "message"),
    [("example_class=cat", "one of: 0, 1"), ("split=dev", "split must"), ("max_images=0", "whole")],
)
def test_bad_options_are_refused(choose, tiny_run, option, message):
    with pytest.raises(InputError, match=message):
        choose(tiny_run, option)


def test_a_bad_picture_is_named_and_fails_the_command(choose, tiny_run, tmp_path, capsys):
    (tmp_path / "scans/7").mkdir(parents=True)
    (tmp_path / "scans/7/bad.png").touch()
    Image.fromarray(SampleDataModule().splits.test.images[0, 0].numpy()).save("scans/7/good.png")
    with pytest.raises(InputError, match="leave out the 1 skipped"):
        choose(tiny_run, "data=folder", "data.path=scans", "split=all")
    printed = capsys.readouterr()
    assert "Drew 1 images" in printed.out
    assert "bad.png" in printed.err


def test_stored_data_code_runs_only_if_it_is_ours_or_trusted(choose, trained_on):
    foreign = trained_on(_target_=f"{SampleDataModule.__module__}.SampleDataModule")
    with pytest.raises(InputError, match="trust_code=true"):
        choose(foreign)
    assert len(choose(foreign, "trust_code=true")[0]) == 500
    assert len(choose(foreign, "data=mnist_sample")[0]) == 500


def test_a_target_among_stored_settings_is_not_run(choose, trained_on, tmp_path):
    nested = {"_target_": "os.mkdir", "path": str(tmp_path / "ran")}
    with pytest.raises(InputError, match="batch_size"):
        choose(trained_on(_target_="capsnet.data.SampleDataModule", batch_size=nested))
    assert not (tmp_path / "ran").exists()


def test_a_checkpoint_from_elsewhere_uses_local_folders_and_mirrors(
    choose, trained_on, monkeypatch
):
    read = []
    splits = SampleDataModule().splits
    monkeypatch.setattr(MNISTDataModule, "read", lambda data: read.append(data) or splits)
    stored = {"data_dir": "gone", "mirrors": ["file:///elsewhere/"]}
    choose(trained_on(_target_="capsnet.data.MNISTDataModule", **stored), "paths.data_dir=here")
    assert (read[0].folder.parts[0], read[0].mirrors) == ("here", MNISTDataModule().mirrors)

    with pytest.raises(InputError, match="was at gone"):
        choose(trained_on(_target_="capsnet.data.FolderDataModule", path="gone"))
