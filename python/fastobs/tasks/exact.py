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
from fastobs.errors import InputError


class NoClosedForm(InputError):
    """The task's moments are not known exactly."""


class Covariance(ABC):
    """A covariance between pixels. It acts on stacks of images, (k, *shape), on the host."""

    @abstractmethod
    def times(self, images: Array) -> Array: ...

    @abstractmethod
    def solve(self, images: Array) -> Array: ...

    @abstractmethod
    def diagonal(self) -> Array:
        """Each pixel's variance, as an image."""


@dataclass(frozen=True)
class WhiteCovariance(Covariance):
    shape: Shape
    variance: float

    def times(self, images: Array) -> Array:
        return images * self.variance

    def solve(self, images: Array) -> Array:
        return images / self.variance

    def diagonal(self) -> Array:
        return np.full(self.shape, self.variance)


def _along_axes(matrices: Sequence[Array], images: Array) -> Array:
    for matrix in matrices:  # each product moves its axis to the end
        images = np.tensordot(images, matrix, axes=(1, 1))
    return images


@dataclass(frozen=True)
class SeparableCovariance(Covariance):
    """The Kronecker product of one matrix for each axis, plus white noise."""

    factors: Sequence[Array]
    white_variance: float = 0.0

    def times(self, images: Array) -> Array:
        return _along_axes(self.factors, images) + self.white_variance * images

    def solve(self, images: Array) -> Array:
        values, vectors = zip(*map(np.linalg.eigh, self.factors), strict=True)
        spectrum = reduce(np.multiply.outer, values) + self.white_variance
        if spectrum.min() <= 1e-13 * spectrum.max():
            raise NoClosedForm("the task's covariance is singular; give it some noise")
        return _along_axes(vectors, _along_axes([v.T for v in vectors], images) / spectrum)

    def diagonal(self) -> Array:
        variances = reduce(np.multiply.outer, map(np.diag, self.factors))
        return np.asarray(variances + self.white_variance)


@dataclass(frozen=True)
class ExactMoments:
    """Class means and covariances, and the Hotelling observer that follows from them."""

    absent_mean: Array
    difference: Array
    absent_covariance: Covariance
    # Rows D, (r, pixels), such that a random signal adds DᵀD to the present class's covariance.
    signal_spread: Array

    def mean(self, label: int = 0) -> Array:
        """The mean image of class 0 (absent) or 1 (present)."""
        return np.asarray(self.absent_mean + label * self.difference)

    def variance(self, label: int = 0) -> Array:
        """Each pixel's variance in class 0 or 1."""
        spread = np.square(self.signal_spread).sum(axis=0).reshape(self.difference.shape)
        return np.asarray(self.absent_covariance.diagonal() + label * spread)

    def covariance(self, label: int = 0) -> Array:
        """The full matrix, (pixels, pixels), of class 0 or 1."""
        pixels = self.difference.size
        active_backend().require_memory(8 * pixels**2, "the covariance", "use a smaller task")
        matrix = np.empty((pixels, pixels))
        for start in range(0, pixels, 256):
            units = np.eye(min(256, pixels - start), pixels, start)
            rows = self.absent_covariance.times(units.reshape(-1, *self.difference.shape))
            spread = self.signal_spread[:, start : start + 256].T @ self.signal_spread
            matrix[start : start + 256] = rows.reshape(units.shape) + label * spread
        return matrix

    @cached_property
    def template(self) -> Array:
        """The mean of the two covariances, solved against the difference by Woodbury's identity."""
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
        variance = np.vdot(weights, self.absent_covariance.times(weights[None]))
        variance += np.square(self.signal_spread @ weights.ravel()).sum() / 2
        return float(np.vdot(weights, self.difference) / np.sqrt(variance)) if variance > 0 else 0.0

    def efficiency(self, template: ArrayLike) -> float:
        """A template's true SNR² over the Hotelling SNR², with the sign of its SNR."""
        if self.snr2 <= 0:
            raise NoClosedForm("the task has no signal, so efficiency is not defined")
        snr = self.snr_of(template)
        return math.copysign(snr**2, snr) / self.snr2
