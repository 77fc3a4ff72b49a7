"""MATLAB files, with the axes in the order that MATLAB shows."""

import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.io

from fastobs.arrays import Array
from fastobs.readers.hdf5 import open_hdf5_array
from fastobs.readers.stored import ReadOptions, Stored, choose_array, reading


def _numeric_arrays(variables: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Array]]:
    for name, value in variables.items():
        if isinstance(value, dict):
            yield from _numeric_arrays(value, f"{prefix}{name}/")
        elif isinstance(value, np.ndarray) and value.dtype.kind in "biufc":
            yield prefix + name, value


def open_matlab(path: Path, options: ReadOptions) -> Stored:
    key = options.key and options.key.replace(".", "/")  # a structure's field
    if not h5py.is_hdf5(path):
        with reading(path, scipy.io.matlab.MatReadError, zlib.error, IndexError, TypeError):
            arrays = dict(_numeric_arrays(scipy.io.loadmat(path, simplify_cells=True)))
        name = choose_array(path, ((name, array.shape) for name, array in arrays.items()), key)
        return Stored.of(path, arrays[name], "matlab")
    # Version 7.3 is HDF5 with the axes reversed.
    stored = open_hdf5_array(path, options.replace(key=key))
    if stored.array is not None:
        return Stored.of(path, stored.array.T, "matlab")
    return Stored(path, stored.shape[::-1], lambda index: stored.fetch(index[::-1]).T, "matlab")
