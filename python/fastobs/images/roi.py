"""Regions of interest."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fastobs.arrays import Array, Shape, format_shape
from fastobs.compute import active_backend
from fastobs.errors import InputError, located
from fastobs.images.sets import Images, ImageSet, as_images


def _whole_numbers(value: int | Sequence[int], what: str) -> Shape:
    numbers = np.atleast_1d(value)
    if numbers.ndim != 1 or numbers.dtype.kind not in "iuf" or np.any(numbers % 1 != 0):
        raise InputError(f"{what}: expected whole numbers of pixels, got {value!r}")
    return tuple(int(number) for number in numbers)


@dataclass(frozen=True)
class Roi:
    """A box. Along each axis it starts at center - size // 2, counted from 0."""

    center: Shape
    size: Shape

    @classmethod
    def within(cls, shape: Shape, center: Sequence[int] | None, size: int | Sequence[int]) -> "Roi":
        """Check a box against an image's shape. Without a centre it is in the middle."""
        sides = _whole_numbers(size, "size")
        sides = sides * len(shape) if len(sides) == 1 else sides
        middle = tuple((n - k) // 2 + k // 2 for n, k in zip(shape, sides, strict=False))
        roi = cls(middle if center is None else _whole_numbers(center, "center"), sides)
        if not len(roi.center) == len(sides) == len(shape) or min(sides) < 1:
            raise InputError(
                f"images of {format_shape(shape)} need {len(shape)} numbers for the center and 1 "
                f"or {len(shape)} positive ones for the size, got {roi.center} and {size}"
            )
        if any(cut.start < 0 or cut.stop > n for cut, n in zip(roi.slices, shape, strict=True)):
            raise InputError(
                f"an ROI of {format_shape(sides)} at {roi.center} runs off the edge of images of "
                f"{format_shape(shape)}; move it or make it smaller"
            )
        return roi

    @property
    def corner(self) -> Array:
        return np.subtract(self.center, np.floor_divide(self.size, 2))

    @property
    def slices(self) -> tuple[slice, ...]:
        starts = self.corner.tolist()
        return tuple(slice(at, at + side) for at, side in zip(starts, self.size, strict=True))


class CroppedImages(ImageSet):
    """The same box from each image of another set."""

    def __init__(self, source: ImageSet, roi: Roi) -> None:
        self.described_like(source)
        self.source, self.image_shape, self.on_gpu = source, roi.size, source.on_gpu
        self._box = (slice(None), *roi.slices)
        # A box within a box is remembered by its place in the whole image.
        corner = source.roi.corner if source.roi else 0
        self.roi = Roi(tuple(np.add(roi.center, corner).tolist()), roi.size)

    def __len__(self) -> int:
        return len(self.source)

    def read(self, start: int, stop: int) -> Array:
        backend = active_backend()
        step = max(1, backend.block_pixels // self.source.read_pixels)
        if self.source.is_resident or stop - start <= step:
            return self.source.read(start, stop)[self._box]
        # Copying each box lets go of the whole images around it.
        parts = [self.read(at, min(at + step, stop)).copy() for at in range(start, stop, step)]
        return backend.xp.concatenate([backend.asarray(part) for part in parts])  # type: ignore[no-any-return]


def roi_in(shape: Shape, images: ImageSet, what: str = "the task's images") -> Roi:
    """Where these images lie in something of this shape, such as a task: all of it, or a box."""
    if shape == images.image_shape:
        return Roi.within(shape, None, shape)
    whole = images.origin.task.shape if images.origin and images.roi else images.image_shape
    if images.roi and (whole == shape or not images.origin):
        with located(what):
            return Roi.within(shape, images.roi.center, images.roi.size)
    raise InputError(
        f"{what}: expected {format_shape(whole)} like these images, got {format_shape(shape)}; "
        "give what belongs to them"
    )


def crop(
    images: Images, center: Sequence[int] | None = None, size: int | Sequence[int] | None = None
) -> ImageSet:
    """Cut the same ROI from each image. An observer that is fitted to these remembers it."""
    source = as_images(images)
    if size is None:
        if center is not None:
            raise InputError("an ROI with a center needs a size too")
        return source
    return CroppedImages(source, Roi.within(source.image_shape, center, size))
