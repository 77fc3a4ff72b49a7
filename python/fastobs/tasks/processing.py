"""A user's function, such as a denoiser, that every image goes through last."""

import hashlib
import os
import pkgutil
import runpy
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, Field, PlainValidator

from fastobs.arrays import Array, as_real_array, format_shape, to_host
from fastobs.errors import InputError
from fastobs.named import folder_of, named_file
from fastobs.settings import Settings
from fastobs.tasks.kept import Kept, fingerprint


@dataclass(frozen=True)
class _Function:
    name: str
    sha256: str
    call: Callable[..., Any] | None  # None in a recipe that was read from a data set or a model


def _run_script(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"{path} is not a file; check the path")
    sys.path.insert(0, folder := str(path.absolute().parent))  # as Python does for a script
    try:
        return runpy.run_path(str(path))
    finally:
        sys.path.remove(folder)


def _imported(text: str) -> Any:
    folder, (source, _, name) = folder_of(text), text.rpartition(":")
    if not source:
        raise ValueError(f'expected "file.py:function" or "module:function", got {text!r:.60}')
    try:
        if source.endswith(".py"):
            return _run_script(folder / Path(source).expanduser())[name]
        return pkgutil.resolve_name(text)
    except InputError:
        raise
    except Exception as error:
        raise ValueError(f"{text} does not load ({error!r:.200}); correct it") from error


def _as_function(value: Any) -> _Function:
    if isinstance(value, Kept):
        value = value.live
    if isinstance(value, _Function):
        return value
    if isinstance(value, Mapping) and value.keys() == {"name", "sha256"}:
        return _Function(str(value["name"]), str(value["sha256"]), None)
    call = _imported(value) if isinstance(value, str) else value
    if not callable(call):
        raise ValueError(f"expected a function, got {call!r:.60}")
    return _Function(getattr(call, "__name__", type(call).__name__), fingerprint(call), call)


def _as_hashes(value: Any) -> dict[str, str]:
    if isinstance(value, Mapping):
        return {str(name): str(digest) for name, digest in value.items()}
    hashes, names = {}, value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(name, str | os.PathLike) for name in names):
        raise ValueError(f"expected the names of files, got {value!r:.60}")
    for name in names:
        if not (path := named_file(name)).is_file():
            raise ValueError(f"{path} is not a file; check the path")
        with path.open("rb") as file:
            hashes[os.fspath(name)] = hashlib.file_digest(file, "sha256").hexdigest()
    return hashes


def _as_plain(value: Any) -> Any:
    """What a recipe can hold."""
    if isinstance(value, Mapping):
        return {str(name): _as_plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_plain(item) for item in value]
    if isinstance(value, np.ndarray):
        return as_real_array(value, "an array").copy()
    if isinstance(value, np.number | np.bool_):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    raise ValueError(
        f"expected numbers, text, lists or arrays, got a {type(value).__name__}; "
        "give that to the function with functools.partial"
    )


class Processing(Settings):
    """A function from a float32 NumPy stack (count, *shape) to another of the same shape."""

    function: Annotated[_Function, PlainValidator(_as_function)] = Field(
        description='The function, or "file.py:name" or "module:name".'
    )
    arguments: Annotated[dict[str, Any], AfterValidator(_as_plain)] = Field(
        default_factory=dict, description="Its keyword arguments."
    )
    each: bool = Field(default=False, description="Hand it one image at a time, not a stack.")
    depends: Annotated[dict[str, str], PlainValidator(_as_hashes)] = Field(
        default_factory=dict, description="Files that it reads, so that a change in one is noticed."
    )

    def recipe(self) -> dict[str, Any]:
        function = self.function
        described = Kept({"name": function.name, "sha256": function.sha256}, function)
        return {**super().recipe(), "function": described}

    def _call(self, images: Array) -> Array:
        name, call = self.function.name, self.function.call
        if call is None:
            raise InputError(
                f"the task needs its processing function {name!r:.60}, which files do not hold; "
                "make the task again from its TOML file, or set processing.function"
            )
        what = f"what the processing function {name} returns"
        results = []
        for given in images if self.each else [images]:
            try:
                returned = call(given, **self.arguments)
            except Exception as error:
                raise InputError(
                    f"the processing function {name} raised {error!r:.200} on an array of "
                    f"{format_shape(given.shape)}; correct it, or processing.each or .arguments"
                ) from error
            result = to_host(as_real_array(returned, what))
            if result.shape != given.shape:
                raise InputError(
                    f"{what}: expected {format_shape(given.shape)}, "
                    f"got {format_shape(result.shape)}; keep the images' shape"
                )
            with np.errstate(over="ignore"):
                results.append(result.astype(np.float32, order="C"))
            if not np.isfinite(results[-1]).all():
                raise InputError(f"{what}: found NaN or infinity; correct the function")
        return np.stack(results) if self.each else results[0]

    @cached_property
    def _proven(self) -> set[tuple[int, ...]]:
        return set()

    def _require_pure(self, image: Array) -> None:
        """Refuse a function that mixes images or is random, which would make results depend on
        the size of a block."""
        others = np.flip(image) + image.std() + 1, 2 * np.roll(image, 1)
        together = self._call(np.stack([others[0], image, others[1]]))[1]
        alone = self._call(image[None].copy())[0]
        if abs(together - alone).max() > 1e-2 * alone.std() + 1e-5 * abs(alone).max():
            raise InputError(
                f"the processing function {self.function.name} gives an image another result "
                "beside other images, or is random; make it treat each alone and the same every "
                "time, or set processing.each = true"
            )
        self._proven.add(image.shape)

    def apply(self, images: Array) -> Array:
        """Process a stack on the host."""
        if images.shape[1:] not in self._proven:
            self._require_pure(images[0])
        return self._call(images)


def as_processing(value: Any) -> Processing | None:
    """A function, its name, a table of options, or "none"."""
    if value is None or isinstance(value, Processing):
        return value
    if isinstance(value, Mapping):
        return Processing(**value)
    return None if isinstance(value, str) and value == "none" else Processing(function=value)
