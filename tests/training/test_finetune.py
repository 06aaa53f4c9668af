"""Freezing a backbone, `init_from=` and class weights."""

import pytest
import timm
import torch
from hydra.errors import InstantiationException
from torch.testing import assert_close

import capsnet
from capsnet.errors import InputError
from tests.commands import OFFLINE_BACKBONE
from tests.data.photos import write_photos
from tests.experiment import Experiment

SHORT = ["experiment=photos", *OFFLINE_BACKBONE, "data.image_size=32", "data.batch_size=8"]
SHORT += ["data.min_epoch_size=0", "trainer.accelerator=cpu", "trainer.max_epochs=1"]
SHORT += ["logger=none", "~callbacks.dashboard", "data.path=photos"]


@pytest.fixture
def build(config, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_photos(tmp_path / "photos", (20, 10, 5))
    return lambda *overrides, run="run": Experiment.build(config(*SHORT, *overrides, run=run))


def changed_by_fit(experiment):
    """The parts of the model in which a weight or a batch-norm statistic has moved."""
    model = experiment.module.model
    before = {name: each.clone() for name, each in model.state_dict().items()}
    experiment.fit()
    moved = (name for name, each in model.state_dict().items() if not each.equal(before[name]))
    return {name.removeprefix("backbone.net.").partition(".")[0] for name in moved}


HEAD = {"neck", "primary", "classes"}
BACKBONE = {"conv1", "bn1", "layer1", "layer2", "layer3", "layer4"}


@pytest.mark.parametrize(
    ("overrides", "trained"),
    [
        ([], BACKBONE),
        (["finetune.frozen=true"], set()),
        (["finetune.frozen_stages=3"], {"layer3", "layer4"}),
        (["finetune.frozen_epochs=1"], set()),
        (["finetune.frozen_epochs=1", "trainer.max_epochs=2"], BACKBONE),
    ],
)
def test_what_is_frozen_does_not_move(build, overrides, trained):
    assert changed_by_fit(build(*overrides)) == HEAD | trained


def test_the_backbone_steps_by_its_fraction_of_the_learning_rate(build):
    # Adam's first step moves each weight by the learning rate.
    keys = "optimizer=adam", "optimizer.weight_decay=0", "optimizer.lr=0.02", "schedule=constant"
    experiment = build(*keys, "trainer.max_steps=1", "finetune.lr_factor=0.25")
    model = experiment.module.model
    weights = model.classes.weight, model.backbone.net.conv1[0].weight
    before = [each.detach().clone() for each in weights]
    experiment.fit()
    steps = [(new - old).abs().max().item() for new, old in zip(weights, before, strict=True)]
    assert steps == pytest.approx([0.02, 0.005], rel=1e-3)


def test_pretrained_weights_are_loaded_for_a_new_run_alone(build, tmp_path):
    trained = timm.create_model("test_resnet").state_dict()
    torch.save(trained, tmp_path / "weights.pth")
    keys = "finetune.pretrained=weights.pth", "finetune.frozen=true"
    build(*keys).fit()
    (tmp_path / "weights.pth").unlink()
    build(*keys, "resume=run", "trainer.max_epochs=2").fit()
    for model in capsnet.load("run"), build("init_from=run", run="next").module.model:
        own = model.backbone.net.state_dict()
        assert_close(own, {name: trained[name] for name in own})


def test_frozen_random_weights_get_a_warning(build):
    (warning,) = build("finetune.frozen_stages=2").warnings()
    assert "keeps its random weights" in warning


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["finetune.frozen_stages=6"], "has 5 stages"),
        (["finetune.frozen=true", "finetune.lr_factor=0.5"], "have no use"),
        (["init_from=shipped"], "No weight of the DeepStemCapsNet in .* fits this BackboneCapsNet"),
        (["init_from=nowhere"], "There is no checkpoint at nowhere"),
        (["loss.class_weights=[1,2]"], "a number for each of the 3 classes"),
        (["loss.class_weights={rose:2}"], "names rose, and the classes are blue, green, red"),
    ],
    ids=str,
)
def test_a_bad_setting_is_refused(build, overrides, message):
    with pytest.raises((InputError, InstantiationException), match=message):
        build(*overrides)


def test_init_from_loads_what_fits_and_lists_the_rest(build, tmp_path):
    build().fit()
    write_photos(tmp_path / "two", (9, 9))
    experiment = build("init_from=run", "data.path=two", run="next")
    new, old = experiment.module.model.state_dict(), capsnet.load("run").state_dict()
    assert [name for name in old if not new[name].equal(old[name])] == ["classes.weight"]
    (line,) = experiment.start.notes[1:]
    shapes = (list(each["classes.weight"].shape) for each in (old, new))
    assert line == "  left out classes.weight: {} there and {} here".format(*shapes)
    experiment.fit()
    assert experiment.trainer.global_step == 1  # of 14 images, counted from the start


def test_a_linear_head_takes_the_backbone_of_a_capsule_run(build):
    build().fit()
    linear = build("init_from=run", "model=backbone_linear", run="next").module.model
    assert_close(linear.backbone.state_dict(), capsnet.load("run").backbone.state_dict())
    other = build("init_from=run", "model.backbone=test_efficientnet_gn", run="other")
    assert "left out the backbone" in other.start.notes[1]


def test_the_shipped_weights_start_a_run_of_their_model(config):
    keys = "experiment=demo", "init_from=shipped", "test=false"
    model = Experiment.build(config(*keys, "model=shipped")).module.model
    assert_close(model.state_dict(), capsnet.load().state_dict())
    with pytest.raises(InputError, match="Choose model=shipped"):  # though a bias fits
        Experiment.build(config(*keys))


def test_one_image_is_too_few_for_batch_norm(build):
    with pytest.raises(InputError, match=r"Raise data\.batch_size"):
        build("data.batch_size=1").fit()


def test_init_from_cannot_join_a_resume(build):
    build().fit()
    with pytest.raises(InputError, match="init_from= starts a new run"):
        build("resume=run", "init_from=run", "trainer.max_epochs=2")


@pytest.mark.parametrize(
    ("overrides", "weights"),
    [  # blue, green and red have 3, 7 and 15 training images
        (["loss.class_weights=balanced", "data.balance=0"], [25 / 9, 25 / 21, 25 / 45]),
        (["loss.class_weights=balanced", "data.balance=1"], [1, 1, 1]),
        (["loss.class_weights=balanced", "+data.balance_floor=15"], [25 / 9, 25 / 21, 25 / 45]),
        (["loss.class_weights={green:4}", "model=backbone_linear"], [1, 4, 1]),
        (["loss.class_weights=[3,2,1]", "routing=em"], [3, 2, 1]),
    ],
    ids=str,
)
def test_class_weights_multiply_each_images_loss(build, overrides, weights):
    weighted = build(*overrides).module.loss
    plain = build(*overrides, "loss.class_weights=null").module.loss
    scores, labels = torch.rand(4, 3), torch.tensor([[0], [1], [2], [2]])
    each = [plain(scores[[n]], labels[[n]], None, None)["loss"] for n in range(4)]
    expected = sum(weights[label] * loss for label, loss in zip(labels, each, strict=True)) / 4
    assert_close(weighted(scores, labels, None, None)["loss"], expected)


def test_the_preset_assumes_nothing_about_what_the_photos_show(config):
    data = config(*SHORT).data
    assert not data.flip
    assert data.fit != "crop"
    assert data.crop >= 0.7


def test_the_preset_chooses_by_accuracy_since_cross_entropy_rises_with_confidence(build):
    best = build().trainer.checkpoint_callback
    assert (best.monitor, best.mode) == ("val/accuracy", "max")
