"""The image-set interface, and sets that are arrays or parts of other sets."""

import dataclasses
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from fastobs.arrays import Array, Shape, as_real_array, format_shape, is_on_gpu
from fastobs.compute import active_backend, using
from fastobs.errors import InputError
from fastobs.tasks.base import Task

if TYPE_CHECKING:
    from fastobs.images.roi import Roi

_MOST_IMAGES_IN_BLOCK = 2**15


@dataclass(frozen=True)
class Origin:
    """The recipe of simulated images: consecutive indices, from `first`, of one class."""

    task: Task
    seed: int
    label: int
    first: int = 0
    noise: bool = True


class ImageSet(ABC):
    """Images of one shape, read in blocks. A subclass gives a length, a shape and `read`."""

    image_shape: Shape
    origin: Origin | None = None
    roi: "Roi | None" = None  # where these images were cut from larger ones
    groups: Array | None = None  # each image's scan or patient; a split keeps a group together
    on_gpu: bool = False

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def read(self, start: int, stop: int) -> Array:
        """Images start to stop - 1, (count, *image_shape), in any real type, on either device."""

    @property
    def pixels(self) -> int:
        return math.prod(self.image_shape)

    @property
    def read_pixels(self) -> int:
        """The pixels that reading one image holds in memory."""
        return self.pixels

    @property
    def is_resident(self) -> bool:
        """Whether the active device's kernels read these images where they lie."""
        return False

    def blocks(self, at_least: int = 1) -> Iterator[Array]:
        """Yield all the images as blocks (count, pixels) on the active device."""
        backend = active_backend()
        budget = backend.block_pixels * (16 if self.is_resident else 1)
        most = max(_MOST_IMAGES_IN_BLOCK, backend.block_pixels // 128)  # a GPU waits on each block
        step = min(max(at_least, budget // self.pixels), most)
        for start in range(0, len(self), step):
            yield backend.as_block(self.read(start, min(start + step, len(self))))

    def to_array(self) -> Array:
        """All the images as one array (count, *image_shape) on the active device."""
        backend = active_backend()
        if self.is_resident:
            return self.read(0, len(self))
        out, done = None, 0
        for block in self.blocks():
            if out is None or not np.can_cast(block.dtype, out.dtype):
                dtype = block.dtype if out is None else np.result_type(block.dtype, out.dtype)
                size = len(self) * self.pixels * dtype.itemsize
                backend.require_memory(size, f"holding {len(self):,} images", "use fewer")
                shape = (len(self), self.pixels)
                out = backend.xp.empty(shape, dtype) if out is None else out.astype(dtype)
            out[done : done + len(block)] = block
            done += len(block)
        images: Array = backend.xp.empty(0) if out is None else out
        return images.reshape(len(self), *self.image_shape)

    def cached(self) -> "ImageSet":
        """The same images, held on the device if they easily fit: for work of many passes."""
        size = 8 * len(self) * self.pixels
        if self.is_resident or (size > 2**26 and 2 * size > active_backend().available_memory()):
            return self
        return ArrayImages(self.to_array()).described_like(self)

    def described_like(self, other: "ImageSet") -> "ImageSet":
        """Take over another set's origin, ROI and groups, and return this set."""
        self.origin, self.roi, self.groups = other.origin, other.roi, other.groups
        return self

    def __getitem__(self, which: slice | ArrayLike) -> "ImageSet":
        """A subset, by a slice, indices or a mask. Nothing is read."""
        if isinstance(which, slice):
            return Subset(self, range(len(self))[which])
        indices, count = np.asarray(which), len(self)
        if indices.dtype == bool and indices.shape == (count,):
            return Subset(self, np.flatnonzero(indices))
        if indices.ndim != 1 or (indices.size and indices.dtype.kind not in "iu"):
            raise TypeError(
                "an image set takes a slice, a list of indices or a mask; to_array() gives pixels"
            )
        if ((indices < -count) | (indices >= count)).any():
            raise IndexError(f"an index is outside the {count:,} images")
        return Subset(self, indices.astype(np.intp) % max(count, 1))

    def take(self, indices: Array) -> Array:
        """The images at any indices, (count, *image_shape), by reading each consecutive run."""
        backend = active_backend()
        runs = np.split(indices, np.flatnonzero(np.diff(indices) != 1) + 1)
        parts = [backend.asarray(self.read(int(run[0]), int(run[-1]) + 1)) for run in runs]
        return backend.xp.concatenate(parts)  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        return f"<{len(self):,} images of {format_shape(self.image_shape)}>"


class ArrayImages(ImageSet):
    """An array (count, *image_shape) in memory, mapped from a file, or on the GPU."""

    def __init__(self, array: Array) -> None:
        self.array, self.image_shape, self.on_gpu = array, array.shape[1:], is_on_gpu(array)

    def __len__(self) -> int:
        return len(self.array)

    def read(self, start: int, stop: int) -> Array:
        return self.array[start:stop]

    def take(self, indices: Array) -> Array:
        return self.array[indices]

    @property
    def is_resident(self) -> bool:
        return active_backend().takes_directly(self.array)


class Subset(ImageSet):
    """Some images of another set."""

    def __init__(self, source: ImageSet, indices: range | Array) -> None:
        self.source, self.indices = source, indices
        self.image_shape, self.roi, self.on_gpu = source.image_shape, source.roi, source.on_gpu
        self._first = indices.start if isinstance(indices, range) and indices.step == 1 else None
        if source.groups is not None:
            self.groups = source.groups[np.asarray(indices, np.intp)]
        if source.origin and self._first is not None:
            self.origin = dataclasses.replace(
                source.origin, first=source.origin.first + self._first
            )

    def __len__(self) -> int:
        return len(self.indices)

    def read(self, start: int, stop: int) -> Array:
        if self._first is None:
            return self.source.take(np.asarray(self.indices[start:stop]))
        return self.source.read(self._first + start, self._first + min(stop, len(self)))

    def take(self, indices: Array) -> Array:
        if self._first is None:
            return self.source.take(np.asarray(self.indices)[indices])
        return self.source.take(self._first + indices)

    @property
    def read_pixels(self) -> int:
        return self.source.read_pixels

    @property
    def is_resident(self) -> bool:
        return self._first is not None and self.source.is_resident


Images = ImageSet | ArrayLike


def as_images(images: Any, what: str = "images", *, least: int = 1) -> ImageSet:
    """View an array, a tensor or a list of images as a set, and check that it has `least`."""
    if not isinstance(images, ImageSet):
        array = as_real_array(images, what)
        if array.ndim < 2 or 0 in array.shape[1:]:
            raise InputError(
                f"{what}: expected a stack (count, rows, columns), got {format_shape(array.shape)}"
            )
        images = ArrayImages(array)
    if len(images) < least:
        raise InputError(f"{what}: expected at least {least} images, got {len(images)}")
    return images  # type: ignore[no-any-return]


def as_pair(absent: Images, present: Images, role: str = "") -> tuple[ImageSet, ImageSet]:
    """Check the two classes: at least two images each, of one shape."""
    first = as_images(absent, f"absent {role} images".replace("  ", " "), least=2)
    second = as_images(present, f"present {role} images".replace("  ", " "), least=2)
    if first.image_shape != second.image_shape:
        raise InputError(
            f"absent images are {format_shape(first.image_shape)} and present ones "
            f"{format_shape(second.image_shape)}; crop them to one shape"
        )
    return first, second


def on_device(device: str | None, *sets: ImageSet) -> AbstractContextManager[None]:
    """Work on the device that was asked for, else on the GPU if images lie there."""
    return using(device=device or ("cuda" if any(images.on_gpu for images in sets) else None))
