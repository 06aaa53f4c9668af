"""From a list of plain values to layers, each sized by what the one before it gives."""

import copy
import inspect
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from torch import Tensor, nn

from capsnet.errors import InputError, require_flags
from capsnet.layers import (
    CapsuleCell,
    Capsules,
    ClassCapsules,
    ConvBlock,
    ConvCapsules,
    DenseCapsules,
    PrimaryCapsules,
    UnroutedCapsules,
)
from capsnet.layers.routed import routing_or_default, takes_norm

FEATURES, GRID, ROW = "features", "a grid of capsules", "a list of capsules"
LAYOUTS = {FEATURES: "[channels,*sides]", GRID: "[*sides,types,dim]", ROW: "[capsules,dim]"}


class Shape(NamedTuple):
    """What one example is between two layers."""

    layout: str
    sizes: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.layout} {list(self.sizes)}"


class Kind(NamedTuple):
    layer: type[nn.Module]
    takes: str
    keys: dict[str, str]  # those that an entry must have, and the layer's names for them
    defaults: dict[str, Any]  # where they are not the layer's


SAME = {"kernel_size": 3, "padding": "same"}
OUT = {"types": "out_types", "dim": "out_dim"}
KINDS = {
    "conv": Kind(ConvBlock, FEATURES, {"channels": "channels"}, {}),
    "primary": Kind(
        PrimaryCapsules, FEATURES, {"types": "types", "dim": "dim"}, SAME | {"stride": 1}
    ),
    "routed": Kind(ConvCapsules, GRID, OUT, SAME),
    "unrouted": Kind(UnroutedCapsules, GRID, OUT, SAME),
    "cell": Kind(CapsuleCell, GRID, OUT, {}),
    "dense": Kind(DenseCapsules, ROW, {"capsules": "out_capsules", "dim": "out_dim"}, {}),
    "classes": Kind(ClassCapsules, GRID, {"dim": "out_dim"}, {}),
}
CLASSES_OF_A_ROW = Kind(DenseCapsules, ROW, {"dim": "out_dim"}, {})


class InARow(nn.Module):
    """[B,*sides,types,D] -> [B,I,D], for a dense layer."""

    def forward(self, grid: Tensor | Capsules) -> Tensor | Capsules:
        if isinstance(grid, Tensor):
            return grid.flatten(1, -2)
        return Capsules(grid.poses.flatten(1, -2), grid.activations.flatten(1))


def kinds_of(entries: Sequence[Mapping[str, Any]]) -> list[str]:
    if not isinstance(entries, Sequence) or isinstance(entries, str) or not entries:
        raise InputError(f"layers takes a list like [{{kind: conv, channels: 32}}], not {entries}.")
    for index, entry in enumerate(entries):
        if not isinstance(entry, Mapping) or str(entry.get("kind")) not in KINDS:
            raise InputError(f"layers.{index} needs a kind, one of {', '.join(KINDS)}: {entry}.")
    return [entry["kind"] for entry in entries]


def build(
    entries: Sequence[Mapping[str, Any]], image_shape: Sequence[int], classes: int, **shared: Any
) -> tuple[nn.Sequential, Shape]:
    """Layers named like conv_0 and routed_3. Each gets those of `shared` that it takes."""
    layers, shape, source = nn.Sequential(), Shape(FEATURES, tuple(image_shape)), "the data"
    for index, (name, entry) in enumerate(zip(kinds_of(entries), entries, strict=True)):
        here, kind = f"layers.{index} ({name})", KINDS[name]
        if name == "classes" and shape.layout == ROW:
            kind = CLASSES_OF_A_ROW
        if kind.takes == ROW and shape.layout == GRID:
            layers.add_module(f"row_{index}", InARow())
            shape = Shape(ROW, (math.prod(shape.sizes[:-1]), shape.sizes[-1]))
        if shape.layout != kind.takes:
            fix = "Put a primary layer before it" if shape.layout == FEATURES else "Move it earlier"
            raise InputError(
                f"{here} takes {kind.takes} {LAYOUTS[kind.takes]}, but {source} gives {shape}. "
                f"{fix}."
            )
        if name == "classes" and index < len(entries) - 1:
            raise InputError(f"{here} must come last. For a hidden layer, use kind: dense.")
        try:
            options = {key: value for key, value in entry.items() if key != "kind"}
            layer = _layer(name, kind, options, _sizes(name, shape, classes), shared)
            shape = _after(layer, shape)
        except InputError as error:
            raise InputError(f"{here}, to which {source} gives {shape}: {error}") from error
        layers.add_module(f"{name}_{index}", layer)
        source = here
    return layers, shape


def _sizes(name: str, shape: Shape, classes: int) -> dict[str, Any]:
    """The arguments that follow from the input and the data."""
    layout, sizes = shape
    if layout == FEATURES:
        return {"in_channels": sizes[0], "axes": len(sizes) - 1, "flatten": False}
    outputs = {"out_capsules": classes} if name == "classes" else {}
    if layout == ROW:
        return outputs | {"in_capsules": sizes[0], "in_dim": sizes[1]}
    *sides, types, dim = sizes
    return outputs | {"grid": sides, "axes": len(sides), "in_types": types, "in_dim": dim}


def _layer(
    name: str, kind: Kind, options: dict[str, Any], sizes: dict[str, Any], shared: dict[str, Any]
) -> nn.Module:
    parameters = inspect.signature(kind.layer).parameters
    free = [key for key in parameters if key not in sizes and key not in kind.keys.values()]
    allowed = [*kind.keys, *free, *["routed"] * (name == "cell")]
    if unknown := [str(key) for key in options if key not in allowed]:
        raise InputError(f"It has no {', '.join(unknown)}. Its keys are {', '.join(allowed)}.")
    if missing := [key for key in kind.keys if key not in options]:
        raise InputError(f"It needs {' and '.join(missing)}.")

    given = kind.defaults | shared | sizes
    given |= {kind.keys.get(key, key): value for key, value in options.items()}
    if not isinstance(options.get("routing"), nn.Module | None):
        raise InputError("Its routing needs a class: {_target_: capsnet.layers.EMRouting}, say.")
    # A copy, since a layer gives its routing its squash and its sizes.
    given["routing"] = routing = copy.deepcopy(routing_or_default(given.get("routing")))
    if name in ("routed", "dense"):  # a single output would always have the same length
        several = options.get("types", options.get("capsules")) != 1
        given.setdefault("norm", several and takes_norm(routing))
    if name == "cell":
        require_flags(routed=(routed := options.get("routed", "routing" in options)))
        given["routing"] = routing if routed else None
    try:
        return kind.layer(**{key: value for key, value in given.items() if key in parameters})
    except InputError as error:
        spelt = {theirs: ours for ours, theirs in kind.keys.items()}
        raise InputError(" ".join(spelt.get(word, word) for word in str(error).split())) from error


def _after(layer: Any, shape: Shape) -> Shape:
    if isinstance(layer, ConvBlock):
        return Shape(FEATURES, (layer.conv.out_channels, *layer.grid(*shape.sizes[1:])))
    if isinstance(layer, PrimaryCapsules):
        return Shape(GRID, (*layer.grid(*shape.sizes[1:]), layer.types, layer.dim))
    if isinstance(layer, DenseCapsules | ClassCapsules):
        return Shape(ROW, (layer.out_capsules, layer.out_dim))
    return Shape(GRID, (*layer.grid(*shape.sizes[:-2]), layer.out_types, layer.out_dim))
