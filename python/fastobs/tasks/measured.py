"""Systems that were measured: a kernel on the pixels, or an MTF."""

import math
from functools import lru_cache
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from fastobs.array_option import ArrayOption
from fastobs.arrays import Array, format_shape
from fastobs.errors import InputError
from fastobs.tasks.curves import check_units, curve_of, radial
from fastobs.tasks.system import MOST_FINENESS, System


class KernelSystem(System):
    """A point response given on the pixels, and used at its own scale."""

    kind = "kernel"
    response: ArrayOption = Field(
        alias="kernel", description="An array with odd sides, or a file that holds one."
    )

    @model_validator(mode="after")
    def _check_kernel(self) -> Self:
        if not all(side % 2 for side in self.response.shape):
            raise ValueError(
                f"kernel: {format_shape(self.response.shape)} has no middle pixel; "
                "pad or crop it to odd sides, with its centre in the middle"
            )
        if not self.response.any():
            raise ValueError("kernel: every value is 0; give the image of a point")
        return self

    def kernel(self, axes: int, fineness: int) -> Array:
        if not 2 <= self.response.ndim <= axes:
            raise InputError(
                f"kernel: expected {axes} axes, got {format_shape(self.response.shape)}"
            )
        return self.response.reshape((1,) * (axes - self.response.ndim) + self.response.shape)


class MtfSystem(System):
    """A round point response with a measured modulation transfer function."""

    kind = "mtf"
    curve: Annotated[Array, curve_of("mtf")] = Field(
        description="Rows of [frequency, mtf], or a CSV file with those columns."
    )
    pixel_size: float = Field(default=1.0, gt=0, description="In the unit of 1/frequency.")
    height: float = Field(default=1.0, gt=0, le=1e9, description="The response's integral.")
    reach: int = Field(default=16, ge=1, le=256, description="Its half-width in pixels.")

    @model_validator(mode="after")
    def _check_curve(self) -> Self:
        check_units(self.curve, self.pixel_size)
        if not self.curve[0, 1]:
            raise ValueError("curve: the mtf is 0 at the lowest frequency; check the columns")
        return self

    @property
    def fineness(self) -> int | None:
        last = self.curve[-1, 0] * self.pixel_size
        # One that stops within the pixels' own band says nothing of aliasing.
        return min(math.ceil(2 * last), MOST_FINENESS) if last > 0.75 else None

    @lru_cache(maxsize=16)  # noqa: B019  (every block asks again)
    def kernel(self, axes: int, fineness: int) -> Array:
        import scipy.fft

        along = scipy.fft.fftfreq(2 * self.reach * fineness + 1, self.pixel_size / fineness)
        known, values = self.curve[:, 0], self.curve[:, 1] / self.curve[0, 1]
        # Past its end the curve falls in a straight line, to 0 at twice that frequency.
        gains = np.interp(radial([along] * axes), [*known, 2 * known[-1]], [*values, 0])
        return np.asarray(self.height * scipy.fft.fftshift(scipy.fft.ifftn(gains).real))
