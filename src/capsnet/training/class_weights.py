"""From `loss.class_weights` to a number for each class."""

from collections.abc import Mapping, Sequence

import torch

from capsnet.core.labels import class_indices
from capsnet.data import ImageDataModule
from capsnet.errors import InputError, listed, require_between


def class_weights(given: object, data: ImageDataModule) -> list[float]:
    """`balanced` makes all classes count alike, also if `data.balance` has gone part of the way."""
    names = data.splits.class_names
    if given == "balanced":
        counts = class_indices(data.splits.train.labels).bincount(minlength=len(names))
        drawn = (counts * torch.from_numpy(data.sampling.chances(counts.numpy())))[counts > 0]
        weights = torch.ones(len(names), dtype=torch.float64)
        return weights.masked_scatter(counts > 0, drawn.mean() / drawn).tolist()
    if isinstance(given, Mapping):
        named = {str(name): weight for name, weight in given.items()}
        if unknown := named.keys() - set(names):
            raise InputError(
                f"loss.class_weights names {listed(sorted(unknown))}, and the classes are "
                f"{listed(names, 12)}. Spell them alike."
            )
        given = [named.get(name, 1) for name in names]
    if isinstance(given, str) or not isinstance(given, Sequence) or len(given) != len(names):
        raise InputError(
            f"loss.class_weights must be balanced, or a list with a number for each of the "
            f"{len(names)} classes ({listed(names, 12)}), not {given}."
        )
    for weight in given:
        require_between(0, class_weight=weight)
    return list(given)
