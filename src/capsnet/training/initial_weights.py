"""The weights that a new run starts from: a backbone's own, and another run's by `init_from=`."""

from copy import deepcopy
from typing import TYPE_CHECKING, Any

import torch
from omegaconf import DictConfig
from torch import Tensor

from capsnet.data import ImageDataModule
from capsnet.data.splits import Seen
from capsnet.data.user.datamodule import UserDataModule
from capsnet.errors import InputError, listed
from capsnet.runs.checkpoint import SHIPPED, Checkpoint
from capsnet.runs.stored_split import met_by_name, restore_split, union

if TYPE_CHECKING:
    from capsnet.training.resuming import Start


def seen_by(donor: Checkpoint, data: ImageDataModule) -> Seen:
    """What the model of `init_from` has met, which is kept out of the data's held-out splits."""
    before = donor.description
    return union(before.fingerprints, before.digests, before.inherited, _as_stored(donor, data))


def _as_stored(donor: Checkpoint, data: ImageDataModule) -> Seen:
    """The digests of the user's files that the donor has met in another form, such as resized."""
    before = donor.description
    if not isinstance(data, UserDataModule):
        return {}
    if before.digests:
        return met_by_name(data, donor)
    # Format 1 knows its images only as they were prepared, so prepare the data's in that way.
    if before.preparation["method"] != "resize" or before.image_shape[0] not in (1, 3):
        return {}
    other = deepcopy(data)
    restore_split(other, donor, as_trained=True)
    digests, prints = other.examples(other.found).hashes().unbind(dim=1)
    return {name: digests[torch.isin(prints, each)] for name, each in before.fingerprints.items()}


def initialize(model: Any, config: DictConfig, start: "Start") -> None:
    if start.resumed is not None:
        return
    donor, finetune = start.donor, config.finetune or {}
    fitting = {} if donor is None else _fitting(donor, model)
    pretrained = finetune.get("pretrained")
    if any(map(_in_backbone, fitting)):
        if isinstance(pretrained, str):
            raise InputError("init_from and finetune.pretrained both give the backbone. Keep one.")
    elif pretrained:
        _load_pretrained(model.backbone, pretrained)
        start.notes.append("Start: the backbone's pretrained weights")
    elif finetune.get("frozen") or finetune.get("frozen_stages"):
        start.warnings.append(
            "What is frozen of the backbone keeps its random weights. To train all of it, set "
            "finetune.frozen=false finetune.frozen_stages=0 finetune.lr_factor=1."
        )
    elif not finetune and hasattr(getattr(model, "backbone", None), "load_pretrained"):
        start.warnings.append("With finetune=null, the backbone starts from random weights.")
    if donor is not None:
        donor.warn_of_edits()
        model.load_state_dict(fitting, strict=False)
        start.notes += _account(donor, model.state_dict(), fitting)


def _load_pretrained(backbone: Any, pretrained: object) -> None:
    if not hasattr(backbone, "load_pretrained"):
        raise InputError(
            f"{type(backbone).__name__} has no `load_pretrained`. Set finetune.pretrained=false."
        )
    backbone.load_pretrained(None if pretrained is True else str(pretrained))


def _fitting(donor: Checkpoint, model: Any) -> dict[str, Tensor]:
    """The layers of the same name and shapes. A backbone fits as a whole or not at all."""
    own, theirs = model.state_dict(), donor.weights
    layers = {name: name.rpartition(".")[0] for name in own.keys() & theirs.keys()}
    differ = {layer for name, layer in layers.items() if own[name].shape != theirs[name].shape}
    names = {name for name, layer in layers.items() if layer not in differ}
    if any(map(_in_backbone, (own.keys() | theirs.keys()) - names)):
        names = {name for name in names if not _in_backbone(name)}
    if names.isdisjoint(dict(model.named_parameters())):
        kind = donor.description.config["model"]["_target_"].rpartition(".")[2]
        fix = "the model= and the sizes that it was trained with"
        raise InputError(
            f"No weight of the {kind} in {donor.path} fits this {type(model).__name__}. Choose "
            f"{'model=shipped' if donor.path == SHIPPED else fix}, or leave init_from out."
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
