"""Checking the config once, where it enters: pydantic holds each value to its annotation."""

import inspect
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

from hydra.utils import get_object
from omegaconf import DictConfig, ListConfig
from pydantic import ConfigDict, Field, PositiveFloat, PositiveInt, TypeAdapter, ValidationError

from capsnet.errors import InputError

COMPILE_MODES = Literal["default", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs"]
DURATION = Annotated[str, Field(pattern=":")]
# Keys that go to no class, or whose class would take what a run cannot.
TYPES: dict[str, Any] = {
    "seed": Annotated[int, Field(ge=0, lt=2**32)],
    "test": bool,
    "compile": bool | COMPILE_MODES,
    "tf32": bool | None,
    "loss.class_weights": Any,  # class_weights.py turns it into numbers
    "trainer.max_time": str | None,
    "trainer.overfit_batches": int | float | None,
    "trainer.accumulate_grad_batches": PositiveInt,
    "trainer.check_val_every_n_epoch": PositiveInt | None,
    "trainer.val_check_interval": PositiveInt | PositiveFloat | DURATION | None,
}
# A user's own annotations are often loose, so only these are held against the values.
CHECKED = ("capsnet.", "lightning.", "torch.optim.")
OPTIONS = ConfigDict(arbitrary_types_allowed=True, coerce_numbers_to_str=True)


def check_config(config: DictConfig) -> None:
    """Refuse what would fail late or obscurely. A 1e4 for a whole number becomes one."""
    if config.finetune is not None and "_target_" not in str(config.finetune):
        raise InputError(
            "finetune comes with model=backbone. Set its keys, as finetune.frozen=true."
        )
    _check_values(config)
    checkpoints = Path(config.paths.run_dir, "checkpoints").expanduser().resolve()
    for name in "best", "last":
        given = (config.callbacks.get(name) or {}).get("dirpath", checkpoints)
        if Path(given).expanduser().resolve() != checkpoints:
            raise InputError(
                f"Testing and resuming would not find a {name}.ckpt in {given}. Move the whole run "
                "with hydra.run.dir, or add a ModelCheckpoint of your own for copies."
            )


def _check_values(node: Any, path: str = "") -> None:
    parameters = _parameters(str(node.get("_target_")))
    for key, value in node.items():
        name, parameter = f"{path}{key}", parameters.get(key)
        if isinstance(value, DictConfig):
            _check_values(value, f"{name}.")
        elif name in TYPES:
            _check_value(node, key, TYPES[name], name)
        elif parameter and parameter.annotation is not parameter.empty:
            unset = value is None and (parameter.default is None or key == "mode")
            if not unset and "_target_" not in str(value):
                _check_value(node, key, parameter.annotation, name)


def _check_value(node: Any, key: str, annotation: Any, name: str) -> None:
    value = list(node[key]) if isinstance(node[key], ListConfig) else node[key]
    try:
        meant = TypeAdapter(annotation, config=OPTIONS).validate_python(value)
    except ValidationError as error:
        ranges = [
            each["msg"].removeprefix("Input should be ")
            for each in error.errors()
            if "than" in each["type"]
        ]
        raise _wrong(name, value, ranges[0] if ranges else annotation) from error
    if "True" in str(value) and "True" not in str(meant):  # which pydantic takes for 1
        raise _wrong(name, value, annotation)
    # Only then, or an interpolation would be lost.
    if isinstance(meant, int | float | str) and repr(meant) not in (repr(value), f"{value}.0"):
        node[key] = meant


def _wrong(name: str, value: object, wanted: Any) -> InputError:
    shown = wanted if isinstance(wanted, str) else inspect.formatannotation(wanted)
    shown = re.sub(r"(\w+\.)+|Annotated\[(\w+), .*?\)\]", r"\2", shown)  # the bare types
    choose = f" Choose one with {name.rpartition('.')[2]}=NAME." * ("Module" in shown)
    return InputError(f"{name} must be {shown}, not {value!r}.{choose}")


def _parameters(target: str) -> Any:
    with suppress(ImportError, NameError, TypeError, ValueError):  # building it says what is wrong
        if target.startswith(CHECKED):
            return inspect.signature(get_object(target), eval_str=True).parameters
    return {}
