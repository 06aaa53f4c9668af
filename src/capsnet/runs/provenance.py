"""What code and hardware a run had."""

import inspect
import os
import platform
import re
import subprocess
import sys
from contextlib import suppress
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from torch import nn

from capsnet.core.source import source_digest

ROOT = Path(__file__).parents[3]  # of the checkout that this code runs from, if any
PACKAGES = ["capsnet", "torch", "torchvision", "lightning", "hydra-core", "torchmetrics", "numpy"]


def git_commit(root: Path = ROOT) -> str | None:
    """The checkout's commit, marked if it has local changes."""
    commit = _git(root, "rev-parse", "--verify", "HEAD").decode().strip()
    return commit + "-dirty" * bool(git_diff(root)) if commit else None


def git_diff(root: Path = ROOT) -> bytes:
    """What `git apply` takes to turn that commit's code and configs into the present ones."""
    code = ["src/*.py", "src/*.c", "src/*.h", "conf/*.yaml"]
    options = "diff", "--no-color", "--no-ext-diff", "--src-prefix=a/", "--dst-prefix=b/"
    new = _git(root, "ls-files", "-z", "--others", "--exclude-standard", *code).split(b"\0")[:-1]
    added = [_git(root, *options, "--no-index", os.devnull, os.fsdecode(name)) for name in new]
    return b"".join([_git(root, *options, "HEAD", "--", *code), *added])


def _git(root: Path, *words: str) -> bytes:
    with suppress(FileNotFoundError):
        if (root / ".git").exists():
            command = ["git", "--no-optional-locks", "-C", str(root), *words]
            return subprocess.run(command, capture_output=True).stdout
    return b""


def code_digests(model: nn.Module) -> dict[str, str]:
    """By name, the modules that define a model's layers, and those whose code they import."""
    digests: dict[str, str] = {}
    waiting = {kind.__module__ for layer in model.modules() for kind in type(layer).__mro__}
    while waiting:
        module = sys.modules.get(name := waiting.pop())
        if module and name not in digests and _holds_maths(name, getattr(module, "__file__", None)):
            digests[name] = source_digest(module)
            used = filter(callable, vars(module).values())
            waiting |= {source.__name__ for source in map(inspect.getmodule, used) if source}
    return digests


def _holds_maths(name: str, file: str | None) -> bool:
    """Our layers and models, and a user's own code. A fast form changes no result."""
    if name.startswith("capsnet"):
        return bool(re.match(r"capsnet\.(models|layers(?!\.fast))", name))
    standard = name.partition(".")[0] in sys.stdlib_module_names
    return bool(file) and not standard and not re.search("(site|dist)-packages", str(file))


def cpu_name() -> str:
    info = Path("/proc/cpuinfo")  # on Linux, platform.processor() is usually empty
    found = info.exists() and re.search(r"model name\s*: (.+)", info.read_text())
    return found[1] if found else platform.processor()


def describe_launch(device: torch.device, processes: int) -> dict[str, Any]:
    return {
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "commit": git_commit(),
        "slurm_job": os.environ.get("SLURM_JOB_ID"),
        "versions": {"python": platform.python_version()} | {p: version(p) for p in PACKAGES},
        "hardware": {
            "platform": platform.platform(),
            "cpu": cpu_name(),
            "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
            "processes": processes,
            "threads": torch.get_num_threads(),
        },
    }
