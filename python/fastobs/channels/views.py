"""The views of Omer, Caucci and Kupinski: FKT, a random matrix R, FKT after R, and PCA."""

import math
from abc import abstractmethod
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from fastobs.arrays import Array, Shape, to_host
from fastobs.channels.base import ChannelSet
from fastobs.channels.maps import ChannelMap, FourierMap, MatrixMap, RandomMap
from fastobs.compute import active_backend
from fastobs.compute.draws import as_seed
from fastobs.compute.solve import SINGULAR
from fastobs.errors import InputError
from fastobs.moments.classes import Classes, EstimatesClasses, StationaryClasses
from fastobs.moments.scatter import scatter_matrix
from fastobs.moments.training import Training

MatrixSeed = Annotated[
    int | None, Field(ge=0, lt=2**64, description="R's seed; by default the fit's, or a fresh one.")
]


class View(ChannelSet):
    """A channel set that may have as many channels as pixels, and so comes as a ChannelMap."""

    n_channels: int | None = Field(
        default=None, ge=1, description="L; by default as many as there are pixels."
    )

    @property
    @abstractmethod
    def needs_images(self) -> bool: ...

    def is_learned(self, training: Training) -> bool:
        return self.needs_images

    @abstractmethod
    def channel_map(
        self, shape: Shape, training: Training | None
    ) -> tuple[ChannelMap, dict[str, Any]]:
        """The map and its details. `training` may be None unless `needs_images`."""

    def build(self, training: Training) -> Array:
        return self.channel_map(training.image_shape, training)[0].matrix

    def _count(self, shape: Shape) -> int:
        pixels = math.prod(shape)
        if self.n_channels and self.n_channels > pixels:
            raise InputError(
                f"n_channels: {self.n_channels:,} is more than the {pixels:,} pixels; use fewer"
            )
        return self.n_channels or pixels


def _random_map(shape: Shape, count: int, seed: int | None, training: Training | None) -> RandomMap:
    return RandomMap(shape, count, as_seed(training.seed if seed is None and training else seed))


class RandomMatrix(View):
    """R: channels whose pixels are uniform on [0, 1]."""

    matrix_seed: MatrixSeed = None

    @property
    def needs_images(self) -> bool:
        return False

    def channel_map(
        self, shape: Shape, training: Training | None
    ) -> tuple[ChannelMap, dict[str, Any]]:
        random = _random_map(shape, self._count(shape), self.matrix_seed, training)
        return random, {"matrix_seed": random.seed}


def _largest_first(keys: Array, count: int) -> Array:
    """Keys that agree to rounding keep their order."""
    return np.argsort(-keys.round(10), kind="stable")[:count]


def _eigen(matrix: Array) -> tuple[Array, Array]:
    """Rising eigenvalues, and the eigenvectors as rows."""
    backend = active_backend()
    backend.require_memory(4 * matrix.nbytes, "the eigenvectors", "use a smaller ROI")
    values, vectors = map(to_host, backend.xp.linalg.eigh(backend.asarray(matrix)))
    return values, vectors.T


def _with_fixed_signs(rows: Array) -> Array:
    """An eigenvector's sign is the library's whim: make its largest element positive."""
    largest = np.take_along_axis(rows, np.abs(rows).argmax(axis=1)[:, None], axis=1)
    return np.ascontiguousarray(rows * np.sign(largest))


class CovarianceView(View, EstimatesClasses):
    """A view that follows from the class covariances."""

    @property
    def needs_images(self) -> bool:
        return not self.knows_classes

    @abstractmethod
    def of_classes(self, classes: Classes, shape: Shape, count: int) -> ChannelMap: ...

    def channel_map(
        self, shape: Shape, training: Training | None
    ) -> tuple[ChannelMap, dict[str, Any]]:
        count = self._count(shape)
        classes = self.classes_for(training) if training else self.known_classes()
        return self.of_classes(classes, shape, count), {"view_covariances": classes.source}


class FukunagaKoontz(CovarianceView):
    """The Fukunaga-Koontz transform: the directions whose variances differ most between classes.

    T has the eigenvectors of K₂⁻¹K₁ with the largest κ + 1/κ, scaled so that T(K₁ + K₂)Tᵀ = I.
    """

    def of_classes(self, classes: Classes, shape: Shape, count: int) -> ChannelMap:
        if isinstance(classes, StationaryClasses):
            absent, present = classes.spectra
            kept = _largest_first(np.abs(np.log(present / absent)), count)
            return FourierMap(shape, kept, (absent + present)[kept] ** -0.5)
        from scipy.linalg import solve_triangular

        absent = classes.factor(0)
        relative = solve_triangular(absent, classes.factor(1), lower=True, check_finite=False)
        ratios, vectors = _eigen(relative @ relative.T.copy())
        if ratios[0] <= 0:
            raise classes.not_definite(1)
        kept = _largest_first(np.abs(np.log(ratios)), count)
        rows = solve_triangular(absent, vectors[kept].T, lower=True, trans="T").T
        return MatrixMap(shape, _with_fixed_signs(rows / np.sqrt(1 + ratios[kept, None])))


class FukunagaKoontzAfterRandom(FukunagaKoontz):
    """The Fukunaga-Koontz transform of the outputs of a square R.

    That is T·R⁻¹, found by solving with R: the covariance R K Rᵀ would square its condition.
    """

    matrix_seed: MatrixSeed = None

    def channel_map(
        self, shape: Shape, training: Training | None
    ) -> tuple[ChannelMap, dict[str, Any]]:
        plain, details = super().channel_map(shape, training)
        random = _random_map(shape, math.prod(shape), self.matrix_seed, training)
        after_random = np.linalg.solve(random.matrix.T, plain.matrix.T).T
        rows = after_random @ random.matrix
        return MatrixMap(shape, rows), {**details, "matrix_seed": random.seed}


class PrincipalComponents(CovarianceView):
    """Principal components: the orthonormal directions of largest variance."""

    of: Literal["both", "absent", "present"] = Field(
        default="both", description="Whose covariance: one class's, or the mean of both."
    )

    @property
    def _labels(self) -> list[int]:
        return {"both": [0, 1], "absent": [0], "present": [1]}[self.of]

    def _leading(self, values: Array, vectors: Array) -> Array:
        rank = int((values > SINGULAR * values[-1]).sum())
        if (self.n_channels or 1) > rank:
            raise InputError(
                f"n_channels: the covariance has only {rank:,} principal components; use fewer "
                "channels or more images"
            )
        return vectors[::-1][: self.n_channels or rank]

    def of_classes(self, classes: Classes, shape: Shape, count: int) -> ChannelMap:
        if isinstance(classes, StationaryClasses):
            kept = _largest_first(np.log(classes.spectra[self._labels].sum(axis=0)), count)
            return FourierMap(shape, kept, np.ones(count))
        values, vectors = _eigen(np.sum([classes.covariance(i) for i in self._labels], axis=0))
        if values[0] < -1e-6 * values[-1]:
            raise InputError("the covariance has negative eigenvalues; give a true covariance")
        return MatrixMap(shape, _with_fixed_signs(self._leading(values, vectors)))

    def channel_map(
        self, shape: Shape, training: Training | None
    ) -> tuple[ChannelMap, dict[str, Any]]:
        if training is None or self.knows_classes or self.stationary:
            return super().channel_map(shape, training)
        # Shrinkage leaves eigenvectors alone, and a singular estimate still has leading ones.
        samples = [training.samples[label] for label in self._labels]
        weights = [training.class_weights[label] for label in self._labels]
        if sum(map(len, samples)) >= training.pixels:
            rows = self._leading(*_eigen(scatter_matrix(samples, weights, precise=True)))
        else:  # the images' inner products are the smaller matrix
            means = [sample.summary.mean for sample in samples]
            centred = np.vstack(
                [
                    (to_host(sample.images.to_array()).reshape(len(sample), -1) - mean) * w**0.5
                    for sample, mean, w in zip(samples, means, weights, strict=True)
                ]
            )
            rows = self._leading(*_eigen(centred @ centred.T)) @ centred
            rows /= np.linalg.norm(rows, axis=1, keepdims=True)
        return MatrixMap(shape, _with_fixed_signs(rows)), {"view_covariances": "estimated"}
