"""What Windows does otherwise, as far as any system can show it."""

import errno
import io
import logging
import os
import subprocess
import sys
import zipfile
from pathlib import PureWindowsPath
from types import SimpleNamespace

import pytest
import torch
from hydra.core.override_parser.overrides_parser import OverridesParser
from lightning.fabric.utilities.distributed import _get_default_process_group_backend_for_device
from omegaconf import DictConfig
from PIL import Image, ImageDraw

from capsnet.cli import doctor, model_choice
from capsnet.cli.command import entry_point, read_command_line
from capsnet.core import devices
from capsnet.core.quoting import path_override
from capsnet.errors import InputError
from capsnet.runs.folder import RunFolder
from capsnet.training import build
from capsnet.training.launch import signals, trainer
from tests.commands import TINY, run
from tests.experiment import Experiment
from tests.forking import start_script

SHARE = r"\\server\share\runs"


def test_a_launcher_that_is_a_zip_archive_starts_its_ranks(tmp_path):
    with zipfile.ZipFile(launcher := tmp_path / "capsnet-train.exe", "w") as archive:
        archive.writestr("__main__.py", "from capsnet.cli.train import main\nmain()")
    keys = [*TINY, "trainer.devices=2", "test=false", "hydra.run.dir=run"]
    process = start_script([str(launcher), *keys], tmp_path, {**os.environ})
    output = process.communicate()
    assert process.returncode == 0, output
    assert RunFolder(tmp_path / "run").read_record()["launches"][0]["hardware"]["processes"] == 2


@pytest.mark.parametrize(
    ("system", "chosen"), [("win32", ("gloo", "0")), ("linux", ("nccl", None))]
)
def test_ranks_ask_only_for_what_torch_has_there(config, monkeypatch, system, chosen):
    monkeypatch.setattr(trainer, "sys", SimpleNamespace(platform=system))
    monkeypatch.setitem(torch.distributed.Backend.default_device_backend_map, "cuda", "nccl")
    monkeypatch.delenv("USE_LIBUV", raising=False)
    build.trainer(config(*TINY, "trainer.devices=2"), [], [])
    backend = _get_default_process_group_backend_for_device(torch.device("cuda"))
    assert (backend, os.environ.get("USE_LIBUV")) == chosen


@pytest.fixture
def idle_gpu(monkeypatch):
    """A driver that knows a GPU, and a torch that knows none."""

    def answer(command, *, run=subprocess.check_output, **options):
        return b"RTX 4060\r\n" if command[0] == "nvidia-smi" else run(command, **options)

    monkeypatch.setattr(subprocess, "check_output", answer)
    monkeypatch.setattr(torch.version, "cuda", None)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    return "RTX 4060 is not used, since torch"


def test_a_run_names_the_gpu_that_torch_cannot_use(config, idle_gpu, caplog):
    Experiment.build(config(*TINY))
    assert idle_gpu not in caplog.text  # since it asked for the CPU
    Experiment.build(config(*TINY, "trainer.accelerator=auto"))
    assert caplog.text.count(idle_gpu) == 1
    with pytest.raises(InputError, match=f"{idle_gpu}.*pip uninstall"):
        Experiment.build(config(*TINY, "trainer.accelerator=gpu"))


def test_the_other_commands_name_it_too(idle_gpu, caplog, capsys, monkeypatch):
    assert devices.choose_device("auto").type == "cpu"
    assert idle_gpu in caplog.text
    monkeypatch.setattr(doctor, "checks", lambda *_: [])
    doctor.doctor(DictConfig({"device": None, "timeout": 1}))
    assert idle_gpu in capsys.readouterr().out.splitlines()[-1]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    assert not devices.idle_gpu()


def test_redirected_output_has_the_encoding_of_file_names(monkeypatch):
    monkeypatch.delenv("PYTHONIOENCODING", raising=False)
    monkeypatch.setattr(sys, "getfilesystemencoding", lambda: "utf-8")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), "cp1251"))
    entry_point(lambda: print("数字 ×", end="", flush=True))()
    assert written.getvalue().decode() == "数字 ×"


def test_an_encoding_that_was_asked_for_stays_and_escapes_what_it_lacks(tmp_path):
    ImageDraw.Draw(picture := Image.new("L", (90, 90), 255)).line([45, 20, 45, 70], 0, 4)
    picture.save(tmp_path / "数字.png")
    env = {"PYTHONIOENCODING": "cp1252"}
    printed = run("predict", "input=.", cwd=tmp_path, env=env, fresh=True).stdout
    assert printed.endswith("\\u6570\\u5b57.png\n")


def test_a_closed_pipe_stops_the_run_by_windows_name_for_it(tmp_path):
    def fail(_):
        raise OSError(errno.EINVAL, "Invalid argument")

    with (tmp_path / "pipe").open("wb") as file:
        handler = signals.ConsoleHandler(SimpleNamespace(write=fail, fileno=file.fileno))
        handler.handle(logging.makeLogRecord({"msg": "Epoch 1"}))
    assert signals.received


@pytest.mark.parametrize("typed", [SHARE, f"'{SHARE}'", SHARE.replace("\\", "\\\\")])
def test_a_network_share_keeps_its_two_backslashes(monkeypatch, typed):
    monkeypatch.setattr(sys, "argv", ["train", f"resume={typed}"])
    _, (read,) = read_command_line()
    assert read.value() == SHARE
    assert OverridesParser.create().parse_override(path_override("a", SHARE)).value() == SHARE


def test_checkpoints_may_be_on_two_drives():
    files = [PureWindowsPath(rf"{drive}:\a\checkpoints\best.ckpt") for drive in "CD"]
    assert model_choice.short_names(files) == ["C:/a", "D:/a"]
