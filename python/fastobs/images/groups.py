"""The scans that two classes' images came from."""

import numpy as np

from fastobs.arrays import LABELS, Array
from fastobs.errors import InputError
from fastobs.images.sets import ImageSet


def groups_of(absent: ImageSet, present: ImageSet) -> tuple[Array, Array] | None:
    """Each image's group, if either class has any. In a class without, each image is its own."""
    if absent.groups is not None and present.groups is not None:
        return absent.groups, present.groups
    if absent.groups is None and present.groups is None:
        return None
    first, second = (
        np.arange(len(images))
        if images.groups is None
        else np.unique(images.groups, return_inverse=True)[1]
        for images in (absent, present)
    )
    return first, second + len(first)


def consecutive_groups(absent: ImageSet, present: ImageSet, size: int) -> tuple[Array, Array]:
    """Number each run of `size` images as one scan. The classes share none."""
    for label, images in zip(LABELS, (absent, present), strict=True):
        if size < 1 or len(images) % size:
            raise InputError(
                f"the {len(images)} {label} images do not divide into scans of {size}; correct it"
            )
    return np.arange(len(absent)) // size, len(absent) + np.arange(len(present)) // size
