"""Array types, and the one place where users' arrays are coerced and checked."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastobs.errors import InputError, import_extra

# A NumPy array, or on the GPU a CuPy array, which has the same interface.
Array = NDArray[Any]
Shape = tuple[int, ...]

LABELS = ("absent", "present")


def format_shape(shape: Shape) -> str:
    return " x ".join(map(str, shape)) or "a single number"


def is_on_gpu(value: object) -> bool:
    """Whether this is a CuPy array or a CUDA tensor."""
    return getattr(value, "is_cuda", False) or hasattr(value, "__cuda_array_interface__")


def as_real_array(value: Any, what: str) -> Array:
    """View a NumPy or CuPy array, a tensor or a nested list as real numbers, where they lie."""
    if hasattr(value, "detach"):
        value = value.detach()
        if str(value.dtype) == "torch.bfloat16":  # which NumPy lacks
            value = value.float()
    if np.ma.is_masked(value):
        raise InputError(f"{what}: some values are masked; fill them or crop them away")
    array: Array
    if is_on_gpu(value):
        array = import_extra("cupy", "cuda13", "a CUDA tensor").from_dlpack(value)
    else:
        try:
            array = np.asarray(value)
        except ValueError as error:
            raise InputError(f"{what}: the items differ in shape; make them equal") from error
    if array.dtype.kind not in "biuf":
        raise InputError(f"{what}: expected real numbers, got {array.dtype}")
    return array


def to_host(array: Any) -> Array:
    """Return a NumPy array, copying from the GPU if need be."""
    return np.asarray(array.get() if is_on_gpu(array) else array)


def as_finite(value: Any, what: str, shape: Shape | None = None) -> Array:
    """Return a float64 copy on the host, refusing NaN, infinity and a wrong shape."""
    array = to_host(as_real_array(value, what)).astype(np.float64, order="C")
    if shape is not None and array.shape != shape:
        raise InputError(f"{what}: expected {format_shape(shape)}, got {format_shape(array.shape)}")
    if not np.isfinite(array).all():
        raise InputError(f"{what}: found NaN or infinity; remove or replace those values")
    return array


def center_of(shape: Shape, center: tuple[float, ...] | None = None) -> tuple[float, ...]:
    """Check that a place is inside the image; by default it is (n - 1)/2 on each axis."""
    if center is None:
        return tuple((side - 1) / 2 for side in shape)
    if len(center) != len(shape) or not all(
        -0.5 <= place <= side - 0.5 for place, side in zip(center, shape, strict=True)
    ):
        raise InputError(f"center {center} is not inside an image of {format_shape(shape)}")
    return center


def offsets_from(shape: Shape, center: tuple[float, ...] | None = None) -> list[Array]:
    """Each axis's pixel coordinates relative to `center`, shaped to broadcast."""
    axes = np.indices(shape, sparse=True)
    return [axis - place for axis, place in zip(axes, center_of(shape, center), strict=True)]
