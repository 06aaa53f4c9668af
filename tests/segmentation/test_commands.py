"""A segmentation model through every command."""

import base64
import csv
from pathlib import Path

import nibabel
import numpy as np
import onnxruntime
import pytest
import torch
from lightning import Trainer
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from capsnet import load
from capsnet import save as save_model
from capsnet.cli.evaluate import evaluate
from capsnet.cli.explore import make_app
from capsnet.cli.export import export
from capsnet.cli.figures import figures
from capsnet.cli.predict import predict
from capsnet.data import SegmentationDataModule
from capsnet.errors import InputError
from capsnet.losses import DiceLoss
from capsnet.models import SegCaps
from capsnet.runs.folder import RunFolder
from capsnet.training import CapsuleModule
from tests import commands
from tests.experiment import Experiment
from tests.explorer.serving import serving
from tests.inference.checkpoints import configured
from tests.segmentation.files import NARROW, TINY, case, paletted, save, write

COLOURS = np.uint8([[0, 0, 0], [0, 128, 0], [128, 0, 0]])
TURNED = np.array([[0, -1.5, 0, 11], [0, 0, 1, -4], [2, 0, 0, 7], [0, 0, 0, 1.0]])


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def train(config):
    def fit(model="unet", *more):
        keys = *TINY, "data.path=data", f"model={model}", *NARROW[model], *more
        run = Experiment.build(config(*keys))
        run.fit()
        return run.test_best()

    return fit


def volumes():
    options = {"sides": (12, 14, 10), "affine": TURNED, "paint": lambda mask: 7 * mask}
    for folder, numbers in ("", range(6)), ("test/", [6, 7, 8]):
        write(
            Path("data"),
            folder + "imagesTr/c{}_0000.nii.gz",
            folder + "labelsTr/c{}.nii.gz",
            numbers,
            **options,
        )
    options["affine"] = TURNED * [1.5, 0.8, 1, 1]  # which is resampled
    write(Path("data/test"), "imagesTr/c{}_0000.nii.gz", "labelsTr/c{}.nii.gz", [8], **options)


@pytest.mark.parametrize("model", NARROW)
def test_a_model_from_training_to_export(train, model):
    volumes()
    train(model, "data.patch=8", "optimizer.lr=0.03")
    metrics = train(
        model, "data.patch=8", "optimizer.lr=0.03", "trainer.max_epochs=6", "resume=run"
    )
    assert (metrics["train/steps"], metrics["test/count"]) == (48, 3)
    assert 0.2 < metrics["test/dice"] < 1

    evaluate(configured("evaluate", "ckpt_path=run", "paths.run_dir=scored"))
    scored = RunFolder("scored").read_metrics()
    assert all(scored[f"test/{x}"] == metrics[f"test/{x}"] for x in ("dice", "iou", "hd95"))

    predict(configured("predict", "ckpt_path=run", "input=data/test", "output=masks"))
    dice = []
    for number in 6, 7, 8:
        answer, truth = (
            nibabel.load(f"{x}/c{number}.nii.gz") for x in ("masks", "data/test/labelsTr")
        )
        assert np.array_equal(answer.affine, truth.affine)
        answer, truth = answer.get_fdata(), truth.get_fdata()
        for a, b in ((answer == value, truth == value) for value in (7, 14)):
            dice.append(2 * (a & b).sum() / (a.sum() + b.sum()))
    assert np.mean(dice) == pytest.approx(metrics["test/dice"], abs=1e-12)
    with Path("scored/cases.csv").open(encoding="utf-8-sig") as file:
        assert [float(row["dice"]) for row in csv.DictReader(file)] == pytest.approx(dice)

    figures(configured("figures", "ckpt_path=run", "output=drawn"))
    assert {path.stem for path in Path("drawn").iterdir()} == {"learning_curves", "overlays"}

    with serving(make_app(configured("explore", "ckpt_path=run", "split=test"), [])) as client:
        listed = [each["dice"] for each in client.ask("about")["cases"]]
        assert listed == pytest.approx(np.reshape(dice, (3, 2)).mean(axis=1))
        plane = client.ask("slice", case=0, axis=2, index=3)["truth"]
        truth = case(6, (12, 14, 10))[1].transpose(1, 2, 0)[::-1, :, 3]
        assert base64.b64decode(plane["data"]) == truth.tobytes()
        pixel = client.ask("pixel", case=2, place=[13, 0, 5])
        assert np.shape(pixel["capsules"]) == (3, 1 if model == "unet" else 4)

    export(configured("export", "ckpt_path=run", "output=model.onnx"))
    patches = torch.randn(3, 1, 8, 8, 8)
    (scores,) = onnxruntime.InferenceSession("model.onnx").run(
        ["scores"], {"images": patches.numpy()}
    )
    np.testing.assert_allclose(scores, load("run")(patches).scores.detach(), atol=1e-4)


@pytest.mark.parametrize(
    ("suffix", "paint", "written"),
    [
        (".png", paletted(COLOURS), ".png"),
        (".gif", lambda mask: 100 * mask, ".gif"),
        (".jpg", lambda mask: COLOURS[mask], ".png"),
        (".tif", lambda mask: 300 * mask.astype(np.uint16), ".tif"),
    ],
)
def test_masks_are_written_as_the_users_are(train, suffix, paint, written):
    write(Path("data"), "images/{}" + suffix, paint=paint)
    train("unet", "data.min_epoch_size=400", "optimizer.lr=0.03")
    save(f"new/a/big{suffix}", np.tile(case(9)[0], (3, 2)))
    predict(configured("predict", "ckpt_path=run", "input=[new,data/images]", "output=masks"))
    path = f"masks/new/a/big{written}"
    with Image.open(path) as file:
        answer = file.copy()
    truth = paint(np.tile(case(9)[1], (3, 2)))
    assert np.mean(np.asarray(answer) == np.asarray(truth)) > 0.98
    assert np.array_equal(np.unique(answer), np.unique(truth))
    if isinstance(truth, Image.Image):
        assert answer.getpalette()[:9] == truth.getpalette()


def test_prediction_overwrites_nothing_and_goes_on_past_a_bad_file(train, capsys):
    write(Path("data"))
    train()
    before = {path: path.read_bytes() for path in Path("data").rglob("*.png")}
    for output in "data/images", "data/masks":
        with pytest.raises(InputError, match="Skipped 8 of 8"):
            predict(configured("predict", "ckpt_path=run", "input=data/images", f"output={output}"))
    assert before == {path: path.read_bytes() for path in Path("data").rglob("*.png")}
    save("data/images/00.tif", case(0, (12, 14, 10))[0])
    with pytest.raises(InputError, match="Skipped 1 of 9"):
        predict(configured("predict", "ckpt_path=run", "input=data/images", "output=masks"))
    assert "00.tif has 3 axes" in capsys.readouterr().err
    assert len([*Path("masks").iterdir()]) == 8


def test_only_a_mask_that_has_its_image_is_left_out(train):
    write(Path("data"))
    train("unet", "data.spacing=1000", "data.patch=8")
    for name in "b", "b_gt", "face_mask_01", "seg_01":
        save(f"new/{name}.png", case(0)[0])
    predict(configured("predict", "ckpt_path=run", "input=new", "output=masks"))
    assert {path.stem for path in Path("masks").iterdir()} == {"b", "face_mask_01", "seg_01"}


@pytest.mark.parametrize("model", ["ucaps", "segcaps"])
def test_a_routing_that_gives_activations(train, model):
    write(Path("data"))
    assert train(model, "routing=inverted_attention")["train/loss"] > 0


def test_dice_is_exact_on_two_devices(tmp_path):
    volumes()  # three test cases, and one for validation
    keys = *TINY, "data.path=data", *NARROW["ucaps"], "optimizer.lr=0.03", "hydra.run.dir=run"
    printed = commands.train_on_two_nodes(*keys, "trainer.max_epochs=4", folders=[tmp_path] * 2)
    evaluate(configured("evaluate", "ckpt_path=run", "paths.run_dir=scored"))
    dice = RunFolder("scored").read_metrics()["test/dice"]
    assert RunFolder("run").read_metrics()["test/dice"] == dice > 0
    assert f"Dice {dice:.4f}" in printed
    assert RunFolder("run").cases.read_bytes() == RunFolder("scored").cases.read_bytes()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (["model=sequential", "loss=capsule"], "experiment=segmentation"),
        (["loss=capsule", "loss.reconstruction_weight=0"], "experiment=segmentation"),
    ],
)
def test_a_classifier_or_its_loss_is_refused(config, keys, message):
    write(Path("data"))
    with pytest.raises(InputError, match=message):
        Experiment.build(config(*TINY, "data.path=data", *keys)).fit()


def test_a_segmentation_model_needs_masks(config):
    with pytest.raises(InputError, match="needs data=segmentation"):
        Experiment.build(config("data=mnist_sample", "model=unet", "logger=none")).fit()


def test_the_dashboard_draws_the_worst_cases(config):
    write(Path("data"))
    keys = [each for each in TINY if each not in ("~callbacks.dashboard", "logger=none")]
    Experiment.build(config(*keys, "data.path=data", *NARROW["ucaps"])).fit()
    assert {path.stem for path in Path("run/figures").iterdir()} == {"learning_curves", "overlays"}
    events = EventAccumulator(str(next(Path("run").rglob("events.*")).parent)).Reload()
    assert any(tag.endswith("overlays") for tag in events.Tags()["images"])
    assert "val/dice" in events.Tags()["scalars"]


def test_a_users_own_trainer_gives_a_checkpoint_that_predicts():
    data = SegmentationDataModule(write(Path("data")), batch_size=2)
    model = SegCaps(data.splits.image_shape, 3, types=[2, 2], dim=4)
    save_model(model, "bare.ckpt")
    trainer = Trainer(accelerator="cpu", max_steps=2, logger=False, enable_checkpointing=False)
    trainer.fit(module := CapsuleModule(model, DiceLoss()), data)
    trainer.save_checkpoint("own.ckpt")
    save_model(load("own.ckpt"), "again.ckpt")
    ((answer,),), (source,) = trainer.predict(module, data), data.manifest.of("test").source
    for name in "own", "again":
        keys = f"ckpt_path={name}.ckpt", f"input=data/{source}", f"output={name}"
        predict(configured("predict", *keys))
        with Image.open(Path(name, Path(source).name)) as mask:
            assert np.array_equal(mask, answer)
    with pytest.raises(InputError, match="not trained on data=segmentation"):
        predict(configured("predict", "ckpt_path=bare.ckpt", "input=data", "output=bare"))


def test_a_stored_model_scores_as_it_did():
    volumes()
    stored = RunFolder(commands.ROOT / "tests/fixtures/format_4_masks")
    keys = "data=segmentation", "data.path=data/test", "split=all", "paths.run_dir=scored"
    evaluate(configured("evaluate", *keys, ckpt_path=str(stored.path / "model.ckpt")))
    for name in "test/dice", "test/hd95":
        expected = pytest.approx(stored.read_metrics()[name], abs=0.01)
        assert RunFolder("scored").read_metrics()[name] == expected
