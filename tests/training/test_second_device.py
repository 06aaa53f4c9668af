"""Every preset on a simulated GPU: nothing mixes devices, and only a step that logs waits."""

import math
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import groupby
from multiprocessing import get_context

import pytest
import torch
from torch.testing import assert_close

from capsnet.runs.checkpoint import Checkpoint
from capsnet.runs.folder import RunFolder
from tests import on_second_device, second_device
from tests.commands import PRESETS, narrowing
from tests.data import stand_ins
from tests.on_second_device import CPU_TRAINER, TRAINER
from tests.second_device import NAME, DeviceError

pytestmark = pytest.mark.skipif(
    not second_device.IS_POSSIBLE, reason="this torch is too old for a device written in Python"
)

SHORT = ["trainer.limit_val_batches=3", "trainer.limit_test_batches=3", "hydra.run.dir=run"]
SHORT += ["trainer.val_check_interval=null", "callbacks.dashboard.max_images=8"]
QUIET = ["callbacks.dashboard.enabled=false", "logger=none"]


@pytest.fixture(scope="module")
def there():
    """Calls a function in the process that has the device."""
    with ProcessPoolExecutor(1, get_context("spawn"), on_second_device.install) as process:
        yield lambda *call, **options: process.submit(*call, **options).result()


@pytest.fixture(scope="module")
def data_dir(tmp_path_factory):
    return stand_ins.write(tmp_path_factory.mktemp("data"))


@pytest.fixture
def run(there, tmp_path):
    return partial(there, on_second_device.run, cwd=tmp_path)


@pytest.fixture
def train(run, config, data_dir):
    """Train a narrow form of a preset on the device."""

    def train(preset, *overrides):
        composed = config(choice := f"experiment={preset}")
        small = [*narrowing(composed.model), *stand_ins.overrides(composed.data, data_dir)]
        return run("train", choice, *small, *SHORT, *TRAINER, *overrides)

    return train


def quiet_steps(outcome):
    """Training logs every 20 steps, validation's first batch logs the routing's health, and every
    stage logs after its last batch."""
    stages = [list(steps) for _, steps in groupby(outcome.steps, lambda step: step.stage)]
    steps = [step for each in stages for step in each[each[0].stage == "validate" : -1]]
    return [step for step in steps if step.stage != "train" or step.number % 20]


def assert_no_waits(*outcomes):
    steps = [step for outcome in outcomes for step in quiet_steps(outcome)]
    waits = {f"{step.stage}: {wait}" for step in steps for wait in step.notes.waits}
    assert steps
    assert not waits, "\n".join(["A step that logs nothing waits for the device:", *sorted(waits)])


def operators(step):
    """With a name in place of the two numbers that follow the run's progress."""
    named = []
    for name, *arguments in step.inner.operators:
        if "adam" in name:
            arguments = ["lr" if each in step.rates else each for each in arguments]
        if "rsub" in name:
            arguments = ["margin" if each == step.margin else each for each in arguments]
        named.append((name, *arguments))
    return named


@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_from_training_to_export(train, run, tmp_path, preset):
    folder = RunFolder(tmp_path / "run")
    first = train(preset, *QUIET, "trainer.max_steps=2", "test=false")
    before = Checkpoint.read(folder.last).weights
    resumed = run("train", "resume=run", "trainer.max_steps=6", "test=true")
    segments = preset.startswith("segmentation")
    if segments:  # whose whole cases are put together on the host
        resumed.steps[:] = [step for step in resumed.steps if step.stage == "train"]
    assert_no_waits(*[first] * (not segments), resumed)
    metrics, last = folder.read_metrics(), Checkpoint.read(folder.last)
    assert math.isfinite(metrics["val/dice" if segments else "test/loss"])
    names = dict(last.model().named_parameters())
    assert [name for name in names if last.weights[name].equal(before[name])] == []

    # A CUDA graph replays the same kernels on the same numbers, and copies nothing from the host.
    # A first step also makes the optimiser's state and what layers keep, and a last one logs.
    _, one, next_one, _ = (step for step in resumed.steps if step.stage == "train")
    assert (one.number, one.inner.uploads) == (4, [])
    assert operators(one) == operators(next_one)

    run("evaluate", "ckpt_path=run", f"device={NAME}", "hydra.run.dir=scored")
    assert RunFolder(tmp_path / "scored").read_metrics()["test/count"] >= metrics["test/count"]
    run("figures", "ckpt_path=run", f"device={NAME}", "max_images=6")
    assert (tmp_path / f"figures/{'overlays' if segments else 'confusion_matrix'}.png").exists()
    assert "ONNX Runtime matches PyTorch" in run("export", "ckpt_path=run").output


@pytest.mark.parametrize(
    "settings",
    [
        "demo",
        "smallnorb",
        "photos data.shift=2 data.hue=0.1 data.saturation=0.1 data.fill=[0.5,0.4,0.3]",
        "photos data.crop=1 data.stream=true data.num_workers=0 callbacks.dashboard.enabled=false",
    ],
)
def test_only_a_step_that_logs_waits(train, settings):
    outcome = train(*settings.split(), "data.min_epoch_size=100", "trainer.max_steps=24")
    assert_no_waits(outcome)
    assert outcome.steps[19].notes.waits
    assert "train/loss=" in outcome.output  # in the progress bar
    assert "The dashboard skips" not in outcome.output


def test_clipping_and_the_device_may_change_at_each_resume(train, run, tmp_path):
    def adam(outcome):
        assert_no_waits(outcome)
        names = {name.split(".")[1] for name, *_ in outcome.steps[1].inner.operators}
        return names & {"_fused_adam_", "_foreach_addcdiv_", "addcdiv_"}

    def resume(steps, clip, *trainer):
        clipping = f"trainer.gradient_clip_val={clip}"
        return run("train", "resume=run", f"trainer.max_steps={steps}", clipping, *trainer)

    same = [*QUIET, "schedule=constant", "test=false", "optimizer.eps=1e-3"]
    clipped = train("paper", *same, "trainer.max_steps=3", "trainer.gradient_clip_val=1e9")
    assert adam(clipped) == {"_foreach_addcdiv_"}
    assert adam(resume(6, "null")) == {"_fused_adam_"}
    assert adam(resume(9, 1e9)) == {"_foreach_addcdiv_"}
    assert not resume(10, 1e9, *CPU_TRAINER).steps
    assert adam(resume(13, "null", *TRAINER)) == {"_fused_adam_"}

    train("paper", *same, "trainer.max_steps=13", *CPU_TRAINER, "hydra.run.dir=cpu")
    moved, unbroken = (Checkpoint.read(RunFolder(tmp_path / n).last) for n in ("run", "cpu"))
    assert_close(moved.weights, unbroken.weights)


def test_a_poor_run_is_diagnosed_on_its_device(train):
    outcome = train("paper", *QUIET, "trainer.max_steps=1", "model.class_std=0")
    assert "It answers '0' every time" in outcome.output
    assert any("models/running.py" in wait for wait in outcome.steps[-1].notes.waits)


# The device itself. Each case is given ones [3] on it, and has a line of its own.
CASES = {
    "wait": [
        lambda x: x.sum().item(),
        lambda x: x.tolist(),
        lambda x: bool(x[0]),
        lambda x: f"{x[0]:.1f}",
        lambda x: x.cpu(),
        lambda x: x.to("cpu", non_blocking=True),
        lambda x: torch.empty(3).copy_(x),
        lambda x: torch.ones(3).to(x),
        lambda x: torch.ones(3).to(x.device, non_blocking=True),  # from memory that is not pinned
        lambda x: x.copy_(torch.ones(3)),
        lambda x: x.new_tensor([1, 2]),
        lambda x: torch.tensor(1, device=x.device),
        lambda x: x[[0, 2]],
        lambda x: x.nonzero(),
        lambda x: x[x > 0],
        lambda x: x.long().bincount(),
        lambda x: x.equal(x),
    ],
    "mixes the CPU and the device": [
        lambda x: x + torch.ones(3),
        lambda x: torch.stack([x[0], torch.tensor(1.0)]),
        lambda x: torch.tensor(1.0).add_(x[0]),
        lambda x: torch.ones(3)[x.long()],
    ],
    "makes a float64": [
        lambda x: x.double(),
        lambda x: torch.zeros(3, dtype=torch.float64, device=x.device),
    ],
    "NumPy is given": [
        lambda x: x.numpy(),
    ],
    "free": [
        lambda x: x * torch.tensor(2.0) + torch.arange(3, device=x.device)[x.long()],
        lambda x: torch.ones(3).pin_memory().to(x.device, non_blocking=True),
    ],
}


def complaints(kind, index, inference):
    with second_device.switched_on(), torch.inference_mode(inference):
        notes = second_device.begin_notes()
        try:
            CASES[kind][index](torch.ones(3, device=NAME))
        except DeviceError as error:
            return [str(error)]
    return [f"wait for {each}" for each in notes.waits]


@pytest.mark.parametrize("inference", [False, True], ids=["training", "inference"])
@pytest.mark.parametrize("kind", CASES)
def test_the_device_names_the_line_of_each_fault(there, kind, inference):
    for index, case in enumerate(CASES[kind]):
        found = there(complaints, kind, index, inference)
        line = f" at training/test_second_device.py:{case.__code__.co_firstlineno}"
        named = [kind in each and each.endswith(line) for each in found]
        assert named == [True] * (kind != "free"), (line, found)
