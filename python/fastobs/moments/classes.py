"""Each class's own mean and covariance: from a task, from the user, or from training images."""

import dataclasses
import functools
import math
import operator
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from fastobs.array_option import ArrayOption
from fastobs.arrays import LABELS, Array, Shape, format_shape, to_host
from fastobs.compute import active_backend, using
from fastobs.compute.backend import real_type
from fastobs.compute.fourier import hartley
from fastobs.compute.pieces import in_pieces
from fastobs.compute.solve import SINGULAR, cholesky_in_place
from fastobs.errors import InputError
from fastobs.images.roi import Roi, roi_in
from fastobs.moments.scatter import Moments, scatter_matrix
from fastobs.moments.summary import Sample
from fastobs.moments.training import Training
from fastobs.settings import Settings
from fastobs.tasks.base import Task
from fastobs.tasks.exact import ExactMoments, NoClosedForm
from fastobs.tasks.loading import TaskOption
from fastobs.tasks.texture import TextureTask

_ESTIMATE_BETTER = "use more images or fewer channels, or set shrinkage or stationary"


def host_hartley(rows: Array, shape: Shape) -> Array:
    with using(device="cpu"):
        return hartley(rows, shape)


@dataclass(frozen=True)
class Classes(ABC):
    """Both classes' first two moments, on the host. Label 0 is absent."""

    shape: Shape
    means: Array  # (2, pixels)
    source: str  # "known", or how they were estimated

    @abstractmethod
    def times(self, label: int, rows: Array) -> Array:
        """rows (k, pixels) times one class's covariance."""

    def covariance(self, label: int) -> Array:
        """A new matrix (pixels, pixels)."""
        pixels = math.prod(self.shape)
        active_backend().require_memory(48 * pixels**2, "a full covariance", "use smaller images")
        return self.times(label, np.eye(pixels))

    def within(self, roi: Roi) -> "Classes":
        """The moments of the pixels in a box."""
        if roi.size == self.shape:
            return self
        kept = np.arange(math.prod(self.shape)).reshape(self.shape)[roi.slices].ravel()
        return BoxClasses(roi.size, self.means[:, kept], self.source, self, kept)

    @property
    def is_exact(self) -> bool:
        """Whether the classes are known to be Gaussian with these moments."""
        return self.source == "known"

    def not_definite(self, label: int) -> InputError:
        remedy = "add noise or use fewer channels" if self.source == "known" else _ESTIMATE_BETTER
        return InputError(
            f"the {LABELS[label]} class's covariance is not positive definite; {remedy}"
        )

    def factor(self, label: int, basis: Array | None = None) -> Array:
        """The lower Cholesky factor of a covariance, or of its part in orthonormal rows."""
        matrix = self.covariance(label) if basis is None else self.times(label, basis) @ basis.T
        variances = matrix.diagonal().copy()
        matrix = active_backend().asarray(matrix)
        if not cholesky_in_place(matrix):
            raise self.not_definite(label)
        factor = np.tril(to_host(matrix))
        # A pivot is what is left of a variance when the earlier values are known.
        if (np.square(factor.diagonal()) <= SINGULAR * variances).any():
            raise self.not_definite(label)
        return factor


@dataclass(frozen=True)
class StationaryClasses(Classes):
    """Circulant covariances, which are diagonal in the Hartley basis."""

    spectra: Array  # (2, pixels)

    def __post_init__(self) -> None:
        for label, spectrum in enumerate(self.spectra):
            if spectrum.min() <= 1e-14 * spectrum.max():
                raise self.not_definite(label)

    def times(self, label: int, rows: Array) -> Array:
        return host_hartley(host_hartley(rows, self.shape) * self.spectra[label], self.shape)


@dataclass(frozen=True)
class DenseClasses(Classes):
    covariances: tuple[Array, Array]

    def times(self, label: int, rows: Array) -> Array:
        return np.asarray(rows @ self.covariances[label])

    def covariance(self, label: int) -> Array:
        return self.covariances[label].copy()


@dataclass(frozen=True)
class SignalClasses(Classes):
    """The exact moments of a task with a signal."""

    moments: ExactMoments

    def times(self, label: int, rows: Array) -> Array:
        products = self.moments.class_covariance(label).times(rows.reshape(-1, *self.shape))
        return products.reshape(rows.shape)

    @property
    def is_exact(self) -> bool:
        return False


@dataclass(frozen=True)
class BoxClasses(Classes):
    whole: Classes
    kept: Array  # the box's pixels

    def times(self, label: int, rows: Array) -> Array:
        pixels, products = math.prod(self.whole.shape), np.empty(rows.shape)
        for start in range(0, len(rows), step := max(1, 2**22 // pixels)):
            padded = np.zeros((len(part := rows[start : start + step]), pixels))
            padded[:, self.kept] = part
            products[start : start + step] = self.whole.times(label, padded)[:, self.kept]
        return products

    @property
    def is_exact(self) -> bool:
        return self.whole.is_exact


def classes_of_task(task: Task) -> Classes:
    if isinstance(task, TextureTask):
        spectra = task.spectra().reshape(2, -1)
        return StationaryClasses(task.shape, np.zeros_like(spectra), "known", spectra)
    try:
        moments = task.moments()
    except NoClosedForm:
        raise NoClosedForm(
            f"the covariances of the task {task.name!r} have no closed form; leave out task, so "
            "that they are estimated from the images"
        ) from None
    means = np.stack([moments.mean(label).ravel() for label in (0, 1)])
    return SignalClasses(task.shape, means, "known", moments)


def _periodogram(samples: list[Sample]) -> Array:
    backend, shape = active_backend(), samples[0].images.image_shape
    power = np.zeros(math.prod(shape))
    for sample in samples:
        mean = sample.summary.mean
        for piece in (piece for block in sample.blocks() for piece in in_pieces(block, 4)):
            centred = piece - backend.asarray(mean, real_type(piece.dtype))
            power += to_host(backend.xp.square(hartley(centred, shape), dtype=float).sum(axis=0))
    # A frequency and its negative have one eigenvalue.
    negated = np.roll(np.flip(power.reshape(shape)), 1, tuple(range(len(shape)))).ravel()
    return np.asarray((power + negated) / (2 * sum(len(sample) - 1 for sample in samples)))


def _covariance(samples: list[Sample]) -> Array:
    parts = (
        Moments(
            len(sample), sample.summary.mean, to_host(scatter_matrix([sample], [1], precise=True))
        )
        for sample in samples
    )
    return functools.reduce(operator.add, parts).covariance


def _with_shrunk_means(
    classes: StationaryClasses, sizes: Array, signal: Array | None
) -> StationaryClasses:
    """Keep as much of the means' structure as stands out of their noise (James and Stein).

    Textures have flat means, and the noise in their estimates would swamp the scores.
    """
    absent, present = host_hartley(classes.means, classes.shape)
    noise = (1 / sizes) @ classes.spectra

    def shrunk(values: Array, variances: Array) -> Array:
        excess = max(float((values**2 / variances)[1:].sum()), 1e-300)
        factor = max(0, 1 - max(len(values) - 3, 0) / excess)
        return np.concatenate([values[:1], factor * values[1:]])

    middle, difference = shrunk((absent + present) / 2, noise / 4), present - absent
    if signal is None:
        difference = shrunk(difference, noise)
    means = host_hartley(middle + np.outer([-0.5, 0.5], difference), classes.shape)
    return dataclasses.replace(classes, means=means)


class KnowsClasses(Settings):
    """The options that give the class covariances."""

    task: TaskOption | None = Field(default=None, description="Gives the true statistics.")
    absent_covariance: ArrayOption | None = Field(
        default=None, description="In place of a task: (pixels, pixels), or a file that holds it."
    )
    present_covariance: ArrayOption | None = Field(
        default=None, description="By default the same as absent_covariance."
    )
    absent_mean: ArrayOption | None = Field(default=None, description="An image; by default 0.")
    present_mean: ArrayOption | None = Field(default=None, description="An image; by default 0.")

    @model_validator(mode="after")
    def _check_matrices(self) -> Self:
        matrices = self.absent_covariance, self.present_covariance
        means = [mean for mean in (self.absent_mean, self.present_mean) if mean is not None]
        if matrices[0] is None:
            if means or matrices[1] is not None:
                raise InputError("absent_covariance is missing; give it with the other moments")
            return self
        if self.task:
            raise InputError("task and absent_covariance both give the statistics; keep one")
        pixels = len(np.atleast_1d(matrices[0]))
        for label, matrix in zip(LABELS, matrices, strict=True):
            if matrix is None:
                continue
            if matrix.shape != (pixels, pixels) or not pixels:
                raise InputError(
                    f"{label}_covariance: expected {pixels} x {pixels}, "
                    f"got {format_shape(matrix.shape)}"
                )
            if np.abs(matrix - matrix.T).max() > 1e-5 * np.abs(matrix).max():
                raise InputError(f"{label}_covariance is not symmetric; give a covariance matrix")
        if any(mean.size != pixels or mean.shape != means[0].shape for mean in means):
            shapes = " and ".join(format_shape(mean.shape) for mean in means)
            raise InputError(f"the means: expected images of {pixels} pixels, alike, got {shapes}")
        return self

    @property
    def knows_classes(self) -> bool:
        return self.task is not None or self.absent_covariance is not None

    def known_classes(self) -> Classes:
        if self.task:
            return classes_of_task(self.task)
        absent, present = self.absent_covariance, self.present_covariance
        assert absent is not None
        means, shape = np.zeros((2, len(absent))), absent.shape[:1]
        for label, mean in enumerate((self.absent_mean, self.present_mean)):
            if mean is not None:
                means[label], shape = mean.ravel(), mean.shape or shape
        return DenseClasses(shape, means, "known", (absent, absent if present is None else present))

    def classes_for(self, training: Training) -> Classes:
        """The statistics of images like these."""
        classes = self.known_classes()
        if classes.shape == (training.pixels,):
            return dataclasses.replace(classes, shape=training.image_shape)
        what = "the images of the known covariances"
        return classes.within(roi_in(classes.shape, training.present.images, what))


class EstimatesClasses(KnowsClasses):
    """The same, and how to estimate the covariances when they are not given."""

    stationary: bool = Field(
        default=False, description="Estimate circulant covariances, which needs few images."
    )
    shrinkage: float = Field(
        default=0.0, ge=0, lt=1, description="γ: an estimate becomes (1 - γ)·K + γ·(variance)·I."
    )

    @model_validator(mode="after")
    def _check_estimating(self) -> Self:
        if self.knows_classes and (self.stationary or self.shrinkage):
            raise InputError("stationary and shrinkage are for estimated covariances; remove them")
        return self

    def samples_of(self, training: Training) -> list[list[Sample]]:
        """For each class, the images that the estimates come from."""
        return [[sample] for sample in training.samples]

    def classes_for(self, training: Training) -> Classes:
        if self.knows_classes:
            return super().classes_for(training)
        shape, kept, groups = training.image_shape, 1 - self.shrinkage, self.samples_of(training)
        sizes = np.array([sum(map(len, samples)) for samples in groups])
        if sizes.min() <= training.pixels and not (self.stationary or self.shrinkage):
            raise InputError(
                f"a covariance of {training.pixels:,} values from {sizes.min():,} images is not "
                f"positive definite; {_ESTIMATE_BETTER}"
            )
        totals = [[sample.summary.total for sample in samples] for samples in groups]
        means = np.sum(totals, axis=1) / sizes[:, None]
        if training.signal is not None:
            added = np.outer([0, 1], training.signal)
            means = np.average(means - added, 0, sizes) + added
        if self.stationary:
            spectra = np.stack([_periodogram(samples) for samples in groups])
            spectra = kept * spectra + self.shrinkage * spectra.mean(axis=1, keepdims=True)
            classes = StationaryClasses(shape, means, "estimated, stationary", spectra)
            return _with_shrunk_means(classes, sizes, training.signal)
        absent, present = map(_covariance, groups)
        for matrix in (absent, present):
            ridge = self.shrinkage * matrix.diagonal().mean()
            matrix *= kept
            matrix.flat[:: len(matrix) + 1] += ridge
        return DenseClasses(shape, means, "estimated", (absent, present))
