"""Describing a model that was built in Python, so that a checkpoint can rebuild it."""

import inspect
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from capsnet.errors import InputError
from capsnet.runs.checkpoint import Description
from capsnet.runs.provenance import code_digests
from capsnet.runs.trust import MODEL_PARTS

Normalize = tuple[Any, Any]  # a mean and a standard deviation, as in torchvision's `Normalize`


def describe(
    model: Any, class_names: Sequence[object] | None = None, normalize: Normalize | None = None
) -> Description:
    """What rebuilds `model`. It is refused unless the rebuilt one gives the same outputs."""
    earlier = getattr(model, "description", None)  # from `capsnet.load`
    preparation = dict(earlier.preparation) if earlier else {"method": "resize"}
    try:
        settings = _settings(model)
        shape, classes = settings.pop("image_shape"), settings.pop("num_classes")
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            images = torch.rand(2, *shape)
            expected = _outputs(deepcopy(model), images)
            classes = expected[0].shape[1]  # the class layer may have been replaced
            names = list(map(str, range(classes)))
            description = Description({"model": settings}, shape, names, preparation)
            (rebuilt := description.build()).load_state_dict(model.state_dict())
            torch.testing.assert_close(_outputs(rebuilt, images), expected, rtol=1e-4, atol=1e-7)
    except Exception as error:  # a user's class may fail in any way
        reason = " ".join(f"{type(error).__name__}: {error}".split())[:200]
        raise InputError(
            f"A checkpoint could not rebuild this {type(model).__name__} ({reason}). Its class "
            "must be importable, take image_shape and num_classes, return an Output and have the "
            "decorator capsnet.models.saveable. Make any change to the model in its constructor."
        ) from error

    if earlier:
        from capsnet.runs.stored_split import union  # here, since it loads Lightning

        description.inherited.update(
            union(earlier.fingerprints, earlier.digests, earlier.inherited)
        )
        names = earlier.class_names if len(earlier.class_names) == classes else names
    names = names if class_names is None else list(map(str, class_names))
    if isinstance(class_names, str) or not len(names) == len(set(names)) == classes:
        raise InputError(f"class_names must be {classes} different names, not {class_names!r}.")
    if normalize is not None:
        if "normalize" in preparation:
            raise InputError("This model normalises its images itself. Leave normalize out.")
        preparation["normalize"] = _by_channel(normalize, shape[0])
    return replace(description, class_names=names, code=code_digests(model))


def _outputs(model: Any, images: Tensor) -> tuple[Tensor, Tensor | None]:
    torch.default_generator.manual_seed(0)  # a routing may draw random numbers
    output = model.cpu().float().eval()(images)
    return output.scores, getattr(output, "capsules", None)


def _settings(model: Any) -> dict[str, Any]:
    """The model's arguments, but the routing and the decoder that it has now."""
    arguments = _arguments(model)
    routings = (each.routing for each in model.modules() if hasattr(each, "routing"))
    if "routing" in arguments:
        arguments["routing"] = next(routings, arguments["routing"])
    if "decoder" in arguments and getattr(model, "decoder", True) is None:
        arguments["decoder"] = None
    return _plain({"_target_": _target(type(model)), **arguments})


def _arguments(module: nn.Module) -> dict[str, Any]:
    """Those that `saveable` has noted, and else the attributes of the same names."""
    noted = getattr(module, "arguments", {})
    arguments: dict[str, Any] = {}
    for name, parameter in inspect.signature(type(module)).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            arguments |= noted.get(name, noted)
        elif name in noted:
            arguments[name] = noted[name]
        elif hasattr(module, name):
            arguments[name] = getattr(module, f"initial_{name}", getattr(module, name))
    return arguments


def _plain(value: Any) -> Any:
    """A value as a config has it."""
    match value:
        case np.ndarray() | np.generic() | Tensor():
            return value.tolist()
        case None | int() | float() | str():
            return value
        case Sequence():
            return list(map(_plain, value))
        case dict():
            return {key: _plain(each) for key, each in value.items()}
        case nn.Module():
            return _plain({"_target_": _target(type(value)), **_arguments(value)})
    return {"_target_": _target(value), "_partial_": True}


def _target(code: Any) -> str:
    package = ".".join(code.__module__.split(".")[:2])
    public = f"{package}.{code.__qualname__}"
    return public if public in MODEL_PARTS else f"{code.__module__}.{code.__qualname__}"


def _by_channel(normalize: Normalize, channels: int) -> list[list[float]]:
    wrong = f"normalize must be (mean, std), each one number or {channels}, with std above 0."
    try:
        mean, std = (np.broadcast_to(np.asarray(each, float), channels) for each in normalize)
    except (TypeError, ValueError) as error:
        raise InputError(wrong) from error
    if not (std > 0).all():
        raise InputError(wrong)
    return [mean.tolist(), std.tolist()]
