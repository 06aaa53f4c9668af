"""What code and hardware a run had."""

import os
import platform
import re
import subprocess
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

if TYPE_CHECKING:
    from lightning import Trainer

PACKAGES = ["capsnet", "torch", "torchvision", "lightning", "hydra-core", "torchmetrics", "numpy"]


def git_commit(root: Path = Path(__file__).parents[3]) -> str | None:
    """The commit of the checkout that this code runs from, marked if it has local changes.

    Those in docs/ do not count, since a study adds each run's row there before the next starts.
    """
    if not (root / ".git").exists():
        return None

    def git(*words: str) -> str:
        return subprocess.run(["git", "-C", root, *words], capture_output=True, text=True).stdout

    try:
        commit = git("rev-parse", "--verify", "HEAD").strip()
    except FileNotFoundError:
        return None
    changes = git("--no-optional-locks", "status", "--porcelain", "-uno", "--", ":!docs")
    return commit + "-dirty" * bool(changes) if commit else None


def cpu_name() -> str:
    info = Path("/proc/cpuinfo")  # on Linux, platform.processor() is usually empty
    found = info.exists() and re.search(r"model name\s*: (.+)", info.read_text())
    return found[1] if found else platform.processor()


def describe_launch(trainer: "Trainer") -> dict[str, Any]:
    device = trainer.strategy.root_device
    return {
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "commit": git_commit(),
        "slurm_job": os.environ.get("SLURM_JOB_ID"),
        "versions": {"python": platform.python_version()} | {p: version(p) for p in PACKAGES},
        "hardware": {
            "platform": platform.platform(),
            "cpu": cpu_name(),
            "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
            "processes": trainer.world_size,
            "threads": torch.get_num_threads(),
        },
    }
