"""A class's covariance: as a matrix, through channels, or as a product with vectors."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastobs.arrays import Array, as_finite, format_shape, to_host
from fastobs.compute import active_backend, serial_blas
from fastobs.errors import InputError
from fastobs.images.sets import Images, as_images, on_device
from fastobs.moments.summary import Sample, require_finite

# Enough images for the product to outweigh its pass over the matrix.
_SCATTER_DEPTH = 512


@dataclass(frozen=True)
class Moments:
    """Count, mean and scatter (the sum of outer products about the mean). Two add with `+`."""

    count: int
    mean: Array
    scatter: Array

    @classmethod
    def of(cls, images: Images, *, device: str | None = None) -> "Moments":
        """The moments of the pixels, as NumPy arrays."""
        sample = Sample(as_images(images))
        with on_device(device, sample.images):
            scatter = to_host(scatter_matrix([sample], [1.0]))
        return cls(len(sample), sample.summary.mean, scatter)

    @classmethod
    def of_outputs(cls, outputs: Array) -> "Moments":
        """The moments of a few values for each image, (count, k)."""
        mean = outputs.mean(axis=0)
        centred = outputs - mean
        return cls(len(outputs), mean, centred.T @ centred)

    @property
    def covariance(self) -> Array:
        """With divisor count - 1."""
        if self.count < 2:
            raise InputError(f"a covariance needs at least 2 images, got {self.count}")
        return self.scatter / (self.count - 1)

    def __add__(self, other: "Moments") -> "Moments":
        """Chan, Golub and LeVeque's pairwise update."""
        if other.mean.shape != self.mean.shape:
            raise InputError(f"moments of {self.mean.size} and {other.mean.size} values do not add")
        count, shift = self.count + other.count, other.mean - self.mean
        scatter = np.outer(shift, shift)
        scatter *= self.count * other.count / count
        scatter += self.scatter
        scatter += other.scatter
        return Moments(count, self.mean + shift * (other.count / count), scatter)

    def through(self, matrix: Array) -> "Moments":
        """The moments of matrix @ x."""
        return Moments(self.count, matrix @ self.mean, matrix @ self.scatter @ matrix.T)


def _require_no_overflow(values: Array) -> None:
    if not np.isfinite(to_host(values)).all():
        raise InputError("the squares of the pixel values overflow; scale the images down")


def scatter_matrix(samples: list[Sample], weights: list[float], *, precise: bool = False) -> Array:
    """The weighted sum of the samples' scatters, on the device. `precise` multiplies in float64."""
    backend, pixels = active_backend(), samples[0].images.pixels
    backend.require_memory(
        8 * pixels * (pixels + 2 * _SCATTER_DEPTH),
        f"the covariance of {pixels:,} pixels",
        "use a smaller ROI or a channelized observer",
    )
    total: Array = backend.xp.zeros((pixels, pixels))
    for sample, weight, following in zip(samples, weights, [*weights[1:], 1.0], strict=True):
        mean = sample.summary.mean
        for block in sample.blocks(_SCATTER_DEPTH):
            for start in range(0, len(block), step := _SCATTER_DEPTH if precise else len(block)):
                part = block[start : start + step]
                backend.add_scatter(part.astype(np.float64) if precise else part, mean, total)
        # The next sample is added unweighted, so what is there already takes the ratio.
        if weight != following or sample is samples[-1]:
            backend.mirror(total, weight / following)
    if not precise and not 1e-25 < to_host(total.diagonal()).max() < math.inf:
        del total  # the squares may have left float32's range
        return scatter_matrix(samples, weights, precise=True)
    _require_no_overflow(total.diagonal())
    return total


def scatter_times(sample: Sample, vectors: Array) -> Array:
    """vectors @ scatter, (k, pixels), in one pass and without the matrix."""
    backend, mean = active_backend(), sample.summary.mean
    fraction, exponent = np.frexp(mean)
    centre = np.ldexp(fraction.astype(np.float32).astype(np.float64), exponent)
    # Unit vectors keep float32 clear of underflow, whatever the scale of a solver's residual.
    scales = np.maximum(np.abs(vectors).max(axis=1, keepdims=True), 1e-300)
    total = np.zeros(vectors.shape)
    for block in sample.images.blocks():
        total += backend.scatter_product(block, centre, vectors / scales)
    _require_no_overflow(total)
    shift = mean - centre
    return np.asarray(total * scales - len(sample) * np.outer(vectors @ shift, shift))


def channel_moments(sample: Sample, channels: Array) -> Moments:
    """The moments of the outputs of channels (k, pixels), in one pass."""
    backend, total = active_backend(), None
    with serial_blas():
        for block in sample.blocks():
            moments = Moments.of_outputs(backend.project(block, channels))
            total = moments if total is None else total + moments
    assert total is not None
    _require_no_overflow(total.scatter)
    return total


def covariance(images: Images, *, device: str | None = None) -> Array:
    """The float64 covariance of the pixels, (pixels, pixels), with divisor n - 1."""
    sample = Sample(as_images(images, least=2))
    with on_device(device, sample.images):
        return scatter_matrix([sample], [1 / (len(sample) - 1)])


def _as_rows(value: ArrayLike, shape: tuple[int, ...], what: str) -> tuple[Array, Any]:
    """One image or a stack of them, shaped or flat, as rows; and the shape of the stack."""
    array, pixels = as_finite(value, what), math.prod(shape)
    for own in (shape, (pixels,)):
        if array.shape[-len(own) :] == own and array.ndim <= len(own) + 1 and array.size:
            return array.reshape(-1, pixels), array.shape[: -len(own)]
    raise InputError(
        f"{what}: expected one or more images of {format_shape(shape)}, "
        f"got {format_shape(array.shape)}"
    )


def covariance_times(images: Images, vectors: ArrayLike, *, device: str | None = None) -> Array:
    """K·v for one image v or a stack of them, without forming K."""
    sample = Sample(as_images(images, least=2))
    rows, _ = _as_rows(vectors, sample.images.image_shape, "vectors")
    with on_device(device, sample.images):
        return scatter_times(sample, rows).reshape(np.shape(vectors)) / (len(sample) - 1)


def project(images: Images, channels: ArrayLike, *, device: str | None = None) -> Array:
    """Channel outputs in float64: (count, k) for a stack of channels, (count,) for one."""
    source = as_images(images)
    rows, stack = _as_rows(channels, source.image_shape, "channels")
    outputs, first = np.empty((len(source), len(rows))), 0
    with on_device(device, source):
        for block in source.blocks():
            outputs[first : first + len(block)] = values = active_backend().project(block, rows)
            require_finite(values, block, first, "images")
            first += len(block)
    return outputs.reshape(len(source), *stack)
