"""Users' files as image sets."""

from fastobs.files import PathLike
from fastobs.images.sets import ImageSet, as_images
from fastobs.readers import read_array


def open_images(path: PathLike) -> ImageSet:
    """Open a stack of images, the first axis counting them. A 2-D file is one image."""
    array = read_array(path)
    return as_images(array[None] if array.ndim == 2 else array, str(path))
