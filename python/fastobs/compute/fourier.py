"""The Hartley transform of blocks of images: the Fourier transform in the real basis cos + sin.

It is orthonormal and its own inverse, and makes every circulant covariance diagonal.
"""

import functools

import numpy as np

from fastobs._core import fourier
from fastobs.arrays import Array, Shape, to_host
from fastobs.compute.backend import real_type
from fastobs.compute.context import active_backend, thread_count
from fastobs.compute.draws import Draws
from fastobs.compute.pieces import in_pieces


def _in_core(shape: Shape, dtype: object = np.float32) -> bool:
    """Whether the core's kernels take such images; the others go to the library's FFT."""
    fits = len(shape) == 2 and all(side >= 16 and side.bit_count() == 1 for side in shape)
    return fits and dtype == np.float32 and active_backend().name == "cpu"


@functools.lru_cache(maxsize=4)
def _places_in_half(shape: Shape) -> tuple[Array, Array]:
    """Where each frequency or else its negative lies in a half spectrum, and which it is."""
    frequencies = np.indices(shape).reshape(len(shape), -1)
    signs = np.where(frequencies[-1] > shape[-1] // 2, -1, 1)
    half = (*shape[:-1], shape[-1] // 2 + 1)
    places = np.ravel_multi_index(tuple(signs * frequencies % np.c_[list(shape)]), half)
    return places, signs.astype(np.float32)


def hartley(block: Array, shape: Shape, frequencies: Array | None = None) -> Array:
    """Each image's coefficients at some flat frequency indices, by default at all."""
    backend, block = active_backend(), block.astype(real_type(block.dtype), copy=False)
    chosen = np.arange(block.shape[1]) if frequencies is None else frequencies
    if _in_core(shape, block.dtype):
        out = np.empty((len(block), len(chosen)), np.float32)
        fourier.hartley_pick(block, shape, chosen.astype(np.uint32), out, thread_count())
        return out
    import scipy.fft

    places, signs = (backend.asarray(table[chosen]) for table in _places_in_half(shape))
    axes = tuple(range(1, len(shape) + 1))
    with scipy.fft.set_workers(thread_count()):
        spectra = backend.fft.rfftn(block.reshape(-1, *shape), axes=axes, norm="ortho")
    values = spectra.reshape(len(block), -1).take(places, axis=1)
    with np.errstate(invalid="ignore", over="ignore"):  # callers name the bad image
        coefficients: Array = values.real - signs * values.imag
    return coefficients


def diagonal_quadratic(block: Array, form: Array, shape: Shape | None = None) -> Array:
    """Σ (square·x + linear)·x for each image, on the host. `form` is (centre, square, linear).

    x is the image less the centre; with a `shape`, its Hartley coefficients less the centre.
    """
    sizes = np.abs(form[1:]).max()
    if shape and _in_core(shape, block.dtype) and 1e-20 < sizes < 1e20:
        out = np.empty(len(block))
        fourier.hartley_quadratic(block, shape, form.astype(np.float32), out, thread_count())
        return out
    backend, totals = active_backend(), []
    centre, square, linear = backend.asarray(form)
    for part in in_pieces(block, 8):
        x = (hartley(part, shape) if shape else part) - centre
        totals.append(to_host(x @ linear + (x * x) @ square))
    return np.concatenate(totals)


def draw_texture(gains: Array, draws: Draws) -> Array:
    """A float32 block of Gaussian images whose Hartley coefficients have these sds, (*shape)."""
    backend, flat = active_backend(), gains.astype(np.float32).ravel()
    out: Array = backend.xp.empty((draws.count, gains.size), np.float32)
    if _in_core(gains.shape):
        fourier.fill_texture(out, gains.shape, flat, draws.key, thread_count())
        return out
    for rows, part in draws.parts(max(1, backend.block_pixels // (8 * gains.size))):
        out[rows] = hartley(part.normal(gains.size) * backend.asarray(flat), gains.shape)
    return out
