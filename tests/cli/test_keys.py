"""No key is ignored: an added one is read, refused or warned of."""

import shutil

import pytest
from hydra import compose, initialize_config_dir
from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf, open_dict

from capsnet.cli.keys import CONF, check_added_keys
from capsnet.errors import InputError
from capsnet.runs.folder import RunFolder
from tests.commands import TINY, refusal, run


@pytest.fixture
def check(monkeypatch):
    def check(*overrides, command="train"):
        with initialize_config_dir(str(CONF), version_base="1.3"):
            config = compose(command, list(overrides), return_hydra_config=True)
        monkeypatch.setattr(HydraConfig.instance(), "cfg", None)
        HydraConfig.instance().set_config(config)
        with open_dict(config):
            del config["hydra"]
        check_added_keys(config, command)

    return check


@pytest.mark.parametrize(
    ("added", "real"),
    [
        ("lr", "optimizer.lr"),
        ("learning_rate", "optimizer.lr"),
        ("epochs", "trainer.max_epochs"),
        ("train.max_epoch", "trainer.max_epochs"),
        ("batch_size", "data.batch_size"),
        ("gpus", "trainer.devices"),
        ("iterations", "model.routing.iterations"),
        ("Seed", "seed"),
        ("checkpoint", "ckpt_path"),
        ("paths.data_root", "paths.data_dir"),
    ],
)
def test_a_key_that_looks_like_a_setting_is_refused_with_the_real_one(check, added, real):
    with pytest.raises(InputError, match=f"Nothing reads {added}. The setting is {real},"):
        check(f"+{added}=2")


def test_other_commands_check_their_own_keys(check):
    with pytest.raises(InputError, match="The setting is ckpt_path"):
        check("+ckpt=a", command="evaluate")


@pytest.mark.parametrize("added", ["note=first", "tags=[a,b]", "tags.lr=high"])
def test_a_tag_gets_a_warning(check, caplog, added):
    check(f"+{added}")
    assert len(caplog.messages) == 1


@pytest.mark.parametrize(
    "overrides",
    [
        [],
        ["+lr=0.1", "optimizer.lr=${lr}"],
        ["+name=a", "hydra.run.dir=outputs/${name}"],
        ["+trainer.reload_dataloaders_every_n_epochs=1"],
        *([f"experiment={file.stem}"] for file in sorted((CONF / "experiment").iterdir())),
    ],
    ids=str,
)
def test_a_key_that_is_read_passes_in_silence(check, caplog, overrides):
    check(*overrides)
    assert not caplog.messages


def test_the_command_refuses_a_key_and_leaves_no_folder(tmp_path):
    assert "optimizer.lr" in refusal("train", *TINY, "+lr=0.1", cwd=tmp_path)
    assert not list(tmp_path.glob("outputs/*"))


def test_a_run_that_stored_such_a_key_still_resumes(tmp_path, tiny_run):
    folder = RunFolder(shutil.copytree(tiny_run, tmp_path / "run"))
    OmegaConf.save(OmegaConf.merge(OmegaConf.load(folder.config), {"lr": 0.1}), folder.config)
    run("train", "resume=run", "trainer.max_epochs=2", cwd=tmp_path)
    assert folder.read_metrics()["train/steps"] == 16
