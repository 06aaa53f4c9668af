"""What a checkpoint holds, and a model from one.

A checkpoint is Lightning's dictionary, with the network's weights under `model.` in its
`state_dict` and a `Description` under `capsnet`. If those weights have been validated, it has their
`calibration`. It holds tensors and plain values only.
"""

import io
import logging
import warnings
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import torch
from hydra.errors import InstantiationException
from hydra.utils import instantiate
from torch import Tensor, nn

from capsnet.core.files import write_atomically
from capsnet.core.inputs import InputSpec
from capsnet.errors import InputError, listed
from capsnet.models.normalization import normalize_inputs
from capsnet.models.running import follow_task
from capsnet.runs.migrate import FORMAT, upgrade_checkpoint
from capsnet.runs.provenance import edited_since
from capsnet.runs.trust import require_trusted
from capsnet.tasks.task import TASKS

log = logging.getLogger(__name__)

SHIPPED = Path(__file__).parents[1] / "weights/mnist.ckpt"


@dataclass(frozen=True)
class Description:
    """What is needed, besides the weights, to rebuild a model and to feed it."""

    config: dict[str, Any]  # the run's resolved config
    image_shape: list[int]
    class_names: list[str]
    # How a file becomes an input, and how the model normalises that.
    preparation: dict[str, Any] = field(default_factory=lambda: {"method": "resize"})
    # Hashes of each split's images: as the model took them, as the data stored them, and of those
    # that the weights had met before this run.
    fingerprints: dict[str, Tensor] = field(default_factory=dict)
    digests: dict[str, Tensor] = field(default_factory=dict)
    inherited: dict[str, Tensor] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)  # hashes, for a resume to compare
    code: dict[str, str] = field(default_factory=dict)  # and of the layers' source, by module
    task: str = "multiclass"  # what the labels mean: a name in `TASKS`

    @property
    def input(self) -> InputSpec:
        return InputSpec.stored(self.image_shape, self.preparation)

    @property
    def trained_and_validated(self) -> Tensor:
        return torch.cat([v for k, v in self.fingerprints.items() if k in ("train", "val")])

    def build(self) -> nn.Module:
        """The untrained model. This runs whatever code the config's `model` part names."""
        sizes = {"image_shape": self.image_shape, "num_classes": len(self.class_names)}
        model = instantiate(self.config["model"], **sizes, _convert_="all")
        if "normalize" in self.preparation:
            normalize_inputs(model, self.preparation["normalize"])
        follow_task(model, self.task)
        return model

    def stored(self) -> dict[str, Any]:
        return {"format": FORMAT, **vars(self)}


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    description: Description
    weights: dict[str, Tensor]
    contents: dict[str, Any]  # the whole file
    calibration: Any = None  # a `Calibration`, or for multi-label `Thresholds`

    @classmethod
    def read(cls, path: str | Path | None = None) -> "Checkpoint":
        """Open a checkpoint, a run folder's best one, or by default the shipped one."""
        path = _locate(path)
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            try:
                _require_intact(file)
                contents = torch.load(file, map_location="cpu", weights_only=True)
            except Exception as error:  # a damaged file fails in more ways than torch documents
                raise InputError(
                    f"{path} is truncated, damaged or not a checkpoint of tensors and plain "
                    "values. Use a whole checkpoint that capsnet wrote."
                ) from error
        foreign = InputError(f"{path} is not a capsnet checkpoint. Use one that capsnet wrote.")
        match contents:
            case {"capsnet": {"format": int(version)}} if version > FORMAT:
                raise InputError(
                    f"{path} has checkpoint format {version}, and this capsnet reads formats up "
                    f"to {FORMAT}. Upgrade capsnet."
                )
            case {
                "capsnet": {
                    "format": int(),
                    "config": {"model": {"_target_": str()}},
                },
                "state_dict": dict(state),
            }:
                try:
                    upgrade_checkpoint(contents)
                    stored = {k: v for k, v in contents["capsnet"].items() if k != "format"}
                    description, calibration = Description(**stored), stored_calibration(contents)
                except (TypeError, KeyError) as error:
                    raise foreign from error
                weights = {
                    k[len("model.") :]: v for k, v in state.items() if k.startswith("model.")
                }
                return cls(path, description, weights, contents, calibration)
            case {"pytorch-lightning_version": _} if "capsnet" not in contents:
                skipped = "If on_save_checkpoint is overridden, it must call super()."
                raise InputError(
                    f"{path} does not describe its model. {contents.get('undescribed', skipped)} "
                    "CapsuleModule.load_from_checkpoint(path, model=...) still opens it."
                )
        raise foreign

    def model(self, *, trust_code: bool = False) -> nn.Module:
        """The trained model, on the CPU and in eval mode."""
        if not trust_code:
            require_trusted({"model": self.description.config["model"]}, self.path)
        try:
            with torch.random.fork_rng(devices=[]):  # loading leaves the caller's seed alone
                model = self.description.build()
        except InstantiationException as error:
            cause = error.__cause__ or error
            raise InputError(f"The model in {self.path} cannot be built: {cause}") from error
        self.require_fit(model)
        self.warn_of_edits()
        model.load_state_dict(self.weights)
        vars(model)["loaded_description"] = self.description  # for `capsnet.save`
        return model.eval()

    def warn_of_edits(self) -> None:
        """Weights fit the code that trained them. Under other code they run, but score worse."""
        if edited := edited_since(self.description.code):
            log.warning(
                f"Warning: the code of {listed(edited)} has changed since {self.path} was trained. "
                "If that changed the maths, its answers are wrong: restore the commit and the diff "
                "that the run's run.json names."
            )

    def require_fit(self, model: nn.Module, fix: str = "Use the code that trained it.") -> None:
        """Refuse a model whose tensors are not the ones stored here."""
        stored = {name: list(tensor.shape) for name, tensor in self.weights.items()}
        needed = {name: list(tensor.shape) for name, tensor in model.state_dict().items()}
        for name in stored | needed:
            if stored.get(name) != needed.get(name):
                raise InputError(
                    f"The model's shape differs from that in {self.path}: {name} is "
                    f"{needed.get(name, 'absent')} in the model and {stored.get(name, 'absent')} "
                    f"in the checkpoint. {fix}"
                )


def stored_calibration(contents: Mapping[str, Any]) -> Any:
    task = TASKS[contents.get("capsnet", {}).get("task", "multiclass")]
    return task.calibration(**stored) if (stored := contents.get("calibration")) else None


def write_checkpoint(contents: Mapping[str, Any], path: Path) -> None:
    buffer = io.BytesIO()  # torch's own writer reports a full disk as an internal error
    torch.save(contents, buffer)
    write_atomically(path.expanduser(), buffer.getvalue())


def _require_intact(file: BinaryIO) -> None:
    """torch writes a checksum for each tensor, and never looks at it."""
    with zipfile.ZipFile(file) as archive:
        if name := archive.testzip():
            raise zipfile.BadZipFile(f"The checksum of {name} is wrong.")
    file.seek(0)


def _locate(path: str | Path | None) -> Path:
    path = SHIPPED if path is None else Path(str(path)).expanduser()
    if path.is_dir():
        best, last = path / "checkpoints/best.ckpt", path / "checkpoints/last.ckpt"
        path = last if last.exists() and not best.exists() else best
        if path == last:
            log.warning(f"There is no {best}, so these are the run's last weights.")
    if not path.is_file():
        raise InputError(f"There is no checkpoint at {path}. Name a .ckpt file or a run folder.")
    return path
