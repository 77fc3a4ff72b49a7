"""Checks of the arguments that the ROC functions share."""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastobs.errors import InputError, unknown_name

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.intp]


def as_finite(values: ArrayLike, name: str) -> Floats:
    """Return real, finite numbers as floats. float32 is kept, since it sorts twice as fast."""
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise InputError(f"expected real numbers as {name}, got {array.dtype}; convert them")
    if np.ma.is_masked(values):
        raise InputError(f"some {name} are masked; remove them first")
    if array.dtype != np.float32:
        array = array.astype(np.float64, copy=False)
    if not np.isfinite(array).all():
        position = np.argwhere(~np.isfinite(array))[0]
        raise InputError(
            f"the {name} hold {array[tuple(position)]} at index {position.tolist()}; "
            "correct or remove it"
        )
    return array


def as_scores(absent: ArrayLike, present: ArrayLike, *, least: int = 2) -> tuple[Floats, Floats]:
    """Return both classes' scores as vectors of one type, each with `least` entries or more."""
    classes = []
    for name, values in (("absent", absent), ("present", present)):
        scores = as_finite(values, f"{name} scores")
        if scores.ndim != 1 and scores.shape[1:] != (1,):
            raise InputError(
                f"expected one score for each {name} case, got shape {scores.shape}; pass a vector"
            )
        if scores.size < least:
            raise InputError(f"expected {least} or more {name} scores, got {scores.size}; add some")
        classes.append(scores.reshape(-1))
    dtype = np.result_type(*classes)
    return classes[0].astype(dtype, copy=False), classes[1].astype(dtype, copy=False)


def check_fraction(name: str, value: float, example: float = 0.95) -> None:
    if not 0 < value < 1:
        raise InputError(f"{name} is {value}; give a number between 0 and 1, such as {example}")


def check_choice(kind: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        raise unknown_name(kind, name, known)
