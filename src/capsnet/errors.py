"""The error for anything a user can put right."""

import math
from collections.abc import Iterable, Sequence


class InputError(ValueError):
    """Bad input. The message names the cause and the fix, and commands print it alone."""


class DivergedError(InputError):
    """Training met NaN or infinity. Raised on all ranks at once."""


def listed(names: Iterable[object], most: int = 5) -> str:
    """The first few of some names, for a message."""
    shown = [str(name) for name in names]
    return ", ".join(shown[:most]) + (f" and {len(shown) - most:,} more" if shown[most:] else "")


def require_counts(minimum: int = 1, /, **values: object) -> None:
    """Refuse any of `values` that is not a whole number of at least `minimum`."""
    for name, value in values.items():
        if isinstance(value, bool) or not isinstance(value, int) or value < minimum:
            raise InputError(f"{name} must be a whole number of {minimum} or more, not {value!r}.")


def require_widths(**values: object) -> None:
    """Refuse any of `values` that is not a list of layer widths."""
    for name, widths in values.items():
        if not isinstance(widths, Sequence):
            raise InputError(f"{name} takes a list of widths like [512,1024], not {widths!r}.")
        for width in widths:
            require_counts(**{f"{name}_width": width})


def require_between(low: float, high: float = math.inf, /, **values: object) -> None:
    """Refuse any of `values` that is not a number from `low` to `high`."""
    allowed = f"of {low} or more" if high == math.inf else f"from {low} to {high}"
    for name, value in values.items():
        if not isinstance(value, int | float) or not low <= value <= high:
            raise InputError(f"{name} must be a number {allowed}, not {value!r}.")


def require_positive(**values: object) -> None:
    """Refuse any of `values` that is not a finite number above 0."""
    for name, value in values.items():
        if not isinstance(value, int | float) or not 0 < value < math.inf:
            raise InputError(f"{name} must be a number above 0, not {value!r}.")


def require_functions(**values: object) -> None:
    """Refuse any of `values` that is neither None nor callable."""
    for name, value in values.items():
        if not (value is None or callable(value)):
            raise InputError(
                f"{name} must be a function, not {value!r}. On the command line, choose one with "
                f"{name}=NAME."
            )


def require_one_of(choices: Sequence[object], key: str, value: object) -> None:
    if value not in choices:
        *others, last = (str(each) for each in choices if each is not None)
        allowed = " or ".join(filter(None, [", ".join(others), last]))
        raise InputError(f"{key} must be {allowed}, not {value!r}.")


def require_flags(**values: object) -> None:
    """Refuse any of `values` that is not a bool. The text "no" would count as true."""
    for name, value in values.items():
        if not isinstance(value, bool):
            raise InputError(f"{name} must be true or false, not {value!r}.")
