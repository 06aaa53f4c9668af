"""No key is ignored: an added one is read or refused."""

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
        ("epochs", "trainer.max_epochs"),
        ("train.max_epoch", "trainer.max_epochs"),
        ("batch_size", "data.batch_size"),
        ("iterations", "model.routing.iterations"),
        ("Seed", "seed"),
        ("paths.datadir", "paths.data_dir"),
    ],
)
def test_a_key_that_looks_like_a_setting_is_refused_with_the_real_one(check, added, real):
    with pytest.raises(InputError, match=f"Nothing reads {added}. Did you mean {real}"):
        check(f"+{added}=2")


def test_other_commands_check_their_own_keys(check):
    with pytest.raises(InputError, match="Did you mean ckpt_path"):
        check("+ckptpath=a", command="evaluate")


@pytest.mark.parametrize("added", ["learning_rate", "gpus", "checkpoint", "paths.root"])
def test_any_other_unread_key_is_refused_too(check, added):
    with pytest.raises(InputError, match=f"Nothing reads {added}. .*tags"):
        check(f"+{added}=2")


@pytest.mark.parametrize(
    "overrides",
    [
        [],
        ["+note=first", "+tags.lr=high"],
        ["+tags=[a,b]"],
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
