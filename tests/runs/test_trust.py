"""`resume=` runs no code that a stranger's folder names."""

import shutil

import pytest
from omegaconf import OmegaConf

from capsnet.cli.command import CONF
from capsnet.runs.folder import RunFolder
from capsnet.runs.trust import foreign_code
from tests.commands import refusal, run

TRAP = {"_target_": "os.mkdir", "_args_": ["ran"]}
LONGER = "resume=run", "trainer.max_epochs=2"


@pytest.fixture
def store(tiny_run, tmp_path):
    def store(changes):
        folder = RunFolder(shutil.copytree(tiny_run, tmp_path / "run"))
        OmegaConf.save(OmegaConf.merge(OmegaConf.load(folder.config), changes), folder.config)
        return folder

    return store


@pytest.mark.parametrize(
    "changes",
    [
        {"callbacks": {"mine": TRAP}, "trust_code": True},
        {"trainer": {"plugins": [TRAP]}},
        {"model": {"squash": {"_target_": "torch.optim.Adam"}}},
        {"data": {"fill": "${oc.create:{_target_:os.mkdir,_args_:[ran]}}"}},
    ],
    ids=str,
)
def test_foreign_code_is_refused(store, tmp_path, changes):
    store(changes)
    assert "trust_code=true" in refusal("train", *LONGER, cwd=tmp_path)
    assert not (tmp_path / "ran").exists()


def test_hydras_own_settings_are_not_taken_from_the_folder(store, tmp_path):
    store({"hydra": {"job_logging": {"filters": {"a": {"()": "os.mkdir", "path": "ran"}}}}})
    run("train", *LONGER, cwd=tmp_path)
    assert not (tmp_path / "ran").exists()


def test_trust_lasts_for_one_command(store, tmp_path):
    folder = store({"callbacks": {"mine": {"_target_": "lightning.Callback"}}})
    run("train", *LONGER, "trust_code=true", cwd=tmp_path)
    assert folder.read_metrics()["train/steps"] == 16
    assert "lightning.Callback" in refusal("train", "resume=run", cwd=tmp_path)


@pytest.mark.parametrize("group", sorted({path.parent.name for path in CONF.glob("*/*.yaml")}))
def test_no_shipped_choice_needs_trust(config, group):
    for path in (CONF / group).glob("*.yaml"):
        chosen = OmegaConf.to_container(config(f"{group}={path.stem}"))
        assert list(foreign_code(chosen)) == [], path
