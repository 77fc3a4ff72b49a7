"""Image sets whose pixels stay in their files."""

import bisect
import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from fastobs.arrays import Array, Shape, as_real_array, format_shape
from fastobs.errors import InputError
from fastobs.images.sets import ArrayImages, ImageSet
from fastobs.readers.stored import ReadOptions, Stored


class FetchedImages(ImageSet):
    """Images that a function reads."""

    def __init__(self, count: int, shape: Shape, fetch: Callable[[int, int], Array]) -> None:
        self._count, self.image_shape, self._fetch = count, shape, fetch

    def __len__(self) -> int:
        return self._count

    def read(self, start: int, stop: int) -> Array:
        return self._fetch(start, stop)


def joined(counts: list[int], shape: Shape, part: Callable[[int], ImageSet]) -> ImageSet:
    """One set after another. Each is opened to be read, and only the last stays open."""
    starts, opened = [0, *itertools.accumulate(counts)], functools.lru_cache(maxsize=1)(part)

    def fetch(start: int, stop: int) -> Array:
        indices = range(bisect.bisect_right(starts, start) - 1, bisect.bisect_left(starts, stop))
        pieces = [
            # A copy lets go of a mapped file, of which only so many can be open.
            np.array(opened(i).read(max(start - starts[i], 0), min(stop - starts[i], counts[i])))
            for i in indices
        ]
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)

    return FetchedImages(starts[-1], shape, fetch)


def as_stack(stored: Stored) -> ImageSet:
    """An array whose first axis is known to count the images."""
    if stored.array is not None:
        return ArrayImages(stored.array)
    count, *sides = stored.shape
    return FetchedImages(count, tuple(sides), lambda *ends: stored.fetch((slice(*ends), ...)))


def _looks_reversed(shape: Shape) -> bool:
    """Whether the first two axes look more like an image's sides than the last two do."""
    if len(shape) == 4 and shape[3] <= 4:  # colour channels
        return False
    front, back = (max(sides) / min(sides) for sides in (shape[:2], shape[-2:]))
    return front < back and (front == 1 or back > 2)


def _counts_last(stored: Stored, options: ReadOptions) -> bool:
    """Whether the last axis counts the images. Where it might, the user has to say."""
    shape = stored.shape
    if stored.order == "fixed" or options.axis:
        return stored.order != "fixed" and options.axis == "last"
    if stored.order == "matlab" or _looks_reversed(shape):
        raise InputError(
            f"{stored.path} holds {format_shape(shape)}, and either end could count the images; "
            "say which with --axis first or --axis last"
        )
    return False


def stored_images(stored: Stored, options: ReadOptions) -> ImageSet:
    """One image from a 2-D array, a stack from a 3-D one, or volumes from a 4-D one."""
    path, shape = stored.path, stored.shape
    if not 2 <= len(shape) <= 4 or 0 in shape:
        raise InputError(f"{path} holds {format_shape(shape)}; expected images or volumes")
    if len(shape) == 2:
        return FetchedImages(
            1, shape, lambda *_: as_real_array(stored.fetch((...,)), str(path))[None]
        )
    last = _counts_last(stored, options)
    # MATLAB's volumes are (row, column, slice), and its stacks of them add an axis after that.
    axes = [*range(len(shape) - 1, 1, -1), 0, 1] if last else list(range(len(shape)))
    count, *sides = (shape[axis] for axis in axes)
    if len(sides) == 3 and not options.volumes:
        if 1 in (sides[0], sides[2]):  # a single colour channel, as torch and Keras keep it
            sides.pop(0 if sides[0] == 1 else 2)
        elif sides[2] in (3, 4):
            raise InputError(
                f"{path} holds {format_shape(shape)}, which looks like colour images; save grey "
                "values, or pass --volumes if they are volumes"
            )

    def arranged(array: Array) -> Array:
        return as_real_array(array, str(path)).transpose(axes).reshape(-1, *sides)

    def fetch(index: tuple[Any, ...]) -> Array:
        return arranged(stored.fetch(index[::-1] if last else index))

    whole = None if stored.array is None else arranged(stored.array)
    return as_stack(Stored(path, (count, *sides), fetch, array=whole))


class Volumes(ImageSet):
    """Each run of so many slices as one volume."""

    def __init__(self, slices: ImageSet, depth: int) -> None:
        self.slices, self.on_gpu = slices, slices.on_gpu
        self.image_shape = (depth, *slices.image_shape)

    def __len__(self) -> int:
        return len(self.slices) // self.image_shape[0]

    def read(self, start: int, stop: int) -> Array:
        depth = self.image_shape[0]
        return self.slices.read(start * depth, stop * depth).reshape(-1, *self.image_shape)
