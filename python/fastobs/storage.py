"""The HDF5 container of data sets and models: a kind, a format version, JSON and arrays."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from fastobs.errors import InputError
from fastobs.files import PathLike
from fastobs.named import reading_stored
from fastobs.version import __version__

FORMAT_VERSION = 1


def write_contents(file: h5py.File, kind: str, contents: dict[str, Any]) -> None:
    """Store plain data as JSON in /contents; each array goes to /arrays and leaves its name."""
    arrays = file.create_group("arrays")

    def store(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray):
            raise InputError(f"a {type(value).__name__} cannot be saved; use numbers and arrays")
        name = str(len(arrays))
        arrays.create_dataset(name, data=value, fletcher32=value.ndim > 0 and value.size > 0)
        return {"$array": name}

    file.attrs.update(format=f"fastobs-{kind}", format_version=FORMAT_VERSION, fastobs=__version__)
    file["contents"] = json.dumps(contents, default=store)


def read_contents(file: h5py.File, kind: str) -> dict[str, Any]:
    """The inverse of `write_contents`."""
    found = file.attrs.get("format")
    if found != f"fastobs-{kind}":
        holds = f"holds {found}" if found else "was not written by fastobs"
        raise InputError(f"{file.filename} {holds}, not fastobs-{kind}; check the file's name")
    if (version := file.attrs["format_version"]) > FORMAT_VERSION:
        raise InputError(f"{file.filename} has format version {version}; upgrade fastobs")

    def load(item: dict[str, Any]) -> Any:
        return file["arrays"][item["$array"]][...] if "$array" in item else item

    contents: dict[str, Any] = json.loads(file["contents"][()], object_hook=load)
    return contents


@contextmanager
def open_hdf5(path: PathLike) -> Iterator[h5py.File]:
    """Open a file to read; whatever damage shows while it is open becomes a clear error."""
    if not Path(path).is_file():
        raise InputError(f"{path} is not a file; check the path")
    try:
        with h5py.File(path, "r") as file, reading_stored():
            yield file
    except (OSError, KeyError, json.JSONDecodeError, UnicodeDecodeError) as error:
        raise InputError(
            f"{path} is cut off, damaged or not HDF5 ({error}); copy or write it again"
        ) from error
