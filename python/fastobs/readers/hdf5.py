"""Arrays in anyone's HDF5 file."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np

from fastobs.arrays import Array
from fastobs.errors import InputError
from fastobs.readers.stored import ReadOptions, Stored, choose_array
from fastobs.storage import open_hdf5


def stored_dataset(data: Any) -> Stored:
    """A data set: mapped into memory if it is contiguous, else read a part at a time."""
    path, name = Path(data.file.filename).absolute(), data.name
    if not isinstance(data, h5py.Dataset) or data.ndim < 2 or data.dtype.kind not in "biuf":
        raise InputError(f"{name} in {path} is not an array of real images")
    if data.external or data.is_virtual:
        raise InputError(f"{name} in {path} keeps its pixels in other files; give those instead")
    if data.id.get_storage_size() == 0:
        raise InputError(f"{name} in {path} was never filled; write it again")
    if (offset := data.id.get_offset()) is not None:
        mapped = np.memmap(path, data.dtype, "r", offset, data.shape)
        return Stored.of(path, np.asarray(mapped), "custom")

    def fetch(index: tuple[Any, ...]) -> Array:
        with open_hdf5(path) as file:
            return np.asarray(file[name][index])

    return Stored(path, data.shape, fetch, "custom")


def open_hdf5_array(path: Path, options: ReadOptions) -> Stored:
    arrays = {}

    def note(name: str, item: Any) -> None:
        is_numbers = isinstance(item, h5py.Dataset) and item.dtype.kind in "biuf" and item.shape
        # MATLAB keeps text as numbers, and the contents of cell arrays under #refs#.
        if is_numbers and item.attrs.get("MATLAB_class") != b"char" and not name.startswith("#"):
            arrays[name] = item.shape

    with open_hdf5(path) as file:
        file.visititems(note)
        return stored_dataset(file[choose_array(path, arrays.items(), options.key)])
