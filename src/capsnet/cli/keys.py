"""Where the configs are, and what becomes of a key that no command reads."""

import difflib
import logging
import re
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Override
from omegaconf import DictConfig, OmegaConf

from capsnet.core.settings import flatten, is_below
from capsnet.errors import InputError

log = logging.getLogger(__name__)

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the configs inside the package, and a checkout keeps them at its top.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1] / "conf"

GROUPS = {"data", "model", "loss", "optimizer", "schedule", "trainer", "callbacks", "logger"}
SYNONYMS = {  # what other projects call a setting, and the end of our key for it
    "max_epochs": "epochs epoch num_epochs n_epochs nb_epochs",
    "max_steps": "steps num_steps n_steps",
    "lr": "learning_rate base_lr init_lr",
    "batch_size": "batch bs",
    "devices": "gpus gpu num_gpus n_gpus num_devices",
    "accelerator": "device cuda cpu",
    "precision": "amp fp16 bf16 mixed_precision",
    "iterations": "routing_iterations routing_iters num_routing routings iters",
    "weight_decay": "wd",
    "gradient_clip_val": "grad_clip clip",
    "ckpt_path": "ckpt checkpoint checkpoint_path weights resume_from_checkpoint",
    "seed": "random_seed random_state",
    "schedule": "scheduler lr_scheduler",
    "optimizer": "optim optimiser",
    "data": "dataset datamodule",
    "data_dir": "data_root root",
    "output": "out output_dir out_dir",
}


def check_added_keys(config: DictConfig, command: str) -> None:
    """Refuse an unread key that looks like a setting, and warn of any other.

    A key counts as read if the command's own file in `conf/` declares it, or if another key refers
    to it. Those below a `_target_` go to that class, which refuses what it does not know.
    """
    raw: Any = OmegaConf.to_container(config)
    declared: Any = OmegaConf.merge(
        *(OmegaConf.load(CONF / f"{n}.yaml") for n in ("common", command))
    )
    unread = [key for key in raw if key not in declared and key not in GROUPS]
    unread += [f"paths.{key}" for key in raw.get("paths", ()) if key not in declared.paths]
    references = re.findall(r"\$\{(?:[\w.]+:)?([\w.]+)", f"{raw} {_hydra_settings()}")
    leaves = dict(flatten(raw))
    keys = [key for key in leaves if is_below(key, unread)]
    keys = [key for key in keys if not is_below(key, references)]
    if config.get("resume"):  # the run's first command has been through this
        typed = [line.partition("=")[0].lstrip("+") for line in HydraConfig.get().overrides.task]
        keys = [key for key in keys if is_below(key, typed)]

    real = [key for key in leaves if not is_below(key, [*unread, "logger"])]
    real = [key for key in real if not key.endswith("_")] + sorted(GROUPS & set(raw))
    for key in keys:
        if meant := _look_alike(key, real):
            raise InputError(f"Nothing reads {key}. The setting is {meant}, with no + before it.")
    for key in keys:
        log.warning(f"Nothing reads {key}, so it changes nothing. It is only kept as a tag.")


def require_choice(given: Override) -> None:
    """Hydra answers a group's value that is no name, such as null or 1, with a traceback."""
    group = CONF / given.key_or_group
    if not group.is_dir() or given.is_delete():
        return
    values = given.sweep_iterator() if given.is_discrete_sweep() else [given.value()]
    if any(value is None or isinstance(value, int | float) for value in values):
        choices = ", ".join(sorted(path.stem for path in group.glob("*.yaml")))
        raise InputError(f"{given.input_line} names no {group.name}. Choose from {choices}.")


def _look_alike(key: str, real: list[str]) -> str | None:
    if key.startswith("tags"):
        return None
    name = key.rpartition(".")[2].lower()
    name = next((ours for ours, others in SYNONYMS.items() if name in others.split()), name)
    by_name = {each.rpartition(".")[2]: each for each in sorted(real, key=_rank, reverse=True)}
    close = difflib.get_close_matches(name, by_name, n=1, cutoff=0.82)
    return by_name[close[0]] if close else None


def _rank(key: str) -> tuple[bool, int, bool]:
    """Which of two keys with one name is meant: `seed` before `data.seed`, a callback's last."""
    return key.startswith("callbacks."), key.count("."), not key.startswith("paths.")


def _hydra_settings() -> object:
    """They may refer to a key too, as in `hydra.run.dir=outputs/${name}`."""
    return OmegaConf.to_container(HydraConfig.instance().cfg)
