"""Describing a model that was built in Python, so that a checkpoint can rebuild it."""

import inspect
import warnings
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from capsnet.errors import InputError, listed
from capsnet.runs.checkpoint import Description
from capsnet.runs.provenance import code_digests, patches
from capsnet.runs.trust import MODEL_PARTS

NOT_IN_0_1 = (
    "The model was trained on images that were not in 0..1, and the commands' are. Give "
    "capsnet.save the normalize=(mean, std) of your loader, or give that to CapsuleModule and "
    "take it out of the loader."
)


def describe(model: Any, class_names: Sequence[object] | None = None) -> Description:
    """What rebuilds `model`. It is refused unless the rebuilt one gives the same outputs."""
    any_values = getattr(model, "takes_any_axes", False)
    is_array = any_values and (len(model.image_shape) != 3 or hasattr(model, "fed_outside_0_1"))
    preparation: dict[str, Any] = {"method": "array" if is_array else "resize"}
    task = "multilabel" if getattr(model, "multilabel", False) else "multiclass"
    if hasattr(model, "input_mean_std"):
        preparation["normalize"] = model.input_mean_std.tolist()
    elif getattr(model, "fed_outside_0_1", False) and not is_array:  # as `CapsuleModule` has seen
        raise InputError(NOT_IN_0_1)
    code = code_digests(model)
    if patched := list(patches(code)):
        raise InputError(
            f"Loading would lose your patch of {listed(patched)}. Make it a routing or a subclass."
        )
    try:
        settings = _settings(model)
        shape, classes = settings.pop("image_shape"), settings.pop("num_classes")
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            images = torch.rand(2, *shape)
            expected = _outputs(deepcopy(model), images)
            classes = expected[0].shape[1]  # the class layer may have been replaced
            names = list(map(str, range(classes)))
            description = Description({"model": settings}, shape, names, preparation, task=task)
            (rebuilt := description.build()).load_state_dict(model.state_dict())
            torch.testing.assert_close(_outputs(rebuilt, images), expected, rtol=1e-4, atol=1e-7)
    except Exception as error:  # a user's class may fail in any way
        reason = " ".join(f"{type(error).__name__}: {error}".split())[:200]
        raise InputError(
            f"A checkpoint could not rebuild this {type(model).__name__} ({reason}). Its class "
            "must be importable, take image_shape and num_classes, return an Output and have the "
            "decorator capsnet.models.saveable. Make any change to the model in its constructor."
        ) from error

    if expected[0].ndim > 2:  # which needs the preparation of its data
        description = replace(description, task="segmentation")
    if earlier := getattr(model, "loaded_description", None):  # from `capsnet.load`
        from capsnet.runs.stored_split import union  # here, since it loads Lightning

        seen = union(earlier.fingerprints, earlier.digests, earlier.inherited)
        description = replace(description, inherited=seen)
        names = earlier.class_names if len(earlier.class_names) == classes else names
    names = names if class_names is None else list(map(str, class_names))
    if isinstance(class_names, str) or not len(names) == len(set(names)) == classes:
        raise InputError(f"class_names must be {classes} different names, not {class_names!r}.")
    # Other classes may be no handwriting, whose preparation would ruin them.
    if earlier and (names == earlier.class_names or earlier.preparation["method"] != "handwriting"):
        preparation |= {k: v for k, v in earlier.preparation.items() if k != "normalize"}
    if "__main__." in str(settings):
        warnings.warn(
            "Only this script can load the model, since it defines a class or a function of it. "
            "For the commands, move that to a module of its own.",
            stacklevel=3,
        )
    return replace(description, class_names=names, code=code)


def _outputs(model: Any, images: Tensor) -> tuple[Tensor, Tensor | None]:
    torch.default_generator.manual_seed(0)  # a routing may draw random numbers
    output = model.cpu().float().eval()(images)
    return output.scores, getattr(output, "capsules", None)


def _settings(model: Any) -> dict[str, Any]:
    """The model's arguments, but the routing and the decoder that it has now."""
    arguments = _arguments(model)
    routings = (each.routing for each in model.modules() if hasattr(each, "routing"))
    if "routing" in arguments and "layers" not in arguments:  # which may each have their own
        arguments["routing"] = next(routings, arguments["routing"])
    if "decoder" in arguments and getattr(model, "decoder", True) is None:
        arguments["decoder"] = None
    return _plain({"_target_": _target(type(model)), **arguments})


def _arguments(module: nn.Module) -> dict[str, Any]:
    """Those that `saveable` has noted, and else the attributes of the same names."""
    noted = getattr(module, "constructor_arguments", {})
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
        case partial():
            return _plain(value.func) | _plain(value.keywords)
        case nn.Module():
            return _plain({"_target_": _target(type(value)), **_arguments(value)})
    return {"_target_": _target(value), "_partial_": True}


def _target(code: Any) -> str:
    package = ".".join(code.__module__.split(".")[:2])
    public = f"{package}.{code.__qualname__}"
    return public if public in MODEL_PARTS else f"{code.__module__}.{code.__qualname__}"
