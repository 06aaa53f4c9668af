"""The checkpoint that a run goes on from, by `resume=` or `ckpt_path=`, and what may change."""

from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.callbacks import EarlyStopping, Timer
from omegaconf import DictConfig, OmegaConf
from torch import nn

from capsnet.core import internals
from capsnet.core.settings import flatten, is_below
from capsnet.data import ImageDataModule
from capsnet.data.user.datamodule import UserDataModule
from capsnet.errors import InputError
from capsnet.runs.checkpoint import Checkpoint, Description, write_checkpoint
from capsnet.runs.folder import RunFolder
from capsnet.runs.stored_split import restore_split, split_file
from capsnet.training.callbacks.exact_resume import stopped_early
from capsnet.training.callbacks.labels import Labels

# Changing one of these would lose the run's split, its place in it, or its optimiser's state.
FIXED = [
    "seed",
    "data.seed",
    "data.batch_size",
    "data.min_epoch_size",
    *(f"data.{key}" for key in ("val_fraction", "test_fraction", "groups", "folds", "fold")),
    *(f"data.{key}" for key in ("image_size", "channels", "fit", "pixel_range", "shape")),
    "trainer.limit_train_batches",
    "trainer.accumulate_grad_batches",
    "optimizer._target_",
]
ABSENT = {"data.min_epoch_size": "0", "data.fold": "0"}  # what a config means that lacks the key
# And these its best score so far, which a new run folder does not take over.
FIXED_IN_A_FOLDER = ["callbacks.best.monitor", "callbacks.best.mode", "callbacks.early_stopping"]


def read_start(config: DictConfig, folder: RunFolder) -> Checkpoint | None:
    # A stored ckpt_path has done its job by the first save. Before that, the run starts over.
    if config.resume and folder.has_results:
        path = folder.last
    elif config.get("ckpt_path") is not None:
        path = Path(str(config.ckpt_path)).expanduser()
        path = RunFolder(path).last if path.is_dir() else path
    else:
        return None
    start = Checkpoint.read(path)
    if "optimizer_states" not in start.contents:
        raise InputError(
            f"{start.path} holds weights alone, so training cannot go on from it. "
            "Give ckpt_path= a last.ckpt, or resume= a run folder."
        )
    return start


def restore_data(
    data: ImageDataModule, start: Checkpoint, config: DictConfig, same_folder: bool
) -> None:
    """Give `data` the run's split, or refuse settings that the run cannot go on with."""
    now = OmegaConf.to_container(config, resolve=True)
    configs = [dict(flatten(each)) for each in (start.description.config, now)]
    fixed, fix = FIXED + FIXED_IN_A_FOLDER * same_folder, _fix(same_folder)
    for key in filter(lambda key: is_below(key, fixed), configs[0] | configs[1]):
        old, new = (each.get(key, ABSENT.get(key, "None")) for each in configs)
        if old != new:
            if key not in FIXED:
                fix = f"To choose anew, repeat its command with ckpt_path={start.path}."
            raise InputError(f"A resume cannot change {key} from {old} to {new}. {fix}")
    if configs[1].get("init_from", "None") not in ("None", configs[0].get("init_from")):
        raise InputError("init_from= starts a new run, and cannot join resume= or ckpt_path=.")
    data.inherited = start.description.inherited
    restore_split(data, start)
    if isinstance(data, UserDataModule) and data.stored is None:
        raise InputError(f"The training images are not those of {start.path}. {fix}")


def _fix(same_folder: bool) -> str:
    if same_folder:
        return "Keep the run's settings, or start a new run."
    return "Repeat that run's settings beside ckpt_path=, or give its folder to resume=."


def require_resumable(
    start: Checkpoint,
    model: nn.Module,
    now: Description,
    data: ImageDataModule,
    labels: Labels,
    same_folder: bool,
) -> None:
    before, fix = start.description, _fix(same_folder)
    start.require_fit(model, fix)
    # With its split.csv, a run can name the files that have changed, and go on.
    by_file = data.stored is not None and split_file(start) is not None
    old_images, images = before.trained_and_validated, now.trained_and_validated
    if not (
        images.equal(old_images)
        or (by_file and torch.isin(images, old_images).float().mean() > 0.5)
    ):
        fix = "Restore them, or start a new run with init_from=." if data.warnings else fix
        raise InputError(
            " ".join([f"The training images are not those of {start.path}.", *data.warnings, fix])
        )
    if before.class_names != now.class_names or not (
        by_file or labels.same_training(start.contents)
    ):
        raise InputError(f"The labels or class names are not those of {start.path}. {fix}")
    done = _done(start)
    for key, reached in (done | {"max_epochs": start.contents["epoch"] + 1}).items():
        old, new = before.config["trainer"].get(key), now.config["trainer"].get(key)
        if new is None or new < 0:
            continue
        if (new != old and new < reached) or (not same_folder and new <= done[key]):
            raise InputError(f"trainer.{key}={new}, but the run has reached {reached}. Raise it.")


def why_ended(start: Checkpoint, trainer: Any) -> str | None:
    """What keeps this trainer from taking another step after `start`, if anything does."""
    contents = start.contents
    for each in trainer.callbacks:
        if isinstance(each, EarlyStopping | Timer) and each.state_key in contents["callbacks"]:
            each.load_state_dict(contents["callbacks"][each.state_key])
        if isinstance(each, EarlyStopping) and stopped_early(each, contents["results"]):
            return "has stopped early"
        if isinstance(each, Timer) and (left := each.time_remaining()) is not None and left <= 0:
            return "has used up trainer.max_time"
    for key, count in _done(start).items():
        if (limit := getattr(trainer, key)) is not None and 0 <= limit <= count:
            return f"has reached trainer.{key}={limit}"
    return None


def _done(start: Checkpoint) -> dict[str, int]:
    """The whole epochs and the steps so far, each under the name of its limit."""
    contents = start.contents
    return {"max_epochs": internals.epochs_done(contents), "max_steps": contents["global_step"]}


def changed_optimizer_settings(start: Checkpoint, now: Description) -> set[str]:
    old, new = (each.config["optimizer"] for each in (start.description, now))
    # Whether it is fused also follows from gradient clipping.
    return {key for key in old | new if old.get(key) != new.get(key)} | {"fused"}


def carry_over(start: Checkpoint, now: Description, folder: RunFolder) -> None:
    """Make `start` a new folder's last checkpoint. That run chooses among its own epochs."""
    states: dict[str, Any] = start.contents["callbacks"]
    scores = ("BestCheckpoint", "EarlyStopping")
    kept = {key: state for key, state in states.items() if not key.startswith(scores)}
    write_checkpoint(start.contents | {"callbacks": kept, "capsnet": now.stored()}, folder.last)
