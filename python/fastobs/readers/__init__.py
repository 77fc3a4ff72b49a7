"""Users' image files, as arrays that are read when they are needed."""

from pathlib import Path

from fastobs.arrays import Array
from fastobs.errors import InputError
from fastobs.files import PathLike
from fastobs.readers.formats import open_file
from fastobs.readers.stored import ReadOptions


def read_array(path: PathLike) -> Array:
    """The one array in a file, with the axes that its own program shows. Mapped if it can be."""
    if not Path(path).is_file():
        raise InputError(f"{path} is not a file; check the path")
    return open_file(Path(path), ReadOptions()).fetch((...,))
