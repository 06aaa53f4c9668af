"""The checkpoint that a run starts from, and what a run that goes on may change."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.callbacks import EarlyStopping, Timer
from omegaconf import DictConfig, OmegaConf

from capsnet.core import internals
from capsnet.core.inputs import InputSpec
from capsnet.core.settings import flatten, is_below
from capsnet.data import ImageDataModule
from capsnet.data.user.datamodule import UserDataModule
from capsnet.errors import InputError
from capsnet.runs.checkpoint import Checkpoint, Description
from capsnet.runs.folder import RunFolder
from capsnet.runs.stored_split import restore_split, split_file
from capsnet.training.callbacks.exact_resume import stopped_early
from capsnet.training.initial_weights import seen_by

# Changing one of these would lose the run's split, its place in it, or its optimiser's state.
FIXED = [
    "seed",
    "data.seed",
    "data.batch_size",
    "data.min_epoch_size",
    *(f"data.{key}" for key in ("val_fraction", "test_fraction", "groups", "folds", "fold")),
    *(f"data.{key}" for key in ("image_size", "channels", "fit", "pixel_range", "shape")),
    *(f"data.{key}" for key in ("task", "axes", "window", "sample_rate", "patch", "random_split")),
    *(f"data.{key}" for key in ("background", "spacing", "normalize")),
    "trainer.limit_train_batches",
    "trainer.accumulate_grad_batches",
    "optimizer._target_",
]
ABSENT = {"data.min_epoch_size": "0", "data.fold": "0"}  # what a config means that lacks the key
# And these its best score so far, which a new run folder does not take over.
FIXED_IN_PLACE = ["callbacks.best.monitor", "callbacks.best.mode", "callbacks.early_stopping"]


@dataclass
class Start:
    folder: RunFolder
    resumed: Checkpoint | None = None  # of resume= or ckpt_path=
    donor: Checkpoint | None = None  # of init_from=
    in_place: bool = False  # whether the run goes on in the folder that it began in
    notes: list[str] = field(default_factory=list)  # for the log
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, config: DictConfig) -> "Start":
        folder = RunFolder(config.paths.run_dir)
        # A stored ckpt_path has done its job by the first save. Before that, the run starts over.
        in_place = bool(config.resume) and folder.has_results
        if not in_place and config.ckpt_path is None:
            if (source := config.init_from) is None:
                return cls(folder)
            return cls(folder, donor=Checkpoint.read(None if source == "shipped" else source))
        path = folder.path if in_place else Path(str(config.ckpt_path)).expanduser()
        resumed = Checkpoint.read(RunFolder(path).last if path.is_dir() else path)
        if "optimizer_states" not in resumed.contents or "seed" not in resumed.description.config:
            raise InputError(
                f"{resumed.path} holds weights alone, so training cannot go on from it. "
                "Give ckpt_path= a run's last.ckpt, or start from these with init_from=."
            )
        return cls(folder, resumed, in_place=in_place)

    @property
    def path(self) -> Path | None:
        return None if self.resumed is None else self.resumed.path

    @property
    def _fix(self) -> str:
        if self.in_place:
            return "Keep the run's settings, or start a new run."
        return "Repeat that run's settings beside ckpt_path=, or give its folder to resume=."

    def fixed_input(self, now: InputSpec) -> Description | None:
        """The run that goes on, or a donor whose script chose how its images are normalised."""
        if self.donor is None:
            return self.resumed.description if self.resumed else None
        before = self.donor.description
        chosen = "data" not in before.config or "normalize" in before.preparation
        alike = now.is_picture and before.input.is_picture and before.image_shape[0] == now.shape[0]
        return before if chosen and alike else None

    def restore_data(self, data: ImageDataModule, config: DictConfig) -> None:
        """Give `data` the run's split, and tell it what the weights have already seen."""
        if self.donor is not None:
            data.inherited = seen_by(self.donor, data)
        if self.resumed is not None:
            self._require_same_settings(self.resumed.description.config, config)
            data.inherited = self.resumed.description.inherited
            restore_split(data, self.resumed)
            if isinstance(data, UserDataModule) and data.stored is None:
                raise InputError(f"The training images are not those of {self.path}. {self._fix}")

    def require_resumable(
        self, trainer: Any, module: Any, data: ImageDataModule, config: DictConfig
    ) -> None:
        if (resumed := self.resumed) is None:
            return
        resumed.require_fit(module.model, self._fix)
        self._require_same_data(resumed, module.description, data, config.test)
        done = _done(resumed)
        for key, reached in (done | {"max_epochs": resumed.contents["epoch"] + 1}).items():
            old, new = resumed.description.config["trainer"].get(key), config.trainer.get(key)
            if new is None or new < 0:
                continue
            if (new != old and new < reached) or (not self.in_place and new <= done[key]):
                raise InputError(
                    f"trainer.{key}={new}, but the run has reached {reached}. Raise it."
                )
        if trainer.is_global_zero:
            resumed.warn_of_edits()
            if self.in_place and self.folder.best.exists():
                Checkpoint.read(self.folder.best)  # or damage would show only after the training
        # Or the record of a run that trains no further would name settings that it never had.
        if self.in_place and (ended := why_ended(resumed, trainer)):
            changed = self.folder.changed_keys(config) if self.folder.config.exists() else []
            if changed := [key for key in changed if not (key == "test" and config.test)]:
                raise InputError(
                    f"{', '.join(changed)} would change nothing, since this run {ended}. "
                    "Start a new run for other settings, or score this one with capsnet-evaluate."
                )

    def _require_same_settings(self, stored: dict[str, Any], config: DictConfig) -> None:
        then, now = (
            dict(flatten(stored)),
            dict(flatten(OmegaConf.to_container(config, resolve=True))),
        )
        fixed = FIXED + FIXED_IN_PLACE * self.in_place
        for key in filter(lambda key: is_below(key, fixed), then | now):
            old, new = (each.get(key, ABSENT.get(key, "None")) for each in (then, now))
            if old != new:
                anew = f"To choose anew, repeat its command with ckpt_path={self.path}."
                fix = self._fix if key in FIXED else anew
                raise InputError(f"A resume cannot change {key} from {old} to {new}. {fix}")
        if now["init_from"] not in ("None", then.get("init_from")):
            raise InputError("init_from= starts a new run, and cannot join resume= or ckpt_path=.")

    def _require_same_data(
        self, resumed: Checkpoint, now: Description, data: ImageDataModule, test: bool
    ) -> None:
        before = resumed.description
        # With its split.csv, a run can name the files that have changed, and go on.
        by_file = data.stored is not None and split_file(resumed) is not None
        old, new = before.trained_and_validated, now.trained_and_validated
        if not (new.equal(old) or (by_file and torch.isin(new, old).float().mean() > 0.5)):
            fix = (
                "Restore them, or start a new run with init_from=." if data.warnings else self._fix
            )
            cause = [f"The training images are not those of {self.path}.", *data.warnings]
            raise InputError(" ".join([*cause, fix]))
        changed = [part for part, digest in before.labels.items() if digest != now.labels[part]]
        if before.class_names != now.class_names or ("training" in changed and not by_file):
            raise InputError(f"The labels or class names are not those of {self.path}. {self._fix}")
        if test and self.in_place and "test" in changed and not data.warnings:
            self.warnings.append(
                "The test images or their labels have changed since this run began."
            )


def why_ended(resumed: Checkpoint, trainer: Any) -> str | None:
    """What keeps this trainer from taking another step after `resumed`, if anything does."""
    contents = resumed.contents
    for each in trainer.callbacks:
        if isinstance(each, EarlyStopping | Timer) and each.state_key in contents["callbacks"]:
            each.load_state_dict(contents["callbacks"][each.state_key])
        if isinstance(each, EarlyStopping) and stopped_early(each, contents["results"]):
            return "has stopped early"
        if isinstance(each, Timer) and (left := each.time_remaining()) is not None and left <= 0:
            return "has used up trainer.max_time"
    for key, count in _done(resumed).items():
        if (limit := getattr(trainer, key)) is not None and 0 <= limit <= count:
            return f"has reached trainer.{key}={limit}"
    return None


def _done(resumed: Checkpoint) -> dict[str, int]:
    """The whole epochs and the steps so far, each under the name of its limit."""
    contents = resumed.contents
    return {"max_epochs": internals.epochs_done(contents), "max_steps": contents["global_step"]}
