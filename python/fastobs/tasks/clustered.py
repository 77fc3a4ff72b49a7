"""The clustered lumpy background of Bochud, Abbey and Eckstein."""

import math
from functools import cached_property
from typing import Annotated

import numpy as np
from pydantic import Field

from fastobs.arrays import Array, Shape, format_shape
from fastobs.compute import Draws
from fastobs.compute.draws import poisson_thresholds
from fastobs.compute.realistic import ClusterSizes, sum_clusters
from fastobs.errors import InputError
from fastobs.settings import OneOrMore
from fastobs.tasks.backgrounds import Background, imaged_in_parts
from fastobs.tasks.exact import Covariance
from fastobs.tasks.system import System

_MOST_SIDE, _MOST_CLUSTERS, _MOST_BLOBS = 16_384, 1e6, 2e7

HalfAxis = Annotated[float, Field(ge=0.05, le=1e4)]


class ClusteredBackground(Background):
    """Clusters of elongated blobs with long tails, which look like a mammogram."""

    kind = "clustered"
    clusters: float = Field(default=150.0, ge=0, description="The mean count in 128 x 128 pixels.")
    blobs: float = Field(default=20.0, ge=0, le=5000, description="The mean count in a cluster.")
    spread: float = Field(default=12.0, ge=1, le=1000, description="A cluster's sd in pixels, σ.")
    half_axes: Annotated[tuple[HalfAxis, HalfAxis], OneOrMore] = Field(
        default=(5.0, 2.0), description="Those of the ellipse whose radius is L(φ)."
    )
    alpha: float = Field(default=2.1, ge=1e-3, le=100, description="A blob is exp(-α·r^β/L(φ)).")
    beta: float = Field(default=0.5, ge=0.2, le=3, description="The β of that formula.")
    amplitude: float = Field(default=1.0, ge=-1e9, le=1e9, description="A blob's height.")
    exact: bool = Field(default=False, description="Sum every blob at every pixel, more slowly.")

    @property
    def density(self) -> float:
        """Clusters in a pixel."""
        return self.clusters / 128**2

    @property
    def border(self) -> float:
        """How far past the image's edges the centres of clusters lie."""
        return 2 * self.spread

    @property
    def elongation(self) -> float:
        return max(self.half_axes) / min(self.half_axes)

    def _mean_count(self, shape: Shape) -> float:
        return self.density * math.prod(side + 2 * self.border for side in shape)

    def check(self, shape: Shape, system: System) -> None:
        if len(shape) != 2 or max(shape) > _MOST_SIDE:
            raise InputError(
                f"clustered images have two sides of up to {_MOST_SIDE:,}, not "
                f"{format_shape(shape)}; for a volume use 'lumpy' or 'power-law'"
            )
        count = self._mean_count(shape)
        if count > _MOST_CLUSTERS or count * self.blobs > _MOST_BLOBS:
            raise InputError(
                f"an image would have {count:,.0f} clusters and {count * self.blobs:,.0f} blobs, "
                f"over the limit of {_MOST_CLUSTERS:,.0f} or {_MOST_BLOBS:,.0f}; use fewer"
            )

    def blob(self, along: Array, across: Array) -> Array:
        """A blob of height 1, at offsets along its two axes."""
        scaled = np.hypot(along / self.half_axes[0], across / self.half_axes[1])
        radius = np.maximum(np.hypot(along, across), 1e-30)
        return np.asarray(np.exp(-self.alpha * scaled * radius ** (self.beta - 1)))

    @cached_property
    def _blob_thresholds(self) -> Array:
        return poisson_thresholds(self.blobs)

    @property
    def _reach(self) -> int:
        """The steps of each coarse grid within which a blob is too sharp to interpolate."""
        if self.exact:
            return 2**20
        return math.ceil(max(6, 2.4 * self.elongation) * max(1, 2 * self.beta))

    def render(self, shape: Shape, system: System, draws: Draws) -> Array:
        blur = system.blur(2)
        steps, (rows, columns) = blur.fineness, blur.places(shape)
        corner = -0.5 - self.border
        sizes = ClusterSizes(
            left=(corner - columns[0]) * steps,
            top=(corner - rows[0]) * steps,
            width=(shape[1] + 2 * self.border) * steps,
            height=(shape[0] + 2 * self.border) * steps,
            spread=self.spread * steps,
            steepness=self.alpha / steps**self.beta / max(self.half_axes),
            stretch=math.sqrt(self.elongation**2 - 1),
            beta=self.beta,
        )
        counts = poisson_thresholds(self._mean_count(shape)), self._blob_thresholds
        block = imaged_in_parts(
            shape,
            blur,
            draws,
            lambda part: sum_clusters(blur.grid(shape), self._reach, *counts, sizes, part),
        )
        if self.amplitude != 1:
            block *= np.float32(self.amplitude)
        return block

    def moments(self, shape: Shape, system: System) -> tuple[Array, Covariance]:
        from fastobs.tasks.clustered_moments import ClusteredCovariance

        covariance = ClusteredCovariance(self, shape, system.blur(2))
        return covariance.mean(), covariance
