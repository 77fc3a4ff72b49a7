"""The lumpy background of Rolland and Barrett."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from pydantic import Field

from fastobs.arrays import Array, Shape, to_host
from fastobs.compute import Draws, Finish, active_backend
from fastobs.compute.draws import poisson_thresholds
from fastobs.tasks.backgrounds import Background, imaged_in_parts
from fastobs.tasks.exact import Covariance, SeparableCovariance, along_axes
from fastobs.tasks.system import Blur, GaussianSystem, System

_erf = np.vectorize(math.erf, otypes=[float])


def _mean_over_field(places: Array, side: int, variance: float) -> Array:
    """The mean of exp(-(place - c)²/2·variance) over c uniform on [-0.5, side - 0.5)."""
    scale = math.sqrt(2 * variance)
    area = _erf((side - 0.5 - places) / scale) + _erf((places + 0.5) / scale)
    return np.asarray(area * scale * math.sqrt(math.pi) / (2 * side))


@dataclass(frozen=True)
class _ImagedCovariance(Covariance):
    """That of the images of objects whose own covariance is separable."""

    objects: SeparableCovariance
    blur: Blur
    shape: Shape
    rough_cosines: Array

    def times(self, images: Array) -> Array:
        return self.blur.image(self.objects.times(self.blur.transposed(images)))

    def diagonal(self) -> Array:
        kernel, variances = self.blur.kernel, np.zeros(self.shape)
        starts = [np.arange(side)[:, None] * self.blur.fineness for side in self.shape]
        flipped = np.flip(kernel)[None]
        for tap in zip(*np.nonzero(flipped[0]), strict=True):
            bands = [
                factor[start + offset, start + np.arange(width)]
                for factor, start, offset, width in zip(
                    self.objects.factors, starts, tap, kernel.shape, strict=True
                )
            ]
            variances += flipped[0][tap] * along_axes(bands, flipped)[0]
        return variances

    def cosine_diagonal(self) -> Array:
        return self.rough_cosines


class LumpyBackground(Background):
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

    def _objects(self, shape: Shape, places: Sequence[Array], draws: Draws) -> Array:
        """The same lumps as the kernel draws, before imaging, at any places."""
        counters = len(self._thresholds) + 1
        words = (
            own.reshape(counters, 4)
            for _, part in draws.parts(max(1, 2**18 // counters))
            for own in to_host(part.words(4 * counters))
        )
        objects = np.empty((draws.count, *map(len, places)), np.float32)
        for target, own in zip(objects, words, strict=True):
            count = np.searchsorted(self._thresholds, own[0, 0], side="right")
            fractions = (own[1 : count + 1, len(shape) - 1 :: -1] >> 8 | 1) * 2.0**-24
            centres = (fractions * shape - 0.5).T
            profiles = [
                np.exp(-np.square(np.subtract.outer(centre, along) / self.width) / 2)
                for centre, along in zip(centres, places, strict=True)
            ]
            # Not BLAS, whose rounding depends on its thread count.
            target[...] = np.einsum("ki,kj" if len(shape) == 2 else "kh,ki,kj", *profiles)
        return active_backend().asarray(objects * np.float32(self.amplitude))

    def render(self, shape: Shape, system: System, draws: Draws) -> Array:
        if isinstance(system, GaussianSystem):
            return self._fused(shape, system, draws, Finish(draws))
        blur = system.blur(len(shape))
        places = blur.places(shape)
        return imaged_in_parts(shape, blur, draws, lambda part: self._objects(shape, places, part))

    def _fused(self, shape: Shape, system: GaussianSystem, draws: Draws, finish: Finish) -> Array:
        backend = active_backend()
        amplitude, variance = self.imaged_lump(shape, system)
        out: Array = backend.xp.empty((draws.count, math.prod(shape)), np.float32)
        backend.fill_lumpy(out, shape, self._thresholds, amplitude, 0.5 / variance, draws, finish)
        return out

    def render_finished(self, shape: Shape, system: System, draws: Draws, finish: Finish) -> Array:
        if isinstance(system, GaussianSystem) and not self.level:
            return self._fused(shape, system, draws, finish)
        return super().render_finished(shape, system, draws, finish)

    def _campbell(
        self, shape: Shape, places: Sequence[Array], amplitude: float, variance: float
    ) -> tuple[Array, SeparableCovariance]:
        """Campbell's theorem: the mean count times one lump's first and second moments."""
        means, factors = [], []
        for side, along in zip(shape, places, strict=True):
            means.append(_mean_over_field(along, side, variance))
            # Two profiles multiply to one of half the variance, midway between them.
            halves = np.linspace(along[0], along[-1], 2 * len(along) - 1)
            midway, steps = _mean_over_field(halves, side, variance / 2), np.arange(len(along))
            apart = np.exp(-np.square(np.subtract.outer(along, along)) / (4 * variance))
            factors.append(apart * midway[np.add.outer(steps, steps)])
        factors[0] *= self.mean_count * amplitude**2
        mean = self.mean_count * amplitude * reduce(np.multiply.outer, means)
        return mean, SeparableCovariance(factors)

    def moments(self, shape: Shape, system: System) -> tuple[Array, Covariance]:
        pixels = [np.arange(side) for side in shape]
        if isinstance(system, GaussianSystem):
            return self._campbell(shape, pixels, *self.imaged_lump(shape, system))
        blur, lump = system.blur(len(shape)), (self.amplitude, self.width**2)
        mean, objects = self._campbell(shape, blur.places(shape), *lump)
        gains = system.mtf([along / (2 * len(along)) for along in pixels])
        cosines = self._campbell(shape, pixels, *lump)[1].cosine_diagonal() * gains**2
        return blur.image(mean[None])[0], _ImagedCovariance(objects, blur, shape, cosines)
