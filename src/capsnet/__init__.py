"""Capsule networks with dynamic routing (Sabour, Frosst and Hinton, 2017).

Axis letters, everywhere: B batch, I input capsules, J output capsules, D input capsule size,
E output capsule size, K objects in an image, C H W image.
"""

from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch import nn

    from capsnet.tasks.calibration import Calibration

__all__ = ["load", "load_calibration", "save"]


def load(path: str | Path | None = None, *, trust_code: bool = False) -> "nn.Module":
    """Return the model of a checkpoint or a run folder, on the CPU and in eval mode.

    Without a path, return the shipped MNIST model. A checkpoint whose model names code from
    outside this package is refused unless `trust_code` is set.
    """
    from capsnet.runs.checkpoint import Checkpoint  # here, so that the layers load without Hydra

    return Checkpoint.read(path).model(trust_code=trust_code)


def load_calibration(path: str | Path | None = None) -> "Calibration":
    """Return what turns the scores of `load(path)` into probabilities: `.probabilities(scores)`."""
    from capsnet.errors import InputError
    from capsnet.runs.checkpoint import Checkpoint

    if (checkpoint := Checkpoint.read(path)).calibration is None:
        raise InputError(f"{checkpoint.path} is not calibrated. Run capsnet-calibrate on it.")
    return checkpoint.calibration


def save(
    model: "nn.Module",
    path: str | Path,
    class_names: Sequence[object] | None = None,
    *,
    normalize: tuple[Any, Any] | None = None,
    handwriting: bool = False,
) -> None:
    """Write a checkpoint that `load`, `init_from=` and every command open.

    Args:
        class_names: In the order of the scores. By default the classes are numbered.
        normalize: The mean and standard deviation that your script normalised the images by, each
            one number or one for each channel. The loaded model does that itself.
        handwriting: Have the commands prepare pictures as MNIST's digits were, and not just resize.
    """
    from capsnet.models.normalization import normalize_inputs
    from capsnet.runs.checkpoint import write_checkpoint
    from capsnet.runs.saving import describe

    model = getattr(model, "_orig_mod", model)  # under torch.compile
    if normalize is not None:
        normalize_inputs(model := deepcopy(model), normalize)
    description = describe(model, class_names)
    if handwriting:
        description.preparation["method"] = "handwriting"
    state = {f"model.{name}": each.cpu() for name, each in model.state_dict().items()}
    write_checkpoint({"state_dict": state, "capsnet": description.stored()}, Path(path))
