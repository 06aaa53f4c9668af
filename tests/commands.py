"""Running the commands as a user does, each in a process of its own."""

import os
import socket
import subprocess
import sys
import sysconfig
import time
from contextlib import suppress
from pathlib import Path

import psutil

from tests.forking import start_script

ROOT = Path(__file__).parents[1]
PRESETS = [file.stem for file in sorted((ROOT / "conf/experiment").glob("*.yaml"))]
SEGMENTERS = "segcaps", "ucaps", "unet"  # tests/segmentation/ takes these through the commands
CLASSIFIERS = sorted({file.stem for file in (ROOT / "conf/model").glob("*.yaml")} - {*SEGMENTERS})

# A model and a run small enough to take a second.
TINY = [
    "experiment=demo",
    "model.stem_channels=8",
    "model.primary_types=2",
    "model.decoder=[16]",
    "trainer.accelerator=cpu",
    "trainer.max_epochs=1",
    "trainer.limit_train_batches=8",
    "trainer.enable_progress_bar=false",
    "callbacks.dashboard.enabled=false",
]
# timm's smallest ResNet, with random weights.
OFFLINE_BACKBONE = [
    "model.backbone=test_resnet",
    "finetune.pretrained=false",
    "finetune.frozen_stages=0",
]


def narrowing(model):
    """Overrides that leave any model's config its layers, and make each of them narrow."""
    sizes = {"stem_channels": 8, "primary_types": 2, "decoder": [8], "hidden": [8]}
    for key in filter(model.get, ("channels", "types", "widths")):
        sizes[key] = 3 if isinstance(model[key], int) else [3] * len(model[key])
    narrow = [f"model.{key}={size}" for key, size in sizes.items() if model.get(key)]
    for index, layer in enumerate(model.get("layers", [])):
        narrow += [f"model.layers.{index}.{key}=3" for key in ("channels", "types") if key in layer]
    return narrow + OFFLINE_BACKBONE * ("backbone" in model)


def command(name, *arguments):
    """`capsnet-NAME`, or `python src/train.py` for train."""
    if name == "train":
        return [sys.executable, str(ROOT / "src/train.py"), *map(str, arguments)]
    return [installed(f"capsnet-{name}"), *map(str, arguments)]


def installed(program):
    """Its path in this environment. Python can run it too: Windows' .exe is a zip archive."""
    return str(Path(sysconfig.get_path("scripts"), program + sysconfig.get_config_var("EXE")))


def start(name, *arguments, cwd, env=None, fresh=False):
    """Start a command in its own process group. Only a `fresh` one pays for starting Python."""
    argv, env = command(name, *arguments), os.environ | (env or {})
    if not fresh:
        return start_script(argv[argv[0] == sys.executable :], cwd, env)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    return subprocess.Popen(argv, cwd=cwd, env=env, start_new_session=True, **pipes)


def run(name, *arguments, cwd, env=None, check=True, fresh=False):
    """Run a command to its end. With `check`, it must succeed."""
    process = start(name, *arguments, cwd=cwd, env=env, fresh=fresh)
    stdout, stderr = process.communicate(timeout=600)
    assert process.returncode == 0 or not check, stdout + stderr
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def train_on_two_nodes(*arguments, folders):
    """Two ranks that are both forked, and so start sooner than `trainer.devices=2`'s."""
    address = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
    nodes = [
        start("train", *arguments, "trainer.num_nodes=2", cwd=cwd, env=address | {"NODE_RANK": n})
        for n, cwd in zip("01", folders, strict=True)
    ]
    outputs = [node.communicate() for node in nodes]
    assert [node.returncode for node in nodes] == [0, 0], outputs
    return outputs[0][0]


def refusal(name, *arguments, cwd, env=None):
    """Run a command that must fail without a traceback, and return its error output."""
    result = run(name, *arguments, cwd=cwd, env=env, check=False)
    assert result.returncode > 0, result.stdout + result.stderr
    assert "Traceback" not in result.stderr, result.stderr
    return result.stderr


def survivors(processes, seconds=60):
    """Wait for processes to end. Kill and return those that do not.

    A killed process closes its output before it is dead, so the end of the output is too early to
    look. `psutil.wait_procs` would wait for zombies, which a container may never reap.
    """
    deadline = time.monotonic() + seconds
    while (alive := list(filter(_is_alive, processes))) and time.monotonic() < deadline:
        time.sleep(0.02)
    for process in alive:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    return alive


def _is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
