import copy
from pathlib import Path

import pytest
import torch

import capsnet
from capsnet.data import SampleDataModule
from capsnet.errors import InputError
from capsnet.layers import DynamicRouting
from capsnet.runs.checkpoint import FORMAT
from capsnet.runs.folder import RunFolder

FIXTURES = Path(__file__).parents[1] / "fixtures"


class OwnRouting(DynamicRouting):
    pass


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.fixture
def changed(tmp_path):
    def save(change):
        contents = copy.deepcopy(torch.load(FIXTURES / "format_1/checkpoints/best.ckpt"))
        change(contents["capsnet"])
        torch.save(contents, tmp_path / "changed.ckpt")
        return tmp_path / "changed.ckpt"

    return save


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_run_of_each_format_scores_what_it_recorded(version):
    folder, test = RunFolder(FIXTURES / f"format_{version}"), SampleDataModule().splits.test
    model = capsnet.load(folder.path)
    assert not model.training
    right = model(test.images / 255).scores.argmax(dim=1) == test.labels
    assert right.float().mean() == pytest.approx(folder.read_metrics()["test/accuracy"], abs=0.002)
    assert right.float().mean() > 0.5


def test_loading_leaves_the_random_state_alone():
    state = torch.get_rng_state()
    capsnet.load(FIXTURES / "format_1")
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("keep", [0, 10, 0.5, -1])
def test_a_truncated_file_is_named(tmp_path, keep):
    whole = (FIXTURES / "format_1/checkpoints/best.ckpt").read_bytes()
    (tmp_path / "cut.ckpt").write_bytes(whole[: len(whole) // 2 if keep == 0.5 else keep])
    with pytest.raises(InputError, match=r"cut\.ckpt is truncated"):
        capsnet.load(tmp_path / "cut.ckpt")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"no checkpoint at .*nothing\.ckpt"):
        capsnet.load(tmp_path / "nothing.ckpt")


@pytest.mark.parametrize("contents", [torch.zeros(3), {"state_dict": {}}, {"capsnet": 1}], ids=str)
def test_another_programs_file_is_refused(tmp_path, contents):
    torch.save(contents, tmp_path / "other.ckpt")
    with pytest.raises(InputError, match="not a capsnet checkpoint"):
        capsnet.load(tmp_path / "other.ckpt")


def test_a_newer_format_asks_for_an_upgrade(changed):
    with pytest.raises(InputError, match=f"format {FORMAT + 1}.*Upgrade"):
        capsnet.load(changed(lambda stored: stored.update(format=FORMAT + 1)))


def test_a_pickled_object_is_not_run(changed, tmp_path):
    with pytest.raises(InputError, match="tensors and plain values"):
        capsnet.load(changed(lambda stored: stored.update(config=Trap(tmp_path / "ran"))))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "routing",
    [
        {"_target_": "tests.runs.test_checkpoint.OwnRouting"},
        {"_target_": "capsnet.layers.routing.torch.nn.Identity"},
        [{"_target_": "torch.nn.Identity"}],
        "${oc.create:{_target_:torch.nn.Identity}}",
    ],
    ids=str,
)
def test_foreign_code_is_refused(changed, routing):
    with pytest.raises(InputError, match="trust_code=true"):
        capsnet.load(changed(lambda stored: stored["config"]["model"].update(routing=routing)))


def test_trusted_code_is_built_and_the_rest_of_the_config_is_not(changed):
    def change(stored):
        stored["config"]["model"]["routing"] = {"_target_": "tests.runs.test_checkpoint.OwnRouting"}
        stored["config"]["data"] = {"_target_": "no.such.thing"}

    assert isinstance(capsnet.load(changed(change), trust_code=True).classes.routing, OwnRouting)


def test_one_wrong_bit_inside_a_tensor_is_noticed(tmp_path):
    path = FIXTURES / "format_1/checkpoints/best.ckpt"
    content = bytearray(path.read_bytes())
    weight = torch.load(path)["state_dict"]["model.classes.weight"]
    content[content.index(weight.numpy().tobytes()) + 100] ^= 1
    (tmp_path / "damaged.ckpt").write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        capsnet.load(tmp_path / "damaged.ckpt")
