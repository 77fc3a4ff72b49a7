"""The lumpy background of Rolland and Barrett."""

import math
from functools import cached_property, reduce

import numpy as np
from pydantic import Field

from fastobs.arrays import Array, Shape
from fastobs.compute import Draws, Finish, active_backend
from fastobs.compute.draws import poisson_thresholds
from fastobs.tasks.base import Part
from fastobs.tasks.exact import SeparableCovariance
from fastobs.tasks.system import GaussianSystem

_erf = np.vectorize(math.erf, otypes=[float])


def _mean_over_field(places: Array, side: int, variance: float) -> Array:
    """The mean of exp(-(place - c)²/2·variance) over c uniform on [-0.5, side - 0.5)."""
    scale = math.sqrt(2 * variance)
    area = _erf((side - 0.5 - places) / scale) + _erf((places + 0.5) / scale)
    return np.asarray(area * scale * math.sqrt(math.pi) / (2 * side))


class LumpyBackground(Part):
    """A Poisson number of round Gaussian lumps, uniform over the field, without wrap-around."""

    kind = "lumpy"
    mean_count: float = Field(default=5.0, ge=0, le=1e5, description="Lumps in an image.")
    amplitude: float = Field(default=1.0, ge=-1e9, le=1e9, description="A lump's height.")
    width: float = Field(default=7.0, ge=1e-3, le=1e6, description="A lump's sd in pixels.")

    @cached_property
    def _thresholds(self) -> Array:
        return poisson_thresholds(self.mean_count)

    def imaged_lump(self, shape: Shape, system: GaussianSystem) -> tuple[float, float]:
        """A lump's amplitude and variance in the image."""
        round_lump = self.width**2 * np.eye(len(shape))
        amplitude, covariance = system.image_gaussian(self.amplitude, round_lump)
        return amplitude, covariance[0, 0]

    def render(self, shape: Shape, system: GaussianSystem, draws: Draws, finish: Finish) -> Array:
        backend = active_backend()
        amplitude, variance = self.imaged_lump(shape, system)
        out: Array = backend.xp.empty((draws.count, math.prod(shape)), np.float32)
        backend.fill_lumpy(out, shape, self._thresholds, amplitude, 0.5 / variance, draws, finish)
        return out

    def moments(self, shape: Shape, system: GaussianSystem) -> tuple[Array, SeparableCovariance]:
        """Campbell's theorem: the mean count times one lump's first and second moments."""
        amplitude, variance = self.imaged_lump(shape, system)
        means, factors = [], []
        for side in shape:
            places = np.arange(side)
            means.append(_mean_over_field(places, side, variance))
            # Two profiles multiply to one of half the variance, midway between them.
            midway = _mean_over_field(np.arange(2 * side - 1) / 2, side, variance / 2)
            apart = np.exp(-np.square(np.subtract.outer(places, places)) / (4 * variance))
            factors.append(apart * midway[np.add.outer(places, places)])
        factors[0] *= self.mean_count * amplitude**2
        mean = self.mean_count * amplitude * reduce(np.multiply.outer, means)
        return mean, SeparableCovariance(factors)
