"""Imaging systems: how an object becomes a noise-free image."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from pydantic import Field

from fastobs.arrays import Array, Shape
from fastobs.compute import Backend, active_backend, thread_count
from fastobs.tasks.base import Part
from fastobs.tasks.exact import along_axes

# The most steps to a pixel of the grid on which objects are drawn.
MOST_FINENESS = 4


def fourier_grid(sides: Sequence[int]) -> Shape:
    """The smallest sides, from these up, whose transforms are quick."""
    import scipy.fft

    return tuple(scipy.fft.next_fast_len(side, real=True) for side in sides)


@dataclass(frozen=True)
class Blur:
    """A point response with odd sides, on a grid of `fineness` steps to a pixel.

    Objects lie on the same grid, which extends past the image as far as the response reaches.
    """

    kernel: Array
    fineness: int = 1

    def grid(self, shape: Shape) -> Shape:
        """The sides of the objects that make images of this shape."""
        sides = zip(shape, self.kernel.shape, strict=True)
        return tuple((side - 1) * self.fineness + width for side, width in sides)

    def places(self, shape: Shape) -> list[Array]:
        """That grid's coordinates along each axis, in pixels."""
        sides = zip(self.grid(shape), self.kernel.shape, strict=True)
        return [(np.arange(side) - width // 2) / self.fineness for side, width in sides]

    def _sampled(self, grid: Shape) -> tuple[Any, ...]:
        sides = zip(grid, self.kernel.shape, strict=True)
        return (..., *(slice(width - 1, side, self.fineness) for side, width in sides))

    def image(self, objects: Array, backend: Backend | None = None) -> Array:
        """Blur and sample a stack (count, *grid), on a back end's device or else on the host."""
        import scipy.fft

        grid = objects.shape[1:]
        if self.kernel.size == 1:
            scaled: Array = objects[self._sampled(grid)] * float(self.kernel.item())
            return scaled
        padded = fourier_grid(grid)
        fft, axes = backend.fft if backend else scipy.fft, tuple(range(1, objects.ndim))
        with scipy.fft.set_workers(thread_count()):
            spectra, gains = fft.rfftn(objects, padded, axes), scipy.fft.rfftn(self.kernel, padded)
            spectra *= backend.asarray(gains, spectra.dtype) if backend else gains
            images: Array = fft.irfftn(spectra, padded, axes, overwrite_x=True)[self._sampled(grid)]
        return images

    def transposed(self, images: Array) -> Array:
        """The transpose of `image`, on the host."""
        grid = self.grid(images.shape[1:])
        wider = tuple(n + width - 1 for n, width in zip(grid, self.kernel.shape, strict=True))
        spread = np.zeros((len(images), *wider))
        spread[self._sampled(grid)] = images
        return Blur(np.flip(self.kernel)).image(spread)

    def images_at_once(self, shape: Shape) -> int:
        """How many objects make a block."""
        return max(1, active_backend().block_pixels // (4 * math.prod(self.grid(shape))))


class System(Part):
    """A linear, shift-invariant blur, sampled at the pixel centres. A subclass defines `kernel`."""

    @property
    def fineness(self) -> int | None:
        """The steps to a pixel that resolve the response; None if it exists only on the pixels."""
        return None

    @abstractmethod
    def kernel(self, axes: int, fineness: int) -> Array:
        """The response to a point of unit weight: odd sides, `fineness` steps to a pixel."""

    def blur(self, axes: int, at_least: int = 1) -> Blur:
        """The response on a grid that resolves it, and if it can, has `at_least` that fineness."""
        fineness = max(self.fineness, at_least) if self.fineness else 1
        return Blur(self.kernel(axes, fineness), fineness)

    def pixel_blur(self, axes: int) -> Blur:
        """The response for objects that are known only on the pixels, with the same MTF."""
        import scipy.fft

        blur = self.blur(axes)
        if blur.fineness == 1:
            return blur
        sides = [2 * max(width // blur.fineness // 2 + 1, 8) + 1 for width in blur.kernel.shape]
        gains = self.mtf([scipy.fft.fftfreq(side) for side in sides])
        return Blur(scipy.fft.fftshift(scipy.fft.ifftn(gains).real))

    def gain(self, axes: int) -> float:
        """The image of a uniform object of 1."""
        return float(self.blur(axes).kernel.sum())

    def mtf(self, frequencies: Sequence[Array]) -> Array:
        """The gain, unnormalized, on the grid of these frequencies along each axis."""
        blur = self.blur(len(frequencies))
        waves = [
            np.exp(-2j * np.pi * np.outer(along, np.arange(width) / blur.fineness))
            for along, width in zip(frequencies, blur.kernel.shape, strict=True)
        ]
        return np.asarray(np.abs(along_axes(waves, blur.kernel[None])[0]))


class GaussianSystem(System):
    """A Gaussian point response."""

    kind = "gaussian"
    height: float = Field(default=1.0, gt=0, le=1e9, description="The response's integral, h.")
    width: float = Field(default=0.0, ge=0, le=1e6, description="Its sd in pixels, w.")

    @property
    def fineness(self) -> int | None:
        # Samples of a Gaussian keep its variance down to an sd of 0.8 steps.
        return min(math.ceil(0.8 / self.width), MOST_FINENESS) if self.width else None

    def kernel(self, axes: int, fineness: int) -> Array:
        steps = self.width * fineness
        reach = math.floor(5 * steps + 0.5)
        active_backend().require_memory(
            64 * (2 * reach + 1) ** axes, "the system's point response", "make it narrower"
        )
        profile = np.exp(-np.square(np.arange(-reach, reach + 1) / max(steps, 1e-9)) / 2)
        return np.asarray(self.height * reduce(np.multiply.outer, [profile / profile.sum()] * axes))

    def gain(self, axes: int) -> float:
        return self.height

    def mtf(self, frequencies: Sequence[Array]) -> Array:
        profiles = [np.exp(-2 * np.square(np.pi * self.width * along)) for along in frequencies]
        return np.asarray(self.height * reduce(np.multiply.outer, profiles))

    def image_gaussian(self, amplitude: float, covariance: Array) -> tuple[float, Array]:
        """The amplitude and covariance of a Gaussian object's image, which is exactly Gaussian."""
        blurred = covariance + self.width**2 * np.eye(len(covariance))
        spread = math.sqrt(np.linalg.det(covariance) / np.linalg.det(blurred))
        return amplitude * self.height * spread, blurred
