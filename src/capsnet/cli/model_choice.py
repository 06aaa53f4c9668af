"""From a command's `ckpt_path`, `trust_code` and `device` to a trained model."""

from collections.abc import Sequence
from os.path import abspath
from pathlib import Path, PurePath

from omegaconf import DictConfig, OmegaConf
from torch import nn

from capsnet.core.devices import choose_device, keep_to_cpu_quota
from capsnet.errors import InputError, require_flags
from capsnet.runs.checkpoint import SHIPPED, Checkpoint

IN_EVERY_RUN = "best.ckpt", "last.ckpt"


def read_checkpoint(config: DictConfig) -> tuple[Checkpoint, nn.Module]:
    """The checkpoint at `ckpt_path` and its model, on the `device` if the command has that key."""
    return _read(config.ckpt_path, config)


def read_checkpoints(config: DictConfig) -> dict[str, tuple[Checkpoint, nn.Module]]:
    """The same for a `ckpt_path` that may be a list, by their `short_names`."""
    paths = list(config.ckpt_path) if OmegaConf.is_list(config.ckpt_path) else [config.ckpt_path]
    if not paths:
        raise InputError("ckpt_path is an empty list. Name a checkpoint or a run folder.")
    models = [_read(path, config) for path in paths]
    files = [Path(abspath(checkpoint.path)) for checkpoint, _ in models]  # noqa: PTH100 (keeps links)
    if twice := [file for file in files if files.count(file) > 1]:
        raise InputError(f"ckpt_path names {twice[0]} twice. Leave one out, or name another.")
    return dict(zip(short_names(files), models, strict=True))


def short_names(files: Sequence[PurePath]) -> list[str]:
    """Each checkpoint's run, or else its file, with as much of its path as tells them apart."""
    places = [file.parents[1] if file.parent.name == "checkpoints" else file for file in files]
    paths = [("shipped",) if place == SHIPPED else place.parts for place in places]
    names = []
    for file, place, parts in zip(files, places, paths, strict=True):
        for length in range(1, len(parts) + 1):
            tail = parts[-length:]
            is_vague = tail[0].isdigit() or tail[0] in IN_EVERY_RUN  # a sweep numbers its runs
            if not is_vague and all(other[-length:] != tail for other in set(paths) - {parts}):
                break
        name = type(file)(*tail).as_posix()
        says_which = file != place and (places.count(place) > 1 or file.name not in IN_EVERY_RUN)
        names.append(f"{name} ({file.name})" if says_which else name)
    return names


def _read(path: str | None, config: DictConfig) -> tuple[Checkpoint, nn.Module]:
    require_flags(trust_code=config.trust_code)

    keep_to_cpu_quota()
    device, checkpoint = choose_device(config.get("device", "cpu")), Checkpoint.read(path)
    return checkpoint, checkpoint.model(trust_code=config.trust_code).to(device)
