"""The Hotelling template of a training set, by whichever route costs least."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fastobs.arrays import Array, to_host
from fastobs.compute import active_backend, thread_count
from fastobs.compute.solve import (
    TILE,
    cholesky_inverse,
    conjugate_gradients,
    lower_tiles,
    stable_inverse,
)
from fastobs.errors import InputError
from fastobs.moments.training import Training
from fastobs.progress import track
from fastobs.tasks.exact import Covariance, WhiteCovariance

_TOLERANCE = 1e-4
# Float32 products leave errors near 1e-8 of the largest eigenvalue.
_FLOAT32_CONDITION = 1e5
# Forming the matrix costs one pass over the images for about this many of their pixels.
_PIXELS_PER_PASS = 40


@dataclass(frozen=True)
class Solution:
    template: Array  # flat
    method: str


def cosine_variances(training: Training, most_images: int = 256) -> Array:
    """The variance of each DCT coefficient within the classes, from the first images of each."""
    import scipy.fft

    backend, shape, total = active_backend(), training.image_shape, np.zeros(training.image_shape)
    count = max(16, min(most_images, 2**22 // training.pixels))
    for sample in training.samples:
        images = backend.asarray(sample.images.read(0, min(count, len(sample))))
        centred = (images - backend.asarray(sample.summary.mean.reshape(shape))).astype(np.float32)
        with scipy.fft.set_workers(thread_count()):
            spectra = backend.fft.dctn(centred, axes=tuple(range(1, images.ndim)), norm="ortho")
        total += to_host(backend.xp.square(spectra, dtype=np.float64).mean(axis=0)) / 2
    return total


def _by_iteration(
    training: Training, added: Covariance, most_steps: int, *, must_be_regular: bool
) -> Solution | None:
    """Conjugate gradients, preconditioned as if the covariance were diagonal in the DCT basis."""
    import scipy.fft

    training.cache()
    shape = training.image_shape
    variances = cosine_variances(training) + added.diagonal().mean()
    if must_be_regular:
        first = to_host(training.absent.images.read(0, min(64, len(training.absent))))
        # Iteration would not find the minimum-norm solution for masked or mean-removed images.
        if variances.min() < 1e-8 * variances.max() or (first == first[0]).all(axis=0).any():
            return None

    def times(vector: Array) -> Array:
        extra = added.times(vector.reshape(1, *shape)).ravel()
        return np.asarray(training.covariance_times(vector[None])[0] + extra)

    def precondition(vector: Array) -> Array:
        spectrum = scipy.fft.dctn(vector.reshape(shape), norm="ortho") / variances
        return np.asarray(scipy.fft.idctn(spectrum, norm="ortho").ravel())

    result = conjugate_gradients(
        times, training.difference, precondition, tolerance=_TOLERANCE, most_steps=most_steps
    )
    return result and Solution(result[0], f"conjugate gradients, {result[1]} steps")


def _by_matrix(training: Training, ridge: float) -> Solution:
    xp = active_backend().xp

    def build(*, precise: bool = True) -> Array:
        matrix = training.covariance(precise=precise)
        xp.fill_diagonal(matrix, matrix.diagonal() + ridge)
        return matrix

    inverse = cholesky_inverse(build(precise=False), _FLOAT32_CONDITION) or stable_inverse(build)
    return Solution(inverse.solve(training.difference), inverse.method)


def _centred_strips(training: Training) -> Iterator[tuple[slice, Array]]:
    """The images less their class's mean, in float64, some pixels at a time, in one buffer."""
    backend, split = active_backend(), len(training.absent)
    step = min(training.pixels, max(2048, 2**17 // training.count))
    buffer = backend.xp.empty((training.count, step))
    stacks = [sample.images.to_array().reshape(len(sample), -1) for sample in training.samples]
    means = [backend.asarray(sample.summary.mean) for sample in training.samples]
    with track("Comparing images", training.pixels) as advance:
        for start in range(0, training.pixels, step):
            pixels, strip = slice(start, start + step), buffer[:, : training.pixels - start]
            for stack, mean, own in zip(stacks, means, (strip[:split], strip[split:]), strict=True):
                own[...] = stack[:, pixels]
                own -= mean[pixels]
            yield pixels, strip
            advance(strip.shape[1])


def _by_images(training: Training, ridge: float) -> Solution:
    """With fewer images than pixels and K = AᵀA, solve with the images' products AAᵀ instead."""
    backend, count, split = active_backend(), training.count, len(training.absent)
    backend.require_memory(
        8 * count * (count + 3 * TILE), f"comparing {count:,} images", "use a channelized observer"
    )
    training.cache()
    sizes = [len(sample) for sample in training.samples]
    scales = backend.asarray(np.repeat(np.sqrt(training.class_weights), sizes))
    difference, right = backend.asarray(training.difference), backend.xp.zeros(count)

    def build() -> Array:
        products: Array = backend.xp.zeros((count, count))
        right[:] = 0
        for pixels, strip in _centred_strips(training):
            right[:] += strip @ difference[pixels] * scales
            for rows, columns in lower_tiles(count):
                products[rows, columns] += strip[rows] @ strip[columns].T
        products *= scales
        products *= scales[:, None]
        backend.mirror(products)
        # Centring makes each class's images sum to zero; fill those two directions.
        typical = float(products.trace()) / count
        for own, size in zip((slice(split), slice(split, None)), sizes, strict=True):
            products[own, own] += typical / size
        backend.xp.fill_diagonal(products, products.diagonal() + ridge)
        return products

    inverse = stable_inverse(build)
    once = inverse.solve(to_host(right))
    weights = backend.asarray(once if ridge else inverse.solve(once)) * scales
    spanned = np.concatenate([to_host(weights @ strip) for _, strip in _centred_strips(training)])
    if ridge:
        return Solution((training.difference - spanned) / ridge, f"{inverse.method} among images")
    return Solution(spanned, f"minimum norm, as {count:,} images span fewer than all pixels")


def hotelling_template(training: Training, added: Covariance | None = None) -> Solution:
    """Solve (K + added) w = Δ, where K is the mean of the two sample covariances."""
    added = added or WhiteCovariance(training.image_shape, 0.0)
    if not isinstance(added, WhiteCovariance):
        if solution := _by_iteration(training, added, 2000, must_be_regular=False):
            return solution
        raise InputError("the covariance is too ill-conditioned to solve; add some white noise")
    ridge, pixels, rank = added.variance, training.pixels, training.count - 2
    affordable = min(pixels, 2 * rank) // _PIXELS_PER_PASS
    # By Marchenko and Pastur, each step leaves about sqrt(pixels / images) of the error.
    expected = 2 * math.log(_TOLERANCE) / math.log(pixels / rank) if rank > pixels else math.inf
    if (min(expected, 20) if ridge else expected) < affordable and (
        solution := _by_iteration(training, added, 3 * affordable, must_be_regular=not ridge)
    ):
        return solution
    return _by_matrix(training, ridge) if rank >= pixels else _by_images(training, ridge)
