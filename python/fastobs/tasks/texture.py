"""Two Gaussian textures that differ in their correlation length (Omer, Caucci and Kupinski)."""

from functools import cached_property, reduce
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from fastobs.arrays import LABELS, Array
from fastobs.compute import Draws, Finish, active_backend
from fastobs.compute.draws import BACKGROUND, NOISE
from fastobs.compute.fourier import draw_texture
from fastobs.errors import InputError
from fastobs.tasks.base import Task

Length = Annotated[float, Field(ge=0, le=1e6)]

# Setting a spectrum's negative values to 0 may change the covariance by no more than this.
_MOST_CLIPPED = 1e-6
# Rounding to float32 adds about 1e-14 to the spectrum, which must stay well above that.
_LEAST_RESOLVED = 1e-10


def _axis_spectrum(side: int, length: float) -> Array:
    """The eigenvalues of the circulant matrix exp(-d²/2·length²), d being taken round the ring."""
    distances = np.minimum(np.arange(side), side - np.arange(side))
    kernel = np.exp(-np.square(distances / max(length, 1e-3)) / 2)
    return np.asarray(np.fft.rfft(kernel).real[distances])


class TextureTask(Task):
    """Which of two stationary Gaussian textures is this? Both have mean 0 and variance 1."""

    kind = "texture"
    absent_length: Length = Field(description="The absent class's correlation length, σ₂.")
    present_length: Length = Field(description="The present class's, σ₁, in pixels.")
    noise_sd: float = Field(default=0.0, ge=0, le=1e12, description="White noise, added to both.")

    @model_validator(mode="after")
    def _check_covariances(self) -> Self:
        for label, length in zip(LABELS, self._lengths, strict=True):
            for side in self.shape:
                if -_axis_spectrum(side, length).clip(max=0).mean() > _MOST_CLIPPED:
                    raise InputError(
                        f"{label}_length: {length:g} wraps round a side of {side} pixels, so its "
                        "covariance is not positive definite; keep it under a tenth of each side"
                    )
        return self

    @property
    def _lengths(self) -> tuple[float, float]:
        return self.absent_length, self.present_length

    @cached_property
    def _clean_spectra(self) -> Array:
        axes = [[_axis_spectrum(side, length) for side in self.shape] for length in self._lengths]
        # Values that rounding alone decides, down to negative ones, are 0 on every machine.
        axes = [[np.where(values > 1e-14, values, 0) for values in own] for own in axes]
        return np.stack([reduce(np.multiply.outer, own) for own in axes])

    def spectra(self) -> Array:
        """The eigenvalues of the absent and the present covariance, (2, *shape), in FFT order."""
        spectra: Array = self._clean_spectra + self.noise_sd**2
        if spectra.min() < _LEAST_RESOLVED:
            raise InputError(
                f"with a correlation length of {max(self._lengths):g}, the finest detail is lost "
                "to rounding and the covariance is not positive definite; shorten it, or give the "
                "task a noise_sd of 0.0001 or more"
            )
        return spectra

    def mean_signal(self) -> Array:
        return np.zeros(self.shape)

    def render(self, draws: Draws, *, noise: bool = True) -> Array:
        block = draw_texture(np.sqrt(self._clean_spectra[draws.label]), draws.branch(BACKGROUND))
        if noise and self.noise_sd:
            finish = Finish(draws.branch(NOISE), self.noise_sd)
            active_backend().finish_images(block, finish, keep=True)
        return block
