"""A user's own script writes checkpoints that every command opens."""

import pytest
import torch
from hydra.utils import instantiate
from lightning import Trainer
from torch import nn
from torch.testing import assert_close
from torch.utils.data import DataLoader, TensorDataset

import capsnet
from capsnet.analysis.tracing import traces
from capsnet.cli.command import CONF
from capsnet.data import SampleDataModule
from capsnet.errors import InputError
from capsnet.layers import DenseCapsules, DynamicRouting, exponential_squash, squash
from capsnet.layers.routing import dynamic
from capsnet.models import CapsNet, Output, saveable
from capsnet.runs.checkpoint import Checkpoint
from capsnet.runs.folder import RunFolder
from capsnet.training import CapsuleModule
from tests.commands import TINY, narrowing, refusal, run
from tests.experiment import Experiment

pytestmark = pytest.mark.filterwarnings("ignore:.*(many workers|GPU avail|no `val_dataloader`)")

NARROW = {"stem_channels": 8, "primary_types": 2, "decoder": [16]}
CHOICES = [
    f"{group}={file.stem}"
    for group in ("model", "routing", "squash")
    for file in sorted((CONF / group).glob("*.yaml"))
]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def images():
    return SampleDataModule().splits.test.images[:6] / 255


def scores(model, images):
    torch.manual_seed(0)
    return model.eval()(images).scores


@pytest.mark.parametrize("choice", CHOICES)
def test_every_model_and_routing_comes_back(config, images, choice):
    settings = config(choice, *narrowing(config(choice).model)).model
    model = instantiate(settings, image_shape=(1, 28, 28), num_classes=3, _convert_="all")
    capsnet.save(model, "a.ckpt", class_names=["x", "y", "z"])
    assert_close(scores(capsnet.load("a.ckpt"), images), scores(model, images), rtol=0, atol=0)
    assert Checkpoint.read("a.ckpt").description.class_names == ["x", "y", "z"]


def test_settings_that_no_weight_holds_come_back(images):
    routing = DynamicRouting(2, bias=0.1, none_of_these=True)
    model = CapsNet(**NARROW, background=0.3, routing=routing, squash=exponential_squash)
    model.classes.routing.iterations = 5
    state = torch.get_rng_state()
    capsnet.save(model, "a.ckpt")
    assert model.training
    assert state.equal(torch.get_rng_state())
    assert_close(scores(loaded := capsnet.load("a.ckpt"), images), scores(model, images))
    assert loaded.classes.routing.iterations == 5


def test_the_loaded_model_normalises_as_the_script_did(images):
    model = CapsNet(**NARROW)
    capsnet.save(model, "a.ckpt", normalize=([0.13], 0.31))
    capsnet.save(capsnet.load("a.ckpt"), "b.ckpt")
    for path in "a.ckpt", "b.ckpt":
        assert_close(scores(capsnet.load(path), images), scores(model, (images - 0.13) / 0.31))
    loaded = capsnet.load("a.ckpt")
    assert_close(traces(loaded, images)[-1].output_lengths[-1], loaded(images=images).scores)


def test_new_classes_on_the_shipped_model_keep_what_it_has_seen(images):
    capsnet.save(model := capsnet.load(), "same.ckpt")
    assert Checkpoint.read("same.ckpt").description.preparation["method"] == "handwriting"
    model.classes, model.decoder = DenseCapsules(model.classes.in_capsules, 8, 2, 16), None
    capsnet.save(model, "a.ckpt", class_names=["even", "odd"], handwriting=True)
    assert_close(scores(capsnet.load("a.ckpt"), images), scores(model, images))
    saved = Checkpoint.read("a.ckpt").description
    assert saved.preparation["method"] == "handwriting"
    assert torch.isin(SampleDataModule().fingerprints["test"], saved.inherited["train"]).any()
    capsnet.save(model, "b.ckpt", class_names=["rose", "tulip"])
    assert Checkpoint.read("b.ckpt").description.preparation == {"method": "resize"}


class Undecorated(nn.Module):
    def __init__(self, image_shape, num_classes, gain):
        super().__init__()
        self.classes, self.factor = DenseCapsules(98, 8, num_classes, 4), gain

    def forward(self, images):
        capsules = self.classes(squash(self.factor * images.view(-1, 98, 8)))
        return Output(capsules.norm(dim=-1), capsules)


@saveable
class Decorated(Undecorated):
    pass


def test_a_users_class_needs_the_decorator_and_then_trust(images):
    with pytest.raises(InputError, match=r"could not rebuild this Undecorated.*saveable"):
        capsnet.save(Undecorated((1, 28, 28), 3, 2.0), "a.ckpt")
    capsnet.save(model := Decorated((1, 28, 28), 3, 2.0), "a.ckpt")
    with pytest.raises(InputError, match="trust_code"):
        capsnet.load("a.ckpt")
    assert_close(scores(capsnet.load("a.ckpt", trust_code=True), images), scores(model, images))


def test_a_change_that_would_be_lost_is_refused_and_nothing_is_written(tmp_path):
    model = CapsNet(**NARROW)
    model.stem.register_forward_hook(lambda _, __, features: 2 * features)
    with pytest.raises(InputError, match="could not rebuild"):
        capsnet.save(model, "a.ckpt")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"class_names": ["a"]}, "3 different names"),
        ({"class_names": ["a", "a", "b"]}, "3 different names"),
        ({"normalize": (0.5, 0)}, "no std 0"),
        ({"normalize": ([0.5] * 3, 1)}, "one for each channel"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(InputError, match=message):
        capsnet.save(CapsNet(num_classes=3, **NARROW), "a.ckpt", **options)


def fitted(module, *data, **options):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    trainer = Trainer(max_steps=2, accelerator="cpu", limit_val_batches=0, **quiet)
    trainer.fit(module, *data, **options)
    return trainer.checkpoint_callback.best_model_path


class OwnStep(CapsuleModule):
    def training_step(self, batch, batch_idx):
        return self(batch[0]).scores.mean()


def test_a_bare_trainer_must_be_told_how_to_normalise(images):
    def loader(images):
        return DataLoader(TensorDataset(images, torch.arange(6) % 2), 3)

    model, told = (CapsNet(num_classes=2, **NARROW) for _ in range(2))
    with pytest.raises(InputError, match=r"not in 0\.\.1.*normalize="):
        capsnet.load(fitted(OwnStep(model), loader(4 * images - 1)))
    with pytest.raises(InputError, match=r"not in 0\.\.1.*normalize="):
        capsnet.save(model, "a.ckpt")

    module = CapsuleModule(told, class_names=["a", "b"], normalize=(0.25, 0.25))
    with pytest.warns(UserWarning, match="exists and is not empty"):
        path = fitted(module, loader(images))
    again = CapsuleModule.load_from_checkpoint(path, model=CapsNet(num_classes=2, **NARROW))
    model.load_state_dict(told.state_dict())
    for each in capsnet.load(path), again, told:
        assert_close(scores(each, images), scores(model, 4 * images - 1))
    assert Checkpoint.read(path).description.class_names == again.class_names == ["a", "b"]
    with pytest.raises(InputError, match="normalises its images itself"):
        Trainer(logger=False, enable_checkpointing=False, max_steps=1).fit(
            again.train(), loader(4 * images)
        )


class DictStep(CapsuleModule):
    def training_step(self, batch, batch_idx):
        return self(batch["x"]).scores.mean()


def test_normalised_images_are_noticed_in_a_dictionary_too(images):
    loader = DataLoader([{"y": 0, "x": 4 * each - 1} for each in images], 3)
    with pytest.raises(InputError, match=r"not in 0\.\.1.*normalize="):
        capsnet.load(fitted(DictStep(CapsNet(**NARROW)), loader))


def test_a_run_from_it_and_its_resume_see_the_images_as_the_script_did(config, images):
    model = CapsNet(**NARROW, background=0.2)
    capsnet.save(model, "a.ckpt", normalize=(0.1, 0.3))
    keys = *TINY, "model=capsnet_small", "init_from=a.ckpt", "optimizer.lr=0"
    Experiment.build(config(*keys)).fit()
    resumed = Experiment.build(config(*keys, "resume=run", "trainer.max_epochs=2"))
    resumed.fit()
    for each in resumed.module, capsnet.load("run"):
        assert_close(scores(each, images), scores(model, (images - 0.1) / 0.3))


@pytest.mark.parametrize(("holder", "name"), [(dynamic, "couple"), (DynamicRouting, "steps")])
def test_a_patch_is_refused(monkeypatch, holder, name):
    original = getattr(holder, name)
    monkeypatch.setattr(holder, name, lambda *given: original(*given))
    with pytest.raises(InputError, match=f"lose your patch of .*{name}"):
        capsnet.save(CapsNet(**NARROW), "a.ckpt")


@pytest.mark.parametrize("writer", ["save", "trainer"])
def test_the_commands_open_it(tmp_path, images, writer):
    model, data = CapsNet(**NARROW), SampleDataModule()
    if writer == "save":
        capsnet.save(model, path := "a.ckpt", normalize=(0.1, 0.3))
    else:
        path = fitted(CapsuleModule(model), datamodule=data)
    checkpoint, test = f"ckpt_path='{path}'", data.splits.test
    assert "data=" in refusal("evaluate", checkpoint, cwd=tmp_path)
    run("evaluate", checkpoint, "data=mnist_sample", "hydra.run.dir=scored", cwd=tmp_path)
    right = scores(capsnet.load(path), test.images / 255).argmax(dim=1) == test.labels
    assert RunFolder("scored").read_metrics()["test/accuracy"] == int(right.sum()) / 1000
    started = run("train", *TINY, "model=capsnet_small", f"init_from='{path}'", cwd=tmp_path)
    assert "Start: 9 of the model's 9 tensors" in started.stdout
    assert "init_from=" in refusal("train", *TINY, checkpoint, cwd=tmp_path)
