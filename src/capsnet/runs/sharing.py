"""A checkpoint to hand on: the model and how it was trained, without this machine's paths."""

import re
from copy import deepcopy
from dataclasses import replace
from typing import Any

from capsnet.runs.checkpoint import Checkpoint

KEPT = ["calibration", "results", "history", "pytorch-lightning_version"]
# These say where a run was kept, and the last two are free text.
LOCAL = ["paths", "callbacks", "logger", "trainer.default_root_dir", "data.data_dir"]
LOCAL += ["data.mirrors", "note", "tags"]
# A root on any system, at the start of a value or after a prefix as in sqlite:////home.
ROOTED = re.compile(r"(^|[\s:=,])([/\\]|~)")


def for_sharing(checkpoint: Checkpoint) -> dict[str, Any]:
    """The contents of a file that predicts, evaluates and starts a run, but resumes none."""
    description = checkpoint.description
    shared = replace(description, config=shared_config(description.config))
    kept = {k: v for k, v in checkpoint.contents.items() if k in KEPT}
    state = {f"model.{name}": each for name, each in checkpoint.weights.items()}
    return kept | {"state_dict": state, "capsnet": shared.stored(), "shared": True}


def shared_config(config: dict[str, Any]) -> dict[str, Any]:
    config = deepcopy(config)
    for key in LOCAL:
        part, _, name = key.rpartition(".")
        (config.get(part) or {} if part else config).pop(name, None)
    return without_folders(config)


def without_folders(node: Any) -> Any:
    """With each absolute path cut to its last name."""
    match node:
        case dict():  # data.groups is a pattern, which may well begin with a slash
            return {k: v if k == "groups" else without_folders(v) for k, v in node.items()}
        case list() | tuple():
            return list(map(without_folders, node))
        case str() if ROOTED.search(node):
            return re.split(r"[/\\]", node.rstrip("/\\"))[-1]
    return node
