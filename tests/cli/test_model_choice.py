"""What the explorer and the robustness curves call the models that they compare."""

import shutil
from pathlib import Path

import pytest

from capsnet.cli.model_choice import read_checkpoints
from capsnet.errors import InputError
from tests.inference.checkpoints import configured, untrained

BEST, LAST = "checkpoints/best.ckpt", "checkpoints/last.ckpt"


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return untrained(tmp_path_factory.mktemp("model") / "model.ckpt", "ab")


@pytest.fixture
def names_of(checkpoint, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(paths):
        for path in map(Path, filter(None, paths)):
            file = path if path.suffix else path / BEST
            file.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(checkpoint, file)
        config = configured("robustness", "device=cpu")
        config.ckpt_path = paths
        return list(read_checkpoints(config))

    return read


@pytest.mark.parametrize(
    "names",
    [
        {f"a/{BEST}": "a"},
        {f"a/{BEST}": "a", f"b/{LAST}": "b"},
        {"outputs/a": "a", f"elsewhere/b/{BEST}": "b"},
        {"a": "a (best.ckpt)", f"a/{LAST}": "a (last.ckpt)", "b": "b"},
        {"a/checkpoints/epoch=3.ckpt": "a (epoch=3.ckpt)", "b": "b"},
        {"outputs/sweep/0": "sweep/0", f"outputs/sweep/1/{LAST}": "sweep/1"},
        {"outputs/wide/0": "wide/0", "outputs/deep/0": "deep/0"},
        {"x/new/run": "new/run", "x/old/run": "x/old/run", "y/old/run": "y/old/run"},
        {"x/cnn.ckpt": "cnn.ckpt", "x/caps.ckpt": "x/caps.ckpt", "y/caps.ckpt": "y/caps.ckpt"},
        {"x/best.ckpt": "x/best.ckpt", "y/last.ckpt": "y/last.ckpt"},
        {None: "shipped", "outputs/shipped": "outputs/shipped", f"a/{LAST}": "a"},
        {"a/figures/../checkpoints/best.ckpt": "a"},
    ],
    ids=lambda names: ",".join(names.values()),
)
def test_a_model_is_named_after_its_run(names_of, names):
    assert names_of(list(names)) == list(names.values())


@pytest.mark.parametrize("paths", [["a", f"a/{BEST}"], ["a", "a"], [None, None]])
def test_one_checkpoint_is_not_compared_with_itself(names_of, paths):
    with pytest.raises(InputError, match=r"\.ckpt twice"):
        names_of(paths)
