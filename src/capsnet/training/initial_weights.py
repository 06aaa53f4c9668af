"""The weights that a new run starts from: a backbone's own, and another run's by `init_from=`."""

from dataclasses import dataclass, field
from typing import Any

import torch
from omegaconf import DictConfig
from torch import Tensor

from capsnet.checkpoint import Checkpoint
from capsnet.data import Splits
from capsnet.data.user.examples import listed
from capsnet.errors import InputError


@dataclass
class Origin:
    """Where the weights came from, for the log."""

    lines: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def initialize(model: Any, config: DictConfig, splits: Splits) -> Origin:
    origin, source, finetune = Origin(), config.get("init_from"), config.get("finetune") or {}
    donor = None if source is None else Checkpoint.read(None if source == "shipped" else source)
    fitting = {} if donor is None else _fitting(donor, model)
    pretrained = finetune.get("pretrained")
    if any(map(_in_backbone, fitting)):
        if isinstance(pretrained, str):
            raise InputError("init_from and finetune.pretrained both give the backbone. Keep one.")
    elif pretrained:
        _load_pretrained(model.backbone, pretrained)
        origin.lines.append("Start: the backbone's pretrained weights")
    elif finetune.get("frozen") or finetune.get("frozen_stages"):
        origin.warnings.append(
            "What is frozen of the backbone keeps its random weights. To train all of it, set "
            "finetune.frozen=false finetune.frozen_stages=0 finetune.lr_factor=1."
        )
    elif not finetune and hasattr(getattr(model, "backbone", None), "load_pretrained"):
        origin.warnings.append("With finetune=null, the backbone starts from random weights.")
    if donor is not None:
        model.load_state_dict(fitting, strict=False)
        origin.lines += _account(donor, model.state_dict(), fitting)
        origin.warnings += _seen_before(donor, splits, config.test)
    return origin


def _load_pretrained(backbone: Any, pretrained: object) -> None:
    if not hasattr(backbone, "load_pretrained"):
        raise InputError(
            f"{type(backbone).__name__} has no `load_pretrained`. Set finetune.pretrained=false."
        )
    backbone.load_pretrained(None if pretrained is True else str(pretrained))


def _fitting(donor: Checkpoint, model: Any) -> dict[str, Tensor]:
    """The tensors of the same name and shape. A backbone fits as a whole or not at all."""
    own, theirs = model.state_dict(), donor.weights
    names = {name for name in own.keys() & theirs.keys() if own[name].shape == theirs[name].shape}
    if any(map(_in_backbone, (own.keys() | theirs.keys()) - names)):
        names = {name for name in names if not _in_backbone(name)}
    if names.isdisjoint(dict(model.named_parameters())):
        kind = donor.description.config["model"]["_target_"].rpartition(".")[2]
        raise InputError(
            f"No weight of the {kind} in {donor.path} fits this {type(model).__name__}. Choose "
            "the model= and the sizes that it was trained with, or leave init_from out."
        )
    return {name: theirs[name] for name in names}


def _in_backbone(name: str) -> bool:
    return name.startswith("backbone.")


def _account(donor: Checkpoint, own: dict[str, Tensor], fitting: dict[str, Tensor]) -> list[str]:
    lines = [f"Start: {len(fitting):,} of the model's {len(own):,} tensors from {donor.path}"]
    left = [name for name in own | donor.weights if name not in fitting]
    if backbone := list(filter(_in_backbone, left)):
        lines.append(f"  left out the backbone, which differs: {listed(backbone, 2)}")
    for name in (name for name in left if not _in_backbone(name)):
        there, here = (list(w[name].shape) if name in w else "absent" for w in (donor.weights, own))
        lines.append(f"  left out {name}: {there} there and {here} here")
    return lines


def _seen_before(donor: Checkpoint, splits: Splits, test: bool) -> list[str]:
    scored = {"validation": splits.val} | ({"test": splits.test} if test else {})
    before, known = donor.description, donor.description.fingerprints
    alike = (before.image_shape, before.preparation) == ([*splits.image_shape], splits.preparation)
    if not alike and set(before.class_names) & set(splits.class_names):
        return [
            "init_from's model has classes of these names, and its images were prepared otherwise, "
            "so they cannot be recognised here. If it saw these validation or test images, the "
            "accuracies overstate how this one does on new ones."
        ]
    return [
        f"{seen:,} of the {len(split):,} {name} images were in the training or validation set of "
        f"init_from's model, so the {name} accuracy may overstate how this one does on new images."
        for name, split in scored.items()
        if (seen := int(torch.isin(split.fingerprints(), known).sum()))
    ]
