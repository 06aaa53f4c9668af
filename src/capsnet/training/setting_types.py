"""Holding a config's values against the type annotations of the classes that take them."""

import inspect
import types
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Union, get_args, get_origin

from hydra.utils import get_object
from omegaconf import DictConfig, ListConfig, OmegaConf

from capsnet.errors import InputError

# A user's own annotations are often loose, and nothing has ever held them to those.
CHECKED = ("capsnet.", "lightning.", "torch.optim.")
FILLED_IN = ("mode", "overfit_batches")  # their null becomes a value before Lightning sees it
CONVERTED = ("class_weights",)  # and these become numbers, with checks of their own
WORDS: dict[Any, str] = {bool: "true or false", int: "a whole number", float: "a number"}
WORDS |= {str: "text", Sequence: "a list", Mapping: "a dictionary", types.NoneType: "null"}


def require_types(config: DictConfig, path: str = "") -> None:
    """Refuse a value of the wrong type, which could otherwise fail late or obscurely."""
    parameters = _parameters(config.get("_target_"))
    key: Any
    for key, value in config.items():
        if isinstance(value, DictConfig) and ("_target_" in value or key not in parameters):
            require_types(value, f"{path}{key}.")
            continue
        known = key in parameters and key not in CONVERTED
        allowed = _kinds(parameters[key].annotation) if known else set()
        if not allowed or (value is None and (parameters[key].default is None or key in FILLED_IN)):
            continue
        if (meant := _as_meant(value, allowed)) is not value:
            value = config[key] = meant
        if not _fits(value, allowed):
            wanted = " or ".join(word for kind, word in WORDS.items() if kind in allowed)
            shown = OmegaConf.to_container(value) if OmegaConf.is_config(value) else value
            raise InputError(f"{path}{key} must be {wanted}, not {shown!r}.")
        numbers = isinstance(value, ListConfig) and _holds_numbers(parameters[key].annotation)
        if numbers and not all(_fits(each, {float}) for each in value):
            raise InputError(f"{path}{key} must hold numbers, not {value}.")


def _parameters(target: object) -> Mapping[str, inspect.Parameter]:
    if not str(target).startswith(CHECKED):
        return {}
    try:
        return inspect.signature(get_object(str(target))).parameters
    except (ImportError, TypeError, ValueError):  # building it will say what is wrong
        return {}


def _kinds(annotation: Any) -> set[Any]:
    """Which of `WORDS` an annotation admits. None of them if it says nothing about those."""
    origin, parts = get_origin(annotation) or annotation, get_args(annotation)
    if origin is Literal:
        return set(map(type, parts))
    if origin in (Union, types.UnionType):
        kinds = set().union(*map(_kinds, parts))
        return set() if kinds == {types.NoneType} else kinds
    bases = (kind for kind in WORDS if isinstance(origin, type) and issubclass(origin, kind))
    return {next(bases, None)} - {None}


def _holds_numbers(annotation: Any) -> bool:
    parts = get_args(annotation)
    if get_origin(annotation) in (Union, types.UnionType):
        return any(map(_holds_numbers, parts))
    return bool(parts) and Sequence in _kinds(annotation) and _kinds(parts[0]) in ({int}, {float})


def _as_meant(value: Any, allowed: set[Any]) -> Any:
    """A 1 that stands for true, a 1e4 for a whole number, or a 2024 for a name."""
    if _fits(value, allowed):
        return value
    if bool in allowed and value in (None, 0, 1):
        return bool(value)
    if int in allowed and isinstance(value, float) and value.is_integer():
        return int(value)
    if str in allowed and not allowed & {int, float} and type(value) in (int, float):
        return str(value)
    return value


def _fits(value: object, allowed: set[Any]) -> bool:
    kinds = _kinds(type(value))
    return kinds <= allowed or (kinds == {int} and float in allowed)
