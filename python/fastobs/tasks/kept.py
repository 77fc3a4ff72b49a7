"""What a recipe describes but does not hold: a user's function, class or background images."""

import hashlib
import secrets
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np


class Kept(dict[str, Any]):
    """A description in plain data. Until it is written to a file, it carries the thing too."""

    def __init__(self, description: Mapping[str, Any], live: Any) -> None:
        super().__init__(description)
        self.live = live


_LABELS = ("__module__", "__doc__", "__firstlineno__")
_MEMBERS = FunctionType, property, staticmethod, classmethod, int, float, str, tuple, np.ndarray
_LIBRARIES = tuple(
    {*(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))}
    | {str(Path(__file__).parents[1])}
)


def _is_library(module_name: str | None) -> bool:
    module = sys.modules.get(module_name or "")
    if module is None or module_name == "__main__":
        return False
    file = getattr(module, "__file__", None)
    return file is None or file.startswith(_LIBRARIES) or "site-packages" in file


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _used_by(function: FunctionType) -> list[Any]:
    """The variables that a function can reach by name, in its own module and the user's others."""
    names = list(dict.fromkeys(_names_in(function.__code__)))
    used = [cell.cell_contents for cell in function.__closure__ or ()]
    if _is_library(function.__module__):
        return used
    used += [function.__globals__[name] for name in names if name in function.__globals__]
    for value in used:  # it grows as modules are met
        if isinstance(value, ModuleType) and not _is_library(value.__name__):
            inner = (vars(value)[name] for name in names if name in vars(value))
            used += [item for item in inner if not any(item is other for other in used)]
    return used


def _release(module_name: str) -> list[Any]:
    """What tells one release of a library's module from another."""
    if not _is_library(module_name) or module_name.partition(".")[0] == "fastobs":
        return []
    package = sys.modules.get(module_name.partition(".")[0])
    file = Path(getattr(sys.modules[module_name], "__file__", None) or "")
    source = file.read_bytes() if file.suffix == ".py" and file.is_file() else b""
    return [str(getattr(package, "__version__", "")), source]


def _parts_of(value: Any) -> Any:
    """The values that decide what this one does."""
    if isinstance(value, Mapping):
        return [item for pair in value.items() for item in pair]
    if isinstance(value, set | frozenset):
        return sorted(map(fingerprint, value))
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names, value.co_varnames]
    if isinstance(value, FunctionType):
        defaults = value.__defaults__, value.__kwdefaults__
        return [value.__code__, defaults, _used_by(value), _release(value.__module__)]
    if isinstance(value, ModuleType):
        return [value.__name__, _release(value.__name__)]
    if isinstance(value, type):
        if _is_library(value.__module__):
            return [value.__qualname__, _release(value.__module__)]
        own = (item for name, item in vars(value).items() if name not in _LABELS)
        return [value.__bases__, [item for item in own if isinstance(item, _MEMBERS)]]
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    if hasattr(value, "detach"):  # a tensor
        return [str(value.dtype), value.detach().cpu().double().numpy()]
    reduced = value.__reduce_ex__(4) if not isinstance(value, np.ufunc) else value.__name__
    if isinstance(reduced, str):  # a global, perhaps a wrapped function
        return [reduced, getattr(value, "__wrapped__", None)]
    return [list(item) if isinstance(item, Iterator) else item for item in reduced]


def fingerprint(value: Any) -> str:
    """A hash of a function, a class or an object: its code, and the values that it refers to.

    What cannot be looked into gets a random one, so that it is never taken for something else.
    """
    digest, pending = hashlib.sha256(), [value]
    seen: dict[int, tuple[int, Any]] = {}  # the values are held, so that no id is used again
    while pending:
        item = pending.pop()
        digest.update(type(item).__name__.encode())
        if item is None or isinstance(item, str | bytes | int | float | complex | np.generic):
            digest.update(repr(item).encode())
        elif isinstance(item, np.ndarray) and not item.dtype.hasobject:
            digest.update(f"{item.shape}{item.dtype}".encode() + item.tobytes())
        elif id(item) in seen and not isinstance(item, tuple):
            digest.update(str(seen[id(item)][0]).encode())
        else:
            if not isinstance(item, tuple):  # equal tuples may or may not be one object
                seen[id(item)] = len(seen), item
            try:
                parts = _parts_of(item)
            except Exception:  # such as an open session or a lock
                return secrets.token_hex(32)
            digest.update(str(len(parts)).encode())
            pending.extend(parts)
    return digest.hexdigest()
