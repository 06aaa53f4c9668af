"""`capsnet-explore`: look inside a model, in the browser."""

import sys
from importlib.util import find_spec
from typing import Any

from hydra.errors import InstantiationException
from omegaconf import DictConfig, OmegaConf

from capsnet.cli.command import explain
from capsnet.cli.data_choice import choose_data, choose_images, choose_some
from capsnet.cli.main import command
from capsnet.cli.model_choice import read_checkpoints
from capsnet.data import ImageDataModule
from capsnet.errors import InputError, require_between, require_counts
from capsnet.explorer.examples import Examples
from capsnet.explorer.subject import Subject
from capsnet.runs.checkpoint import Checkpoint

MOST_MODELS = 2
SPLITS = "train", "val", "test", "all", None
DATA_ERRORS = InputError, OSError, InstantiationException


def explore(config: DictConfig) -> None:
    _check(config)

    from capsnet.explorer.listening import address, host_names, is_local, listen, serve

    with listen(str(config.host), config.port) as listener:
        allowed = config.allowed_hosts
        allowed = allowed if OmegaConf.is_list(allowed) else [allowed]
        names = [str(config.host), *map(str, allowed), *host_names(listener)]
        app = make_app(config, names)
        if not is_local(listener):
            print(
                f"Warning: with host={config.host}, anyone who can reach this machine can use the "
                "model and see its images. There is no password.",
                file=sys.stderr,
            )
        print(f"Exploring at {address(listener)} (Ctrl+C stops it)", flush=True)
        serve(app, listener)


def _check(config: DictConfig) -> None:
    require_counts(max_images=config.max_images)
    require_counts(0, port=config.port)
    require_between(0, 65535, port=config.port)
    if not config.host:  # to a socket, no host means every address
        raise InputError("host must be an address, such as 127.0.0.1 or 0.0.0.0.")
    if config.split not in SPLITS:
        raise InputError(f"split must be train, val, test, all or null, not {config.split!r}.")
    if config.split is None and config.get("data") is not None:
        raise InputError("split=null reads no data, so data= would do nothing. Leave one out.")
    if OmegaConf.is_list(config.ckpt_path) and len(config.ckpt_path) > MOST_MODELS:
        raise InputError(
            f"The page compares two models, and ckpt_path has {len(config.ckpt_path)}."
        )
    if not all(map(find_spec, ("fastapi", "uvicorn"))):
        raise InputError(
            'This needs the explorer extra. In the project folder: pip install ".[explorer]"'
        )


def make_app(config: DictConfig, hosts: list[str]) -> Any:
    from capsnet.explorer import app, slices

    models = read_checkpoints(config)
    if all(each.description.task != "segmentation" for each, _ in models.values()):
        return app.create_app(read_subjects(config, models), hosts)
    if len(models) > 1 or config.split is None:
        raise InputError("A segmentation model is shown alone, on a split. Give one ckpt_path.")
    ((name, (checkpoint, model)),) = models.items()
    part, _ = choose_some(config, data := choose_data(config, checkpoint), checkpoint)
    return slices.create_app(name, model, data, part.batches, hosts)


def read_subjects(config: DictConfig, models: dict[str, Any]) -> list[Subject]:
    """The models with their images."""
    subjects: list[Subject] = []
    for name, (checkpoint, model) in models.items():
        subject = Subject(name, model, checkpoint.description, checkpoint.calibration)
        subjects.append(subject)
        if config.split is None:
            subject.why_no_examples = "With split=null, no images were read. Leave that out."
            continue
        try:
            subject.examples = _examples(config, checkpoint, first=subjects[0].examples)
        except DATA_ERRORS as error:
            if config.get("data") is not None:
                raise InputError(f"For {name}: " * (len(models) > 1) + explain(error)) from error
            subject.why_no_examples = explain(error)  # drawings and uploads need no data
            print(f"Warning: {name} has no images. {subject.why_no_examples}", file=sys.stderr)
    return subjects


def _examples(config: DictConfig, checkpoint: Checkpoint, first: Examples | None) -> Examples:
    """A second model gets the first's data if it can take that, and otherwise its own."""

    def read(data: ImageDataModule) -> Examples:
        split, source, seen, files, _ = choose_images(config, data, checkpoint)
        return Examples(split, checkpoint.description.class_names, source, data, files, seen)

    if first:
        try:
            return read(first.data)
        except DATA_ERRORS:
            if config.get("data") is not None:  # then it has no other
                raise
    return read(choose_data(config, checkpoint))


if __name__ == "__main__":
    command("explore")()
