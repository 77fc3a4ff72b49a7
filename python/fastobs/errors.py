"""The error for a user's mistake, and the messages that many modules share."""

import difflib
import importlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType


class InputError(ValueError):
    """A mistake that the user can correct. The message is one line: the cause, then the remedy."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> InputError:
    """Return the error for a mistyped name, with the nearest match or else the choices."""
    choices = sorted(known)
    if nearest := difflib.get_close_matches(name.lower(), choices, n=1):
        return InputError(f"unknown {kind} {name!r}; did you mean {nearest[0]!r}?")
    remedy = f"choose from {', '.join(choices)}" if choices else "there are none"
    return InputError(f"unknown {kind} {name!r}; {remedy}")


@contextmanager
def located(where: str) -> Iterator[None]:
    """Say which of many things a user's mistake is in."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}" if where else str(error)) from None


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say which extra provides it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"{purpose} needs {module}; install it with: pip install 'fastobs[{extra}]'"
        ) from error
