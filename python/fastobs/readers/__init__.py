"""Users' image files, as arrays."""

from pathlib import Path

import numpy as np

from fastobs.arrays import Array
from fastobs.errors import InputError
from fastobs.files import PathLike


def read_array(path: PathLike) -> Array:
    """Read a .npy file (mapped, not loaded) or any file that SimpleITK reads."""
    if not Path(path).is_file():
        raise InputError(f"{path} is not a file; check the path")
    try:
        if Path(path).suffix.lower() == ".npy":
            return np.asarray(np.load(path, mmap_mode="r"))
        import SimpleITK

        return np.asarray(SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(str(path))))
    except (ValueError, EOFError, RuntimeError) as error:
        raise InputError(f"{path} is cut off, damaged or not an image; write it again") from error
