"""Measured curves against frequency, such as an MTF or a noise power spectrum."""

import os
from collections.abc import Sequence
from functools import partial, reduce
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import PlainValidator

from fastobs.arrays import Array, as_finite, format_shape
from fastobs.named import named_file

_FREQUENCY = ("frequency", "freq", "f", "spatial frequency")
_TABLES = (".csv", ".tsv", ".txt")


def radial(frequencies: Sequence[Array]) -> Array:
    """The length of the frequency, on the grid of these frequencies along each axis."""
    return np.asarray(np.sqrt(reduce(np.add.outer, map(np.square, frequencies))))


def _read(path: Path, headers: Sequence[str]) -> Any:
    from fastobs.readers import read_array
    from fastobs.tables import read_table

    if path.suffix.lower() not in _TABLES or not path.is_file():
        return read_array(path)
    table = read_table(path, {"frequency": _FREQUENCY, headers[0]: headers})
    return np.column_stack([table.numbers("frequency"), table.numbers(headers[0])])


def _as_curve(headers: Sequence[str], value: Any) -> Array:
    if isinstance(value, str | os.PathLike):
        value = _read(named_file(value), headers)
    curve = as_finite(value, "the curve")
    if curve.ndim != 2 or curve.shape[1] != 2 or len(curve) < 2:
        raise ValueError(
            f"expected two or more rows of [frequency, {headers[0]}], "
            f"got {format_shape(curve.shape)}"
        )
    curve = curve[np.argsort(curve[:, 0])]
    if (curve < 0).any():
        raise ValueError(f"found {curve.min():g}; give frequencies and {headers[0]} of 0 or more")
    if not np.diff(curve[:, 0]).all():
        raise ValueError("a frequency comes twice; give one value for each")
    if not curve[:, 1].any():
        raise ValueError(f"every {headers[0]} is 0; check the columns")
    curve.flags.writeable = False
    return curve


def curve_of(*headers: str) -> PlainValidator:
    """Lets an option take rows of [frequency, value], or a table with one of these headers."""
    return PlainValidator(partial(_as_curve, headers))


def check_units(curve: Array, pixel_size: float) -> None:
    """Refuse a curve whose frequencies are plainly not in cycles per unit of `pixel_size`."""
    last = curve[-1, 0] * pixel_size
    if not 0.02 <= last <= 2.5:
        raise ValueError(
            f"the curve ends at {last:.3g} cycles per pixel, far from Nyquist's 0.5; "
            "set pixel_size in the unit of its frequencies, such as mm for cycles per mm"
        )
