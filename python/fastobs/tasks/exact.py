"""Exact moments of a task, as operators that never form a matrix."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from numpy.typing import ArrayLike

from fastobs.arrays import Array, Shape, as_finite
from fastobs.compute import active_backend
from fastobs.compute.solve import conjugate_gradients
from fastobs.errors import InputError

# A random signal of more shapes than this is solved by iteration, not by Woodbury's identity.
_MOST_WOODBURY_ROWS = 512

Box = tuple[slice, ...]


class NoClosedForm(InputError):
    """The task's moments are not known exactly."""


def _singular() -> NoClosedForm:
    return NoClosedForm("the task's covariance is singular, or nearly; give it some white noise")


class Covariance(ABC):
    """A covariance between pixels. It acts on stacks of images, (k, *shape), on the host."""

    @abstractmethod
    def times(self, images: Array) -> Array: ...

    @abstractmethod
    def diagonal(self) -> Array:
        """Each pixel's variance, as an image."""

    def cosine_diagonal(self) -> Array:
        """Roughly the variance of each DCT coefficient. The closer, the quicker `solve` is."""
        variances = self.diagonal()
        return np.full(variances.shape, variances.mean())

    def solve(self, images: Array) -> Array:
        """By conjugate gradients, unless a subclass knows better."""
        import scipy.fft

        variances = self.cosine_diagonal()
        if variances.min() <= 1e-13 * variances.max():
            raise _singular()

        def precondition(image: Array) -> Array:
            return np.asarray(scipy.fft.idctn(scipy.fft.dctn(image) / variances))

        def times(image: Array) -> Array:
            return np.asarray(self.times(image[None])[0])

        solved = np.empty(images.shape)
        for index, image in enumerate(images):
            result = conjugate_gradients(
                times, image, precondition, tolerance=1e-7, most_steps=2000
            )
            if result is None:
                raise _singular()
            solved[index] = result[0]
        return solved

    def within(self, box: Box) -> "Covariance":
        """The covariance of the pixels in a box."""
        variances = self.diagonal()
        whole = variances[box].shape == variances.shape
        return self if whole else BoxCovariance(self, variances.shape, box)

    def __add__(self, other: "Covariance") -> "Covariance":
        return SumOfCovariances(self, other)


@dataclass(frozen=True)
class BoxCovariance(Covariance):
    whole: Covariance
    shape: Shape  # of the whole
    box: Box

    def times(self, images: Array) -> Array:
        padded, inside = np.zeros((len(images), *self.shape)), (slice(None), *self.box)
        padded[inside] = images
        return self.whole.times(padded)[inside]

    def diagonal(self) -> Array:
        return self.whole.diagonal()[self.box]

    def cosine_diagonal(self) -> Array:
        sides = zip(self.shape, self.diagonal().shape, strict=True)
        same_frequencies = np.ix_(*(np.arange(part) * whole // part for whole, part in sides))
        return self.whole.cosine_diagonal()[same_frequencies]


@dataclass(frozen=True)
class SumOfCovariances(Covariance):
    first: Covariance
    second: Covariance

    def times(self, images: Array) -> Array:
        return np.asarray(self.first.times(images) + self.second.times(images))

    def diagonal(self) -> Array:
        return np.asarray(self.first.diagonal() + self.second.diagonal())

    def cosine_diagonal(self) -> Array:
        return np.asarray(self.first.cosine_diagonal() + self.second.cosine_diagonal())


@dataclass(frozen=True)
class WhiteCovariance(Covariance):
    shape: Shape
    variance: float

    def times(self, images: Array) -> Array:
        return images * self.variance

    def solve(self, images: Array) -> Array:
        if not self.variance:
            raise _singular()
        return images / self.variance

    def diagonal(self) -> Array:
        return np.full(self.shape, self.variance)

    def within(self, box: Box) -> Covariance:
        return WhiteCovariance(self.diagonal()[box].shape, self.variance)

    def __add__(self, other: Covariance) -> Covariance:
        if isinstance(other, WhiteCovariance):
            return WhiteCovariance(self.shape, self.variance + other.variance)
        return super().__add__(other) if self.variance else other


@dataclass(frozen=True)
class DiagonalCovariance(Covariance):
    """Independent pixels, each with its own variance."""

    variances: Array

    def times(self, images: Array) -> Array:
        return np.asarray(images * self.variances)

    def diagonal(self) -> Array:
        return self.variances


@dataclass(frozen=True)
class LowRankCovariance(Covariance):
    """weight·DᵀD for rows D, (r, pixels)."""

    shape: Shape
    rows: Array
    weight: float = 1.0

    def times(self, images: Array) -> Array:
        weights = self.weight * (images.reshape(len(images), -1) @ self.rows.T)
        return np.asarray(weights @ self.rows).reshape(images.shape)

    def diagonal(self) -> Array:
        squares = np.einsum("rp,rp->p", self.rows, self.rows)
        return np.asarray(self.weight * squares).reshape(self.shape)


def along_axes(matrices: Sequence[Array], images: Array) -> Array:
    """Multiply each axis of a stack of images by its own matrix."""
    for matrix in matrices:  # each product moves its axis to the end
        images = np.tensordot(images, matrix, axes=(1, 1))
    return images


@dataclass(frozen=True)
class SeparableCovariance(Covariance):
    """The Kronecker product of one matrix for each axis, plus white noise."""

    factors: Sequence[Array]
    white_variance: float = 0.0

    def times(self, images: Array) -> Array:
        return along_axes(self.factors, images) + self.white_variance * images

    def solve(self, images: Array) -> Array:
        values, vectors = zip(*map(np.linalg.eigh, self.factors), strict=True)
        spectrum = reduce(np.multiply.outer, values) + self.white_variance
        if spectrum.min() <= 1e-13 * spectrum.max():
            raise _singular()
        return along_axes(vectors, along_axes([v.T for v in vectors], images) / spectrum)

    def diagonal(self) -> Array:
        variances = reduce(np.multiply.outer, map(np.diag, self.factors))
        return np.asarray(variances + self.white_variance)

    def cosine_diagonal(self) -> Array:
        import scipy.fft

        diagonals = [np.diag(scipy.fft.dctn(factor, norm="ortho")) for factor in self.factors]
        return np.asarray(reduce(np.multiply.outer, diagonals) + self.white_variance)

    def __add__(self, other: Covariance) -> Covariance:
        if isinstance(other, WhiteCovariance):
            return SeparableCovariance(self.factors, self.white_variance + other.variance)
        return super().__add__(other)


@dataclass(frozen=True)
class ExactMoments:
    """Class means and covariances, and the Hotelling observer that follows from them."""

    absent_mean: Array
    difference: Array
    absent_covariance: Covariance
    # Rows D, (r, pixels), such that a random signal adds DᵀD to the present class's covariance.
    signal_spread: Array
    # What the signal's own photons add to each pixel's variance in the present class.
    signal_noise: Array | float = 0.0

    def within(self, box: Box) -> "ExactMoments":
        """The moments of the pixels in a box."""
        shape, difference = self.difference.shape, self.difference[box]
        if difference.shape == shape:
            return self
        spread = self.signal_spread.reshape(-1, *shape)[:, *box].reshape(-1, difference.size)
        covariance, noise = self.absent_covariance, np.broadcast_to(self.signal_noise, shape)
        return ExactMoments(
            self.absent_mean[box], difference, covariance.within(box), spread, noise[box]
        )

    def _added_by_signal(self, weight: float) -> Covariance:
        shape = self.difference.shape
        noise = DiagonalCovariance(np.broadcast_to(weight * self.signal_noise, shape))
        return LowRankCovariance(shape, self.signal_spread, weight) + noise

    def class_covariance(self, label: float = 0) -> Covariance:
        """The covariance of class 0 or 1, as an operator. That of 0.5 is the mean of both."""
        return self.absent_covariance + self._added_by_signal(label)

    def mean(self, label: int = 0) -> Array:
        """The mean image of class 0 (absent) or 1 (present)."""
        return np.asarray(self.absent_mean + label * self.difference)

    def variance(self, label: int = 0) -> Array:
        """Each pixel's variance in class 0 or 1."""
        return self.class_covariance(label).diagonal()

    def covariance(self, label: int = 0) -> Array:
        """The full matrix, (pixels, pixels), of class 0 or 1."""
        pixels = self.difference.size
        active_backend().require_memory(8 * pixels**2, "the covariance", "use a smaller task")
        matrix, covariance = np.empty((pixels, pixels)), self.class_covariance(label)
        for start in range(0, pixels, 256):
            units = np.eye(min(256, pixels - start), pixels, start)
            rows = covariance.times(units.reshape(-1, *self.difference.shape))
            matrix[start : start + 256] = rows.reshape(units.shape)
        return matrix

    @cached_property
    def template(self) -> Array:
        """The mean of the two covariances, solved against the difference."""
        iterates = type(self.absent_covariance).solve is Covariance.solve
        if iterates or np.any(self.signal_noise) or len(self.signal_spread) > _MOST_WOODBURY_ROWS:
            return np.asarray(self.class_covariance(0.5).solve(self.difference[None])[0])
        rows = np.vstack([self.difference.ravel(), self.signal_spread])
        solved = self.absent_covariance.solve(rows.reshape(-1, *self.difference.shape))
        products = self.signal_spread @ solved.reshape(rows.shape).T
        weights = np.linalg.solve(2 * np.eye(len(products)) + products[:, 1:], products[:, 0])
        return np.asarray(solved[0] - np.tensordot(weights, solved[1:], axes=1))

    @property
    def snr2(self) -> float:
        """The Hotelling SNR²: the most that any template reaches."""
        return float(np.vdot(self.template, self.difference))

    def snr_of(self, template: ArrayLike) -> float:
        """The true SNR of a template; negative if it gives absent images the higher scores."""
        weights = as_finite(template, "template", self.difference.shape)
        variance = np.vdot(weights, self.class_covariance(0.5).times(weights[None]))
        return float(np.vdot(weights, self.difference) / np.sqrt(variance)) if variance > 0 else 0.0

    def efficiency(self, template: ArrayLike) -> float:
        """A template's true SNR² over the Hotelling SNR², with the sign of its SNR."""
        if self.snr2 <= 0:
            raise NoClosedForm("the task has no signal, so efficiency is not defined")
        snr = self.snr_of(template)
        return math.copysign(snr**2, snr) / self.snr2
