import re

import pytest
import torch
from PIL import Image
from torch import nn

from capsnet.cli.command import override
from capsnet.core.cgroups import cgroup_limits
from capsnet.data.readers import framing
from capsnet.errors import InputError
from capsnet.training import memory
from tests.experiment import Experiment

PAPER = ["data=mnist_sample", "model=capsnet", "trainer.accelerator=cpu"]


def test_activations_count_what_backward_needs_and_no_weights():
    with torch.device("meta"):
        model = nn.Sequential(nn.Linear(100, 1000), nn.ReLU(), nn.Linear(1000, 10))
    inputs, hidden = 8 * 100 * 4, 8 * 1000 * 4
    assert memory.activation_bytes(model, (8, 100)) == inputs + 2 * hidden  # one is its gradient


def test_a_model_that_reads_values_is_not_an_error():
    class Curious(nn.Module):
        def forward(self, images):
            return images * images.max().item()

    assert memory.activation_bytes(Curious(), (8, 100)) == 0


def test_the_advice_makes_a_refused_run_fit(config, monkeypatch):
    monkeypatch.setattr(memory, "host_memory", lambda: 2 * 10**9)
    with pytest.raises(InputError, match=r"there is 2\.0 GB.*Lower data\.batch_size") as refusal:
        Experiment.build(config(*PAPER, "data.batch_size=2000"))
    votes = 2000 * 1152 * 10 * 16 * 4 / 1e9
    assert votes < float(re.search(r"([\d.]+) GB for a batch", str(refusal.value))[1]) < 10 * votes
    Experiment.build(config(*PAPER, "data.batch_size=128"))


def test_a_huge_image_size_is_refused_before_any_picture_is_read(tmp_path, config, monkeypatch):
    for name in "ab":
        (tmp_path / "own" / name).mkdir(parents=True)
        Image.new("L", (20, 20)).save(tmp_path / "own" / name / "0.png")
    monkeypatch.setattr(framing, "open_picture", lambda path, *_: pytest.fail(f"{path} was read"))
    own = ["data=folder", override("data.path", tmp_path / "own"), "data.image_size=20000"]
    with pytest.raises(InputError, match=r"20000×20000 needs about [\d,.]+ GB.*data\.image_size"):
        Experiment.build(config(*own))


@pytest.mark.parametrize(
    ("group", "files"),
    [
        ("0::/job/step", {"job/memory.max": "4096\n", "job/step/memory.max": "max\n"}),
        ("3:cpu:/job\n4:memory:/docker/abc", {"memory/memory.limit_in_bytes": "4096\n"}),
    ],
    ids=["version 2", "version 1"],
)
def test_a_container_or_job_limit_counts(tmp_path, group, files):
    named = {f"sys/fs/cgroup/{name}": content for name, content in files.items()}
    for name, content in (named | {"proc/self/cgroup": group}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    assert list(cgroup_limits(tmp_path)) == [4096]
