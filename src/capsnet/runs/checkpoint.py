"""What a checkpoint holds, and a model from one.

A checkpoint is Lightning's dictionary, with the network's weights under `model.` in its
`state_dict` and a `Description` under `capsnet`. It holds tensors and plain values only.
"""

import io
import logging
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import torch
from hydra.errors import InstantiationException
from hydra.utils import instantiate
from torch import Tensor, nn

from capsnet.core.files import write_atomically
from capsnet.errors import InputError
from capsnet.runs.migrate import from_format_1

log = logging.getLogger(__name__)

FORMAT = 2
SHIPPED = Path(__file__).parents[1] / "weights/mnist.ckpt"
# Whole names, not prefixes: a dotted path can lead from one of our modules to any other.
OWN_TARGETS = [
    *(f"capsnet.models.{name}" for name in ("CapsNet", "CNN", "EfficientCapsNet", "Output")),
    *(f"capsnet.layers.{name}" for name in ("Stem", "PrimaryCapsules", "DenseCapsules", "Decoder")),
    *(f"capsnet.models.{name}" for name in ("MatrixCapsNet", "HomogeneousCapsNet")),
    *(f"capsnet.models.{name}" for name in ("BackboneCapsNet", "BackboneLinear")),
    *(f"capsnet.models.{name}" for name in ("DeepStemCapsNet", "DeepStemCNN")),
    *(f"capsnet.layers.{name}Routing" for name in ("Dynamic", "Attention", "EM", "VB", "Self")),
    *(f"capsnet.layers.{name}Routing" for name in ("InvertedAttention", "Random")),
    *(f"capsnet.layers.{name}" for name in ("squash", "exponential_squash")),
]


@dataclass(frozen=True)
class Description:
    """What is needed, besides the weights, to rebuild a model and to feed it."""

    config: dict[str, Any]  # the run's resolved config
    image_shape: list[int]
    class_names: list[str]
    preparation: dict[str, Any]  # how a picture file becomes an input
    # Hashes of each split's images: as the model took them, as the data stored them, and of those
    # that the weights had met before this run.
    fingerprints: dict[str, Tensor]
    digests: dict[str, Tensor] = field(default_factory=dict)
    inherited: dict[str, Tensor] = field(default_factory=dict)

    @property
    def trained_and_validated(self) -> Tensor:
        return torch.cat([v for k, v in self.fingerprints.items() if k in ("train", "val")])

    def build(self) -> nn.Module:
        """The untrained model. This runs whatever code the config's `model` part names."""
        sizes = {"image_shape": self.image_shape, "num_classes": len(self.class_names)}
        return instantiate(self.config["model"], **sizes, _convert_="all")

    def stored(self) -> dict[str, Any]:
        return {"format": FORMAT, **vars(self)}


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    description: Description
    weights: dict[str, Tensor]
    contents: dict[str, Any]  # the whole file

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
                    "format": 1 | 2 as version,
                    "config": {"model": {"_target_": str()}},
                } as stored,
                "state_dict": dict(state),
            }:
                try:
                    stored = from_format_1(contents) if version == 1 else stored
                    description = Description(**{k: v for k, v in stored.items() if k != "format"})
                except (TypeError, KeyError) as error:
                    raise foreign from error
                weights = {
                    k[len("model.") :]: v for k, v in state.items() if k.startswith("model.")
                }
                return cls(path, description, weights, contents)
            case {"pytorch-lightning_version": _} if "capsnet" not in contents:
                raise InputError(
                    f"{path} is not a capsnet checkpoint: it does not describe its model. If a "
                    "Trainer of your own wrote it, use CapsuleModule.load_from_checkpoint(path, "
                    "model=...)."
                )
        raise foreign

    def model(self, *, trust_code: bool = False) -> nn.Module:
        """The trained model, on the CPU and in eval mode."""
        if not trust_code and (names := list(_foreign_code(self.description.config["model"]))):
            raise InputError(
                f"The model in {self.path} names code from outside capsnet: {', '.join(names)}. "
                "Loading runs that code. If you trust it, pass trust_code=true."
            )
        try:
            with torch.random.fork_rng(devices=[]):  # loading leaves the caller's seed alone
                model = self.description.build()
        except InstantiationException as error:
            cause = error.__cause__ or error
            raise InputError(f"The model in {self.path} cannot be built: {cause}") from error
        self.require_fit(model)
        model.load_state_dict(self.weights)
        return model.eval()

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


def write_checkpoint(contents: Mapping[str, Any], path: Path) -> None:
    buffer = io.BytesIO()  # torch's own writer reports a full disk as an internal error
    torch.save(contents, buffer)
    write_atomically(path, buffer.getvalue())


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


def _foreign_code(node: object) -> Iterator[str]:
    if isinstance(node, Mapping):
        if "_target_" in node and node["_target_"] not in OWN_TARGETS:
            yield str(node["_target_"])
        node = list(node.values())
    if isinstance(node, list | tuple):
        for child in node:
            yield from _foreign_code(child)
    elif isinstance(node, str) and "${" in node:  # an interpolation can expand to a target
        yield node
