"""The keys that commands which use a trained model share: `ckpt_path`, `output` and the like."""

import logging
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from omegaconf import DictConfig, ListConfig, OmegaConf

from capsnet.core.files import write_atomically
from capsnet.core.process import quick_imports
from capsnet.errors import InputError, require_flags

if TYPE_CHECKING:
    from torch import nn

    from capsnet.analysis.picture import Picture
    from capsnet.runs.checkpoint import Checkpoint

FORMATS = "png", "pdf", "svg"


def read_checkpoint(config: DictConfig) -> tuple["Checkpoint", "nn.Module"]:
    """The checkpoint at `ckpt_path` and its model, on the `device` if the command has that key."""
    return _read(config.ckpt_path, config)


def read_checkpoints(config: DictConfig) -> dict[str, tuple["Checkpoint", "nn.Module"]]:
    """The same for a `ckpt_path` that may be a list, by each path less the folders they share."""
    paths = list(config.ckpt_path) if OmegaConf.is_list(config.ckpt_path) else [config.ckpt_path]
    if not paths:
        raise InputError("ckpt_path is an empty list. Name a checkpoint or a run folder.")
    whole = [Path("shipped" if path is None else str(path)).absolute() for path in paths]
    folder = os.path.commonpath([path.parent for path in whole])
    names = [str(path.relative_to(folder)) for path in whole]
    return {name: _read(path, config) for name, path in zip(names, paths, strict=True)}


def _read(path: str | None, config: DictConfig) -> tuple["Checkpoint", "nn.Module"]:
    require_flags(trust_code=config.trust_code)
    with quick_imports():  # here, so that --help need not load torch
        from capsnet.core.devices import choose_device, keep_to_cpu_quota
        from capsnet.runs.checkpoint import Checkpoint

    keep_to_cpu_quota()
    device, checkpoint = choose_device(config.get("device", "cpu")), Checkpoint.read(path)
    return checkpoint, checkpoint.model(trust_code=config.trust_code).to(device)


def output_path(key: str, value: object, suffixes: Sequence[str]) -> Path:
    path = Path(str(value)).expanduser()
    if path.suffix.lower() not in suffixes or path.is_dir():
        raise InputError(f"{key} must name a {' or '.join(suffixes)} file, and {path} is not one.")
    return path


def figure_formats(value: object) -> list[str]:
    """What `format=` names: one format, or a list."""
    named = list(value) if isinstance(value, ListConfig) else [value]
    formats = list(dict.fromkeys(str(each).lower() for each in named))
    if not formats or not set(formats) <= set(FORMATS):
        raise InputError(f"format must be png, pdf, svg or a list like [png,pdf], not {value!r}.")
    return formats


def write_figure(picture: "Picture", folder: Path, name: str, formats: Sequence[str]) -> list[str]:
    """Write a file in each format, and return their names."""
    logging.getLogger("fontTools").setLevel(logging.WARNING)  # it narrates a PDF's fonts
    for each in formats:
        write_atomically(folder / f"{name}.{each}", picture.encode(each))
    return [f"{name}.{each}" for each in formats]


def output_folder(value: object) -> Path:
    folder = Path(str(value)).expanduser()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(
            f"Cannot write into the folder {folder}: {error.strerror}. Choose another output=."
        ) from error
    return folder
