"""Power spectra, and the Gaussian backgrounds that have them."""

import dataclasses
from abc import abstractmethod
from collections.abc import Sequence
from functools import lru_cache
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from fastobs.array_option import ArrayOption
from fastobs.arrays import Array, Shape, format_shape
from fastobs.compute import Draws, active_backend
from fastobs.errors import InputError
from fastobs.tasks.backgrounds import Background
from fastobs.tasks.base import Part
from fastobs.tasks.curves import check_units, curve_of, radial
from fastobs.tasks.exact import Covariance, along_axes
from fastobs.tasks.stationary import StationaryCovariance, half_frequencies
from fastobs.tasks.system import System, fourier_grid


class Spectrum(Part):
    """A stationary Gaussian field. A subclass defines `power_at`."""

    sd: float | None = Field(
        default=None, ge=0, le=1e12, description="Rescales the spectrum to this sd."
    )
    periodic: bool = Field(default=False, description="Whether opposite edges join up.")

    @abstractmethod
    def power_at(self, frequencies: Sequence[Array]) -> Array:
        """The power on the grid of these frequencies along each axis, in cycles per pixel."""

    def check_axes(self, axes: int) -> None:
        """Let `power_at` refuse now, before any image is made."""
        self.power_at([np.zeros(1)] * axes)

    @lru_cache(maxsize=8)  # noqa: B019  (every block asks again)
    def field(self, shape: Shape, system: System | None = None) -> StationaryCovariance:
        """The field in images of this shape, as a system sees it."""
        grid = shape if self.periodic else fourier_grid([2 * side for side in shape])
        active_backend().require_memory(
            32 * np.prod(grid, dtype=float), "the field's spectrum", "use a smaller shape"
        )
        frequencies = half_frequencies(grid)
        field = StationaryCovariance(shape, grid, self.power_at(frequencies))
        if self.sd is not None and not field.variance > 0:
            raise InputError(f"the spectrum has no power in images of {format_shape(shape)}")
        power = field.power * (1 if self.sd is None else self.sd**2 / field.variance)
        gains = 1 if system is None else system.mtf(frequencies)
        return dataclasses.replace(field, power=power * gains**2)


def _interpolation(side: int, frequencies: Array) -> Array:
    """(frequencies, side): linear weights, around the circle, of a centred spectrum's samples."""
    apart = np.subtract.outer(frequencies * side + side // 2, np.arange(side))
    return np.asarray(np.maximum(0, 1 - abs((apart + side / 2) % side - side / 2)))


class MeasuredSpectrum(Spectrum):
    """A spectrum given as a radial curve or as an array. Its integral is the variance."""

    curve: Annotated[Array, curve_of("power", "nps")] | None = Field(
        default=None, description="Rows of [frequency, power], or a CSV file with those columns."
    )
    power: ArrayOption | None = Field(
        default=None, description="Or the whole spectrum, with frequency 0 at index side // 2."
    )
    pixel_size: float = Field(default=1.0, gt=0, description="In the unit of 1/frequency.")

    @model_validator(mode="after")
    def _check_spectrum(self) -> Self:
        if (self.curve is None) == (self.power is None):
            raise ValueError("give the spectrum as either curve or power")
        if self.curve is not None:
            check_units(self.curve, self.pixel_size)
        if self.power is not None and (self.power < 0).any():
            raise ValueError("power: some values are negative; give the power, not its logarithm")
        return self

    def power_at(self, frequencies: Sequence[Array]) -> Array:
        area = self.pixel_size ** len(frequencies)
        if self.power is None:
            known, values = np.asarray(self.curve).T
            return np.asarray(
                np.interp(radial(frequencies) / self.pixel_size, known, values) / area
            )
        if self.power.ndim != len(frequencies) or min(self.power.shape) < 3:
            raise InputError(
                f"power: expected {len(frequencies)} axes, each of 3 or more, got "
                f"{format_shape(self.power.shape)}; give a radial spectrum as curve"
            )
        # A real field's power is the same at f and -f.
        both = (
            along_axes(
                [
                    _interpolation(n, sign * f)
                    for n, f in zip(self.power.shape, frequencies, strict=True)
                ],
                self.power[None],
            )[0]
            for sign in (1, -1)
        )
        return np.asarray(sum(both) / (2 * area))


class FieldBackground(Spectrum, Background):
    """A Gaussian background with no power past the Nyquist frequency."""

    def check(self, shape: Shape, system: System) -> None:
        self.check_axes(len(shape))

    def check_positive(self, shape: Shape, system: System) -> None:
        # Nearer than this, a long run would sooner or later stop at a negative pixel.
        least = 6 * self.field(shape, system).variance ** 0.5 / system.gain(len(shape))
        if self.level < least * (1 - 1e-9):
            raise InputError(
                f"Poisson noise needs a mean of 0 or more, and this field goes below 0; "
                f"raise its level to {least:.4g} (6 sd) or more, or use Gaussian noise"
            )

    def render(self, shape: Shape, system: System, draws: Draws) -> Array:
        return self.field(shape, system).draw(draws)

    def moments(self, shape: Shape, system: System) -> tuple[Array, Covariance]:
        return np.zeros(shape), self.field(shape, system)


class PowerLawBackground(FieldBackground):
    """A Gaussian field with power (f² + knee²)^(-β/2), and none at f = 0 without a knee."""

    kind = "power-law"
    sd: float = Field(default=1.0, ge=0, le=1e12, description="The object's standard deviation.")
    beta: float = Field(default=3.0, ge=0, le=12, description="About 3 in mammograms.")
    knee: float = Field(default=0.0, ge=0, le=10, description="In cycles per pixel.")

    def power_at(self, frequencies: Sequence[Array]) -> Array:
        lengths = np.hypot(radial(frequencies), self.knee and max(self.knee, 1e-12))
        return np.asarray(np.where(lengths > 0, lengths, np.inf) ** -self.beta)


class SpectrumBackground(MeasuredSpectrum, FieldBackground):
    """A Gaussian field with a given power spectrum."""

    kind = "spectrum"
