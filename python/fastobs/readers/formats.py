"""Which reader a file takes, and the formats that NumPy reads."""

import math
import pkgutil
import zipfile
import zlib
from pathlib import Path

import numpy as np

from fastobs.arrays import format_shape
from fastobs.errors import InputError
from fastobs.readers.stored import ReadOptions, Stored, choose_array, reading

_SUFFIXES = {
    "NumPy": ".npy",
    "NumPy archive": ".npz",
    "HDF5": ".h5 .hdf5 .hdf .he5",
    "MATLAB": ".mat",
    "raw": ".raw .bin .dat .img .zraw",
    "MetaImage": ".mhd .mha",
    "NIfTI": ".nii .nii.gz .hdr",
    "NRRD": ".nrrd .nhdr",
    "TIFF": ".tif .tiff",
    "PNG": ".png",
    "JPEG": ".jpg .jpeg",
    "BMP": ".bmp",
    "DICOM": ".dcm .dicom .ima",
}
_READERS = {
    "NumPy": f"{__name__}:_open_npy",
    "NumPy archive": f"{__name__}:_open_npz",
    "raw": f"{__name__}:_open_raw",
    "HDF5": "fastobs.readers.hdf5:open_hdf5_array",
    "MATLAB": "fastobs.readers.matlab:open_matlab",
}


def format_of(path: Path) -> str | None:
    """The format that a file's name gives; DICOM files often have no suffix, but a mark."""
    name = path.name.lower()
    found = next((f for f, ends in _SUFFIXES.items() if name.endswith(tuple(ends.split()))), None)
    if found in (None, "raw"):
        with path.open("rb") as file:
            if file.read(132)[128:] == b"DICM":
                return "DICOM"
    return found


def _open_npy(path: Path, options: ReadOptions) -> Stored:
    with reading(path):
        return Stored.of(path, np.asarray(np.lib.format.open_memmap(path, "r")), "custom")


def _open_npz(path: Path, options: ReadOptions) -> Stored:
    with reading(path, zipfile.BadZipFile, zlib.error), path.open("rb") as file:
        arrays = dict(np.load(file)) if options.key is None else np.load(file)
        if options.key in arrays:  # the others need not be unpacked
            return Stored.of(path, arrays[options.key], "custom")
        name = choose_array(path, ((n, a.shape) for n, a in arrays.items()), options.key)
        return Stored.of(path, arrays[name], "custom")


def _open_raw(path: Path, options: ReadOptions) -> Stored:
    if options.shape is None or options.dtype is None:
        raise InputError(
            f"{path} does not say what it holds; give its header file, or for raw pixels "
            "--shape ROWS,COLUMNS and --dtype"
        )
    dtype, size = np.dtype(options.dtype), path.stat().st_size
    count, left = divmod(size, math.prod(options.shape) * dtype.itemsize)
    if left or not count:
        raise InputError(
            f"{path} has {size:,} bytes, which is not a whole number of {dtype} images of "
            f"{format_shape(options.shape)}; check --shape and --dtype, and that it is not cut off"
        )
    shape = options.shape if count == 1 else (count, *options.shape)
    return Stored.of(path, np.asarray(np.memmap(path, dtype, "r", shape=shape)), "fixed")


def open_file(path: Path, options: ReadOptions) -> Stored:
    """Open one file. A format without a reader of its own goes to SimpleITK."""
    kind = format_of(path) or ("raw" if options.shape or options.dtype else "")
    reader = pkgutil.resolve_name(_READERS.get(kind, "fastobs.readers.itk:open_itk"))
    stored: Stored = reader(path, options)
    return stored
