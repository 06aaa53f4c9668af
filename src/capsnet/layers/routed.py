"""What every routed layer does with its routing module."""

import copy
import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from capsnet.errors import InputError, require_between, require_flags, require_functions
from capsnet.layers.capsules import Capsules, as_vectors, poses_of
from capsnet.layers.fast import forms
from capsnet.layers.geometry import Geometry
from capsnet.layers.pose_norm import PoseNorm
from capsnet.layers.precision import without_autocast
from capsnet.layers.routing import DynamicRouting
from capsnet.layers.routing.contract import names, offer
from capsnet.layers.routing.mixture import MixtureRouting
from capsnet.layers.squash import Squash, normalised
from capsnet.layers.windows import Windows, flat_index, in_a_row, softmax, unfold

Either = TypeVar("Either", bound=Tensor | Capsules)

# Initial weights grow with J to offset a coupling of 1/J, up to the paper's ten classes. The
# agreement has no 1/J to offset: with larger weights, routing would amplify chance agreement in
# every absent class, and Adam's steps would be too small to undo it.
OFFSET_OUTPUTS = 10


class RoutedLayer(nn.Module):
    """Takes a tensor of capsules or `Capsules`, and gives whichever kind its routing does.

    A subclass says where its inputs lie, in `windows`, and how they vote.
    """

    weight: nn.Parameter
    routing: Any
    in_types: int
    on_grid = False  # whether the outputs lie on one
    summed = False  # whether a vote is the sum of a window's
    norm = False  # whether the totals are normalised before the squash
    offsets: Tensor | None  # [I,E], added to the votes

    def votes(self, u: Tensor) -> Tensor:
        """What each input predicts for each output, [N,I,J,E], from the layer's input poses."""
        raise NotImplementedError

    def transforms(self) -> Tensor:
        """Each input's transformation for each output: [I,rows,J,columns]."""
        return self.weight

    def windows(self, u: Tensor) -> Windows:
        return Windows(u.shape[1:-1].numel(), (), Geometry())

    def check(self, u: Tensor) -> None:
        """Refuse poses of another shape than the layer's."""
        raise NotImplementedError

    def forward(self, inputs: Tensor | Capsules, parents: Tensor | None = None) -> Any:
        """`parents` are output poses to make one more iteration from, as `CapsuleStack` does."""
        inputs = self._taken_in(inputs)
        may_be_fast = self.fast and parents is None
        if not isinstance(self.routing, MixtureRouting):
            if may_be_fast and (form := forms.for_grid(self, inputs, RoutedLayer)):
                return self._placed(form(self, as_vectors(inputs)), inputs)
            return self._placed(self._route(self.routing, inputs, parents), inputs)
        # In 16 bits, rounding would be much of the votes' variance.
        with without_autocast(self.weight.device):
            inputs = _each(lambda x: x.to(self.weight.dtype), Capsules.of(inputs))
            if may_be_fast and (fused := forms.for_mixture(self, inputs, RoutedLayer)):
                return self._placed(fused(self, inputs), inputs)
            return self._placed(self._route(self.routing, inputs, parents), inputs)

    def steps(
        self, inputs: Tensor | Capsules, parents: Tensor | None = None
    ) -> Iterator[tuple[Tensor, Tensor | Capsules]]:
        """Yield each iteration's coupling [N,I,J] and output, if the routing has `steps`."""
        if callable(steps := getattr(self.routing, "steps", None)):
            for coupling, output in self._route(steps, self._taken_in(inputs), parents):
                yield coupling, self._placed(output, inputs)

    def children_of(self, inputs: Tensor | Capsules) -> Capsules:
        """The inputs in the row that windows are cut from."""
        poses, activations = Capsules.of(inputs)
        row = partial(in_a_row, self.windows(poses))
        return Capsules(row(poses), row(activations[..., None])[..., 0])

    def _set_up(
        self,
        shape: tuple[int, int, int, int],
        sizes: tuple[int, int, int],
        routing: Any,
        weight_std: float | None,
        squash: Squash | None,
        fast: bool,
        gain: float = 1,
        norm: bool = False,
    ) -> None:
        """Make the weight of `shape`, and build the routing for `sizes`, which are I, D and E.

        Unless the routing has its own idea, inputs of length 1 add up to a length of `gain`, or
        less for more than `OFFSET_OUTPUTS` outputs. A grid's outputs are never classes. With the
        `norm`, the weights need not offset the coupling, and so are as small as a convolution's.
        """
        routing = routing_or_default(routing)
        require_functions(squash=squash)
        require_flags(norm=norm)
        if norm and not takes_norm(routing):
            raise InputError(
                f"{type(routing).__name__} takes no `norm`. Set norm=false, or use dynamic routing."
            )
        self.fast, self.norm = fast, norm
        (_, fan_in, outputs, columns), (inputs, in_dim, out_dim) = shape, sizes
        is_matrix = fan_in < in_dim
        identity_noise = getattr(routing, "identity_noise", None) if is_matrix else None
        if weight_std is None and identity_noise is not None:
            weight_std = identity_noise
        elif weight_std is None and (initial_std := getattr(routing, "initial_std", None)):
            weight_std = initial_std(inputs, outputs, fan_in)
        elif weight_std is None:
            offset = outputs if self.on_grid else min(outputs, OFFSET_OUTPUTS)
            weight_std = gain * (1 if norm else offset) / math.sqrt(inputs * columns)
        require_between(0, weight_std=weight_std)
        self.weight = nn.Parameter(torch.empty(shape))
        nn.init.normal_(self.weight, std=weight_std)
        if identity_noise is not None:
            self.weight.data += torch.eye(fan_in)[:, None]
        self.register_buffer("offsets", None, persistent=False)
        std = getattr(routing, "input_std", None)
        self.input_norm = None if std is None else PoseNorm(self.in_types, in_dim, std)
        self.routing = _adopt(routing, squash)
        if callable(build := getattr(self.routing, "build", None)):
            offer(build, inputs, outputs, out_dim, in_dim=in_dim, scored=not self.on_grid)

    def _taken_in(self, inputs: Tensor | Capsules) -> Tensor | Capsules:
        self.check(poses_of(inputs))
        return inputs if self.input_norm is None else self.input_norm(inputs)

    def _route(
        self, method: Callable[..., Any], inputs: Tensor | Capsules, parents: Tensor | None
    ) -> Any:
        wanted, cut = names(method), self.windows(poses_of(inputs))
        # A routing that never sees the activations gets them as the length of the votes.
        sees_activations = "inputs" in names(self.routing)
        votes = self.votes(poses_of(inputs) if sees_activations else as_vectors(inputs))
        offered: dict[str, Any] = {"norm": normalised if self.norm else None}
        index = flat_index(cut, votes.device) if self.on_grid and not self.summed else None
        if index is not None:
            offered["softmax"] = partial(softmax, cut, index=index)
        if parents is not None:
            if "parents" not in wanted:
                raise InputError(
                    f"{type(self.routing).__name__} cannot route concurrently: it takes no "
                    "`parents`. Set concurrent=false, or use inverted attention routing."
                )
            offered["parents"] = parents.flatten(0, -3).expand_as(votes[:, 0])
        if "inputs" in wanted:
            offered["inputs"] = _each(partial(unfold, cut, index=index), self.children_of(inputs))
        return offer(method, votes, **offered)

    def _placed(self, output: Either, inputs: Tensor | Capsules) -> Either:
        """The routing's output in the weights' precision, and on its grid if it has one."""
        poses_of(output)
        if self.on_grid:
            positions = self.windows(poses_of(inputs)).positions
            output = _each(lambda x: x.unflatten(0, (-1, *positions)), output)
        return _each(lambda x: x.to(self.weight.dtype), output)


def routing_or_default(routing: object) -> nn.Module:
    if not isinstance(routing, nn.Module | None):
        raise InputError(
            f"routing must be a module, not {routing!r}. On the command line, choose one with "
            "routing=NAME and not model.routing=NAME."
        )
    return DynamicRouting() if routing is None else routing


def takes_norm(routing: nn.Module) -> bool:
    return all("norm" in names(method) for method in (routing, getattr(routing, "steps", routing)))


def _each(function: Callable[[Tensor], Tensor], capsules: Any) -> Any:
    if isinstance(capsules, Tensor):
        return function(capsules)
    return Capsules(*map(function, capsules))


def _adopt(routing: Any, squash: Squash | None) -> nn.Module:
    """The routing as one layer's own. Shared, its parameters would have the last layer's sizes."""
    if getattr(routing, "_has_layer", False):
        routing = copy.deepcopy(routing)
    routing._has_layer = True
    if squash is not None:
        if not hasattr(routing, "squash"):
            raise InputError(
                f"{type(routing).__name__} has no `squash` attribute, so it cannot take another "
                "squash. Give it one and call that, or leave squash= out."
            )
        routing.squash = routing.squash or squash
    return routing
