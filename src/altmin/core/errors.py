"""The errors and warnings that altmin raises, and the wording they share."""

import sys
import warnings
from collections.abc import Iterable
from itertools import count
from numbers import Integral


class InputError(ValueError):
    """The input cannot be used. The message names the cause."""


class InfeasibleError(InputError):
    """The constraints cannot all hold."""


class UpdateError(InputError):
    """A user's own update broke its promise, in the named `block` and `sweep`."""

    block: str
    sweep: int


class ConvergenceWarning(UserWarning):
    """A fit ended before it met its tolerance."""


class DataWarning(UserWarning):
    """Part of the input was left out, or looks wrong. The message names it."""


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the line of the user's code that called altmin."""
    for depth in count(1):
        frame = sys._getframe(depth)
        if frame.f_back is None or not frame.f_globals.get("__name__", "").startswith("altmin."):
            warnings.warn(message, category, stacklevel=depth + 1)
            return


def listing(names: Iterable[object], most: int = 8) -> str:
    """Quote the first few `names` for a message, and count the rest."""
    quoted = [repr(str(name)) for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def require_choice(argument: str, value: object, choices: tuple[object, ...]) -> None:
    """Refuse a `value` that is not one of `choices`."""
    if value not in choices:
        allowed = ", ".join(map(repr, choices))
        raise InputError(f"`{argument}` is {value!r}, but must be one of {allowed}.")


def require_count(what: str, value: object, least: int) -> None:
    """Refuse a `value` that is not a whole number from `least` up."""
    if not (isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least):
        raise InputError(f"{what} is {value!r}, but must be a whole number, {least} or more.")
