"""Noting a model's arguments, from which a checkpoint can rebuild it."""

import inspect
from functools import wraps
from typing import Any, TypeVar

Kind = TypeVar("Kind", bound=type)


def saveable(kind: Kind) -> Kind:
    """A class decorator that keeps the constructor's arguments, for `capsnet.save`."""
    construct = kind.__init__  # type: ignore[misc]

    @wraps(construct)
    def noting(self: Any, *args: Any, **kwargs: Any) -> None:
        construct(self, *args, **kwargs)
        bound = inspect.signature(construct).bind(self, *args, **kwargs)
        bound.apply_defaults()
        self.constructor_arguments = dict(list(bound.arguments.items())[1:])

    kind.__init__ = noting  # type: ignore[misc]
    return kind
