"""An array in a file, and what a user may have to say about it."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, field_validator

from fastobs.arrays import Array, Shape
from fastobs.errors import InputError, unknown_name
from fastobs.settings import OneOrMore, Settings


class ReadOptions(Settings):
    """What a file may not say about itself."""

    axis: Literal["first", "last"] | None = None
    key: str | None = None
    shape: Annotated[tuple[Annotated[int, Field(ge=1)], ...], OneOrMore] | None = None
    dtype: Any = None
    series: Annotated[tuple[int, ...], OneOrMore] | None = None
    volumes: bool = False

    @field_validator("dtype")
    @classmethod
    def _check_dtype(cls, name: Any) -> Any:
        try:
            if name is None or np.dtype(name).kind in "iuf":
                return name
        except (TypeError, SyntaxError):
            pass
        raise ValueError(f"expected a type such as int16, float32 or >i2, got {name!r}")


@dataclass(frozen=True)
class Stored:
    """`fetch` takes a tuple of slices that may end with `...`, and returns that part."""

    path: Path
    shape: Shape
    fetch: Callable[[tuple[Any, ...]], Array]
    # Whether the format fixes the order (slice, row, column), leaves it to custom, or is MATLAB's.
    order: Literal["fixed", "custom", "matlab"] = "fixed"
    # The whole array, if it is mapped or in memory already.
    array: Array | None = None

    @classmethod
    def of(cls, path: Path, array: Array, order: Any) -> "Stored":
        return cls(path, array.shape, array.__getitem__, order, array)


@contextmanager
def reading(path: Path, *failures: type[Exception]) -> Iterator[None]:
    """Turn a library's complaints about a file into one line."""
    failures += (OSError, EOFError, ValueError)
    try:
        yield
    except (InputError, PermissionError):
        raise
    except failures as error:
        raise damaged(path) from error


def damaged(path: Path) -> InputError:
    return InputError(f"{path} is cut off, damaged or not an image file; copy or write it again")


def choose_array(path: Path, arrays: Iterable[tuple[str, Shape]], key: str | None) -> str:
    """The name of the array asked for, or of the only one that could hold images."""
    names = [name for name, shape in arrays if len(shape) >= 2 and math.prod(shape) > max(shape)]
    if key is not None:
        if key.strip("/") not in names:
            raise unknown_name(f"array in {path}", key, names)
        return key.strip("/")
    if len(names) != 1:
        raise InputError(
            f"{path} holds {', '.join(names[:12])}; choose one with --key"
            if names
            else f"{path} holds no array of images; save them as one, not as a list or as cells"
        )
    return names[0]
