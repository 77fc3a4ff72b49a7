"""The real Fourier basis, and circular filters, on blocks of images."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from fastobs.arrays import Array, Shape
from fastobs.compute.backend import real_type
from fastobs.compute.context import active_backend, thread_count


def _workers() -> dict[str, int]:
    return {"workers": thread_count()} if active_backend().name == "cpu" else {}


def _half_spectra(block: Array, shape: Shape) -> Array:
    images = block.astype(real_type(block.dtype), copy=False).reshape(-1, *shape)
    axes = tuple(range(1, images.ndim))
    spectra: Array = active_backend().fft.rfftn(images, axes=axes, norm="ortho", **_workers())
    return spectra


@functools.lru_cache(maxsize=4)
def _places_in_half(shape: Shape) -> tuple[Array, Array]:
    """Where each frequency or else its negative lies in a half spectrum, and which it is."""
    frequencies = np.indices(shape).reshape(len(shape), -1)
    signs = np.where(frequencies[-1] > shape[-1] // 2, -1, 1)
    half = (*shape[:-1], shape[-1] // 2 + 1)
    places = np.ravel_multi_index(tuple(signs * frequencies % np.c_[list(shape)]), half)
    return places, signs.astype(np.float32)


def hartley(block: Array, shape: Shape, frequencies: Array | None = None) -> Array:
    """Each image's coefficients of cos + sin at some flat frequency indices, by default all.

    The transform is orthonormal and its own inverse, and makes a circulant covariance diagonal.
    """
    backend, chosen = active_backend(), slice(None) if frequencies is None else frequencies
    places, signs = (backend.asarray(table[chosen]) for table in _places_in_half(shape))
    values = _half_spectra(block, shape).reshape(len(block), -1).take(places, axis=1)
    coefficients: Array = values.real - signs * values.imag
    return coefficients


def filter_axes(block: Array, gains: Sequence[Array]) -> Array:
    """Filter circularly along each axis, with an even gain for each of its frequencies."""
    backend, shape = active_backend(), tuple(map(len, gains))
    gain = functools.reduce(np.multiply.outer, gains)[..., : shape[-1] // 2 + 1]
    spectra = _half_spectra(block, shape)
    spectra *= backend.asarray(gain, np.float32)
    axes = tuple(range(1, spectra.ndim))
    images: Array = backend.fft.irfftn(spectra, shape, axes=axes, norm="ortho", **_workers())
    return images.reshape(-1, math.prod(shape))
