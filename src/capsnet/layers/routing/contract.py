"""What a layer offers its routing besides the votes. A method gets what its parameters name.

One that takes `**kwargs` also gets what the method that it overrides names.

`forward` and `steps` may name:
    inputs: The `Capsules` that cast the votes: poses [B,I,D] and activations [B,I].
    softmax: From agreements [B,I,J] to couplings. A convolutional layer's runs across positions.
    norm: From totals [B,J,E] to those to squash. Only a layer with `norm=True` offers it.
    parents: Output poses [B,J,E]. If they are given, make one iteration, starting from them.
        The routing's `iterations` says how often a `CapsuleStack` asks for that.

A layer calls `build(in_capsules, out_capsules, out_dim)` once, when it is made. That may also name:
    in_dim: D.
    scored: Whether the output's activations may be class scores. On a grid they are not.

A routing may also say how its layer's transformations start. A `weight_std` replaces the number:
    initial_std(in_capsules, out_capsules, fan_in): The standard deviation of their normal values.
    identity_noise: The same for those of matrix poses, which are then added to the identity.

If it has an `input_std`, its layer passes the input poses through a batch norm before they vote,
and multiplies them by that. Their activations stay as they are.
"""

import inspect
from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

Softmax = Callable[[Tensor], Tensor]

GUARD = 1e-10  # added to a sum of activations before dividing by it


def over_outputs(agreement: Tensor) -> Tensor:
    return agreement.softmax(dim=2)


def names(method: Callable[..., Any], skipped: int = 1) -> list[str]:
    """The parameters of a method or a module, after those that are given by position."""
    function = method.forward if isinstance(method, nn.Module) else method
    found: list[str] = []
    candidates = [function]
    while candidates:
        parameters = inspect.signature(each := candidates.pop(0)).parameters.values()
        named = [p.name for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        found += [name for name in named[skipped:] if name not in found]
        if all(p.kind != p.VAR_KEYWORD for p in parameters):
            break
        if each is function:
            candidates += _overridden(function)
    return found


def _overridden(function: Callable[..., Any]) -> list[Callable[..., Any]]:
    """The methods of its name in the classes that its object derives from."""
    if not inspect.ismethod(function):
        return []
    owner, name = function.__self__, function.__name__
    return [vars(k)[name].__get__(owner) for k in type(owner).__mro__ if name in vars(k)]


def offer(method: Callable[..., Any], *arguments: Any, **offered: Any) -> Any:
    """Call `method`, with those of `offered` that it names and that are not None."""
    given = {name: value for name, value in offered.items() if value is not None}
    wanted = names(method, len(arguments)) if given else []
    return method(*arguments, **{name: given[name] for name in wanted if name in given})
