"""A run means the same however it was launched or interrupted."""

import os
import shlex
import signal
import time

import psutil
import pytest
import torch
from torch.testing import assert_close

import capsnet
from capsnet.data import SampleDataModule
from capsnet.runs.checkpoint import Checkpoint
from capsnet.runs.folder import RunFolder
from tests.commands import (
    ROOT,
    TINY,
    command,
    free_port,
    installed,
    run,
    start,
    survivors,
    train_on_two_nodes,
)
from tests.forking import start_script
from tests.like_nccl import IMPORTABLE, LIKE_NCCL

# 500 validation images leave a last batch of 2, so the third of three ranks gets none.
FEW_STEPS = [*TINY, "data.batch_size=6", "trainer.limit_train_batches=3", "hydra.run.dir=run"]


@pytest.fixture(scope="module")
def one_device(tmp_path_factory):
    folder = tmp_path_factory.mktemp("one")
    run("train", *FEW_STEPS, cwd=folder)
    return RunFolder(folder / "run")


def assert_same_as(one_device, path, processes):
    folder = RunFolder(path)
    metrics, test = folder.read_metrics(), SampleDataModule().splits.test
    assert folder.read_record()["launches"][0]["hardware"]["processes"] == processes
    assert (metrics["val/count"], metrics["test/count"]) == (500, 1000)
    right = capsnet.load(path)(test.images / 255).scores.argmax(dim=1) == test.labels
    assert metrics["test/accuracy"] == int(right.sum()) / 1000
    for name in "val/macro_f1", "test/macro_f1", "test/balanced_accuracy", "test/auroc":
        assert metrics[name] == pytest.approx(one_device.read_metrics()[name], abs=2e-3)
    assert metrics["train/loss"] == pytest.approx(one_device.read_metrics()["train/loss"], rel=1e-4)
    # Adam's first moments are a running mean of the gradients.
    states = [Checkpoint.read(f.last).contents["optimizer_states"][0] for f in (folder, one_device)]
    for ours, theirs in zip(*(state["state"].values() for state in states), strict=True):
        assert (ours["exp_avg"] - theirs["exp_avg"]).norm() <= 1e-3 * theirs["exp_avg"].norm()


def test_three_devices_without_srun_share_the_cores(one_device, tmp_path, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS")
    slurm = {"SLURM_NTASKS": "3", "SLURM_JOB_NAME": "job", "SLURM_JOB_ID": "1"}
    slurm |= {"SLURM_PROCID": "0", "SLURM_LOCALID": "0", "SLURM_NODEID": "0"} | IMPORTABLE
    flag_last = "trainer.devices=3", "--config-dir", "."  # the ranks get this command line too
    run("train", *FEW_STEPS, LIKE_NCCL, *flag_last, cwd=tmp_path, env=slurm, fresh=True)
    assert_same_as(one_device, tmp_path / "run", processes=3)
    assert [path.name for path in tmp_path.iterdir()] == ["run"]
    threads = RunFolder(tmp_path / "run").read_record()["launches"][0]["hardware"]["threads"]
    assert threads <= max(os.cpu_count() // 3, 1)


def test_two_nodes_without_a_shared_folder(one_device, tmp_path):
    for rank in "01":
        (tmp_path / rank).mkdir()
    train_on_two_nodes(*FEW_STEPS, folders=[tmp_path / "0", tmp_path / "1"])
    assert_same_as(one_device, tmp_path / "0/run", processes=2)
    assert not [path for path in (tmp_path / "1").rglob("*") if path.is_file()]


@pytest.mark.parametrize("routing", ["em", "self"])  # the latter's class votes do not learn
def test_a_matrix_model_trains_the_same_on_two_ranks(tmp_path, routing):
    options = [*FEW_STEPS, "model=matrix", "model.types=[3,3]", f"routing={routing}"]
    options += ["model.routing.input_std=null"]  # batch norm depends on the number of devices
    options += ["trainer.precision=64-true"]  # EM and Adam amplify float32's rounding to 1e-3
    run("train", *options, "hydra.run.dir=one", cwd=tmp_path)
    train_on_two_nodes(*options, folders=[tmp_path] * 2)
    assert_same_as(RunFolder(tmp_path / "one"), tmp_path / "run", processes=2)


@pytest.mark.only_on("posix")  # on Windows, torchrun asks for the libuv that torch lacks there
def test_two_nodes_under_torchrun_make_one_folder(one_device, tmp_path):
    torchrun = [installed("torchrun"), "--nnodes=2", "--nproc-per-node=1"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    train = [str(ROOT / "src/train.py"), *FEW_STEPS[:-1], "trainer.num_nodes=2"]
    nodes = [
        start_script([*torchrun, f"--node-rank={n}", *train], tmp_path, {**os.environ})
        for n in "01"
    ]
    outputs = [node.communicate() for node in nodes]
    assert [node.returncode for node in nodes] == [0, 0], outputs
    (folder,) = (tmp_path / "outputs").iterdir()
    assert_same_as(one_device, folder, processes=2)


def interrupt(process, folder, after_step, send):
    """Signal a run once it has saved past a step. Return its output and the step it was left at."""
    while not folder.last.exists() or saved_step(folder) <= after_step:
        assert process.poll() is None, process.communicate()
        time.sleep(0.05)
    ranks = psutil.Process(process.pid).children(recursive=True)
    send(process.pid)
    try:
        output = "".join(process.communicate(timeout=120)[::-1])
    finally:
        assert not survivors(ranks)
    return output, saved_step(folder)


def saved_step(folder):
    return torch.load(folder.last)["global_step"]


@pytest.mark.parametrize("devices", [1, 2])
@pytest.mark.only_on("posix")
def test_signals_and_kills_leave_the_weights_bit_identical(tmp_path, devices, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", IMPORTABLE["PYTHONPATH"])
    options = [*TINY, LIKE_NCCL, "data.batch_size=16", "trainer.max_epochs=2"]
    # Wide enough for the fast convolution.
    options += ["model.stem_channels=16", "trainer.limit_train_batches=35"]
    options += ["trainer.limit_val_batches=2", "trainer.limit_test_batches=2"]
    (tmp_path / "elsewhere").mkdir()
    if devices == 1:
        run("train", *options, "hydra.run.dir=whole", cwd=tmp_path)
    else:
        train_on_two_nodes(
            *options, "hydra.run.dir=whole", folders=[tmp_path, tmp_path / "elsewhere"]
        )
    options.append(f"trainer.devices={devices}")
    folder = RunFolder(tmp_path / "run")
    often = "callbacks.last.every_minutes=0"  # which also slows the run enough to catch it

    process = start("train", *options, often, "hydra.run.dir=run", cwd=tmp_path)
    output, step = interrupt(process, folder, 0, lambda pid: os.kill(pid, signal.SIGTERM))
    assert process.returncode == 143, output
    assert folder.read_record()["status"] == "stopped"
    printed = shlex.split(output.splitlines()[-1])

    process = start("train", "resume=run", "trust_code=true", cwd=tmp_path)
    output, step = interrupt(process, folder, step, lambda pid: os.killpg(pid, signal.SIGINT))
    assert process.returncode == 130, output
    assert "Traceback" not in output

    process = start("train", "resume=run", "trust_code=true", cwd=tmp_path)
    _, step = interrupt(process, folder, step, lambda pid: os.kill(pid, signal.SIGKILL))
    assert step < 70

    assert printed[:2] == command("train")
    run("train", *printed[2:], "callbacks.last.every_minutes=3", cwd=tmp_path / "elsewhere")
    whole = RunFolder(tmp_path / "whole")
    assert_close(*(Checkpoint.read(f.last).weights for f in (folder, whole)), rtol=0, atol=0)
    assert folder.read_metrics()["test/loss"] == whole.read_metrics()["test/loss"]


def test_nan_on_two_devices_ends_both(tmp_path):
    diverging = [*TINY, LIKE_NCCL, "trainer.devices=2", "optimizer.lr=1e30"]
    result = run("train", *diverging, cwd=tmp_path, env=IMPORTABLE, check=False)
    assert result.returncode == 1
    assert result.stderr.count("NaN") == 1
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize(
    ("how", "cause"),
    [
        pytest.param(
            "killed",
            "was killed by SIGKILL. That usually means a lack of memory",
            marks=pytest.mark.only_on("posix"),
        ),
        ("raises", "ended with exit code 1"),
        ("early", "ended with exit code 7"),
    ],
)
def test_a_rank_that_dies_is_named(tmp_path, how, cause):
    end = f"+callbacks.end={{_target_:tests.like_nccl.EndOfRank1,how:{how}}}"
    options = [*TINY, LIKE_NCCL, end, "trainer.devices=2", "hydra.run.dir=run"]
    result = run("train", *options, cwd=tmp_path, env=IMPORTABLE, check=False)
    assert result.returncode == 1
    assert f"Error: The process of rank 1 {cause}" in result.stderr
    assert ("Traceback" in result.stderr) == ("a bug on one" in result.stderr) == (how == "raises")
    if how != "early":
        assert cause in RunFolder(tmp_path / "run").read_record()["error"]


def test_all_ranks_stop_when_one_is_asked_to(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", IMPORTABLE["PYTHONPATH"])
    stop = "+callbacks.stop._target_=tests.like_nccl.StopOnRank1"
    (tmp_path / "1").mkdir()
    options = [*TINY, stop, "trainer.check_val_every_n_epoch=2", "hydra.run.dir=run"]
    train_on_two_nodes(*options, folders=[tmp_path, tmp_path / "1"])
    metrics = RunFolder(tmp_path / "run").read_metrics()
    assert (metrics["train/steps"], metrics["val/count"]) == (3, 500)
    assert "train/loss" in metrics
