"""Stationary Gaussian fields: how they are drawn, and their covariance."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastobs.arrays import Array, Shape
from fastobs.compute import Draws, active_backend, thread_count
from fastobs.tasks.exact import Covariance, along_axes


def half_frequencies(grid: Shape) -> list[Array]:
    """The frequencies along each axis of a real array's transform, in cycles per pixel."""
    return [*map(np.fft.fftfreq, grid[:-1]), np.fft.rfftfreq(grid[-1])]


def _cosine_overlaps(side: int, period: int) -> Array:
    """(side, period): the sum of φ(i)·φ(j) over the pixels i, j at each lag, for each cosine φ."""
    waves, lags = np.pi * np.arange(side)[:, None] / side, np.arange(1 - side, side)
    overlaps: Array = np.cos(waves * lags) * (side - abs(lags))
    overlaps[1:] -= np.sin(waves[1:] * abs(lags)) / np.sin(waves[1:])
    folded = np.zeros((period, side))
    np.add.at(folded, lags % period, overlaps.T / side)
    return folded.T


@dataclass(frozen=True)
class StationaryCovariance(Covariance):
    """The corner, of this shape, of a field that repeats with the period `grid`."""

    shape: Shape
    grid: Shape
    power: Array  # at `half_frequencies(grid)`; white noise has its variance everywhere

    @property
    def _axes(self) -> tuple[int, ...]:
        return tuple(range(1, len(self.shape) + 1))

    @cached_property
    def _by_lag(self) -> Array:
        import scipy.fft

        return np.asarray(scipy.fft.irfftn(self.power, self.grid))

    @property
    def variance(self) -> float:
        return float(self._by_lag.flat[0])

    def times(self, images: Array) -> Array:
        import scipy.fft

        spectra = scipy.fft.rfftn(images, self.grid, self._axes) * self.power
        products = scipy.fft.irfftn(spectra, self.grid, self._axes)
        return np.asarray(products[(..., *map(slice, self.shape))])

    def diagonal(self) -> Array:
        return np.full(self.shape, self.variance)

    def cosine_diagonal(self) -> Array:
        overlaps = list(map(_cosine_overlaps, self.shape, self.grid))
        return np.asarray(along_axes(overlaps, self._by_lag[None])[0])

    @property
    def _real_columns(self) -> list[int]:
        """The frequencies of the last axis that are their own mirror image."""
        return [0] if self.grid[-1] % 2 else [0, -1]

    @cached_property
    def _amplitudes(self) -> Array:
        halves = np.full(self.power.shape[-1], 0.5)
        halves[self._real_columns] = 1
        amplitudes = np.sqrt(self.power * halves / math.prod(self.grid))
        amplitudes[amplitudes < 1e-20 * amplitudes.max()] = 0  # denormals are slow
        return np.repeat(amplitudes, 2).astype(np.float32)

    def draw(self, draws: Draws) -> Array:
        """A float32 block (count, pixels) of Gaussian fields, on the active device."""
        import scipy.fft

        backend = active_backend()
        amplitudes = backend.asarray(self._amplitudes)
        out: Array = backend.xp.empty((draws.count, *self.shape), np.float32)
        with scipy.fft.set_workers(thread_count()):
            for rows, part in draws.parts(max(1, backend.block_pixels // (2 * amplitudes.size))):
                values = part.normal(amplitudes.size)
                values *= amplitudes
                spectra = values.view(np.complex64).reshape(part.count, *self.power.shape)
                # Cropping after each axis spares the next one most of its transforms.
                for axis, side in enumerate(self.shape[:-1], 1):
                    spectra = backend.fft.ifft(spectra, axis=axis, norm="forward", overwrite_x=True)
                    spectra = spectra[(slice(None),) * axis + (slice(side),)]
                # SciPy drops these imaginary parts itself; what cuFFT does with them is undefined.
                for column in self._real_columns:
                    spectra.imag[..., column] = 0
                fields = backend.fft.irfft(spectra, self.grid[-1], norm="forward")
                out[rows] = fields[..., : self.shape[-1]]
        return out.reshape(draws.count, -1)
