"""Where the configs are, and what becomes of a key that no command reads."""

import difflib
import re
from functools import partial
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Override
from omegaconf import DictConfig, OmegaConf

from capsnet.core.settings import flatten, is_below
from capsnet.errors import InputError

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the configs inside the package, and a checkout keeps them at its top.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1] / "conf"

GROUPS = {"data", "model", "loss", "optimizer", "schedule", "trainer", "callbacks", "logger"}
NOTES = {"note", "tags"}  # stored with a run, and read by nothing


def check_added_keys(config: DictConfig, command: str) -> None:
    """Refuse a key that nothing reads.

    A key counts as read if the command's own file in `conf/` declares it, or if another key refers
    to it. Those below a `_target_` go to that class, which refuses what it does not know.
    """
    raw: Any = OmegaConf.to_container(config)
    files = ["common", command, *["resume"] * bool(config.get("resume"))]
    declared: Any = OmegaConf.merge(*(OmegaConf.load(CONF / f"{name}.yaml") for name in files))
    unread = [key for key in raw if key not in declared and key not in GROUPS | NOTES]
    unread += [f"paths.{key}" for key in raw.get("paths", ()) if key not in declared.paths]
    references = re.findall(r"\$\{(?:[\w.]+:)?([\w.]+)", f"{raw} {_hydra_settings()}")
    leaves = dict(flatten(raw))
    keys = [key for key in leaves if is_below(key, unread)]
    keys = [key for key in keys if not is_below(key, references)]
    if config.get("resume"):  # the run's first command has been through this
        typed = [line.partition("=")[0].lstrip("+") for line in HydraConfig.get().overrides.task]
        keys = [key for key in keys if is_below(key, typed)]

    if keys:
        # Of two that are as close, the shorter and then the earlier: `seed` before `data.seed`.
        name = keys[0].rpartition(".")[2].lower()
        real = sorted(
            (key for key in leaves if not is_below(key, unread)), key=lambda k: k.count(".")
        )
        close = max(real, key=partial(_likeness, name))
        fix = (
            f"Did you mean {close}?"
            if _likeness(name, close) > 0.7
            else "--help lists the settings."
        )
        raise InputError(f"Nothing reads {keys[0]}. {fix} To label a run, use +tags.NAME=VALUE.")


def require_choice(given: Override) -> None:
    """Hydra answers a group's value that is no name, such as null or 1, with a traceback."""
    group = CONF / given.key_or_group
    if not group.is_dir() or given.is_delete():
        return
    values = given.sweep_iterator() if given.is_discrete_sweep() else [given.value()]
    if any(value is None or isinstance(value, int | float) for value in values):
        choices = ", ".join(sorted(path.stem for path in group.glob("*.yaml")))
        raise InputError(f"{given.input_line} names no {group.name}. Choose from {choices}.")


def _likeness(name: str, key: str) -> float:
    return difflib.SequenceMatcher(None, name, key.rpartition(".")[2]).ratio()


def _hydra_settings() -> object:
    """They may refer to a key too, as in `hydra.run.dir=outputs/${name}`."""
    return OmegaConf.to_container(HydraConfig.instance().cfg)
