"""Imaging systems: how an object becomes a noise-free image."""

import math

import numpy as np
from pydantic import Field

from fastobs.arrays import Array
from fastobs.tasks.base import Part


class GaussianSystem(Part):
    """A Gaussian point response, sampled at the pixel centres."""

    kind = "gaussian"
    height: float = Field(default=1.0, gt=0, le=1e9, description="The response's integral, h.")
    width: float = Field(default=0.0, ge=0, le=1e6, description="Its sd in pixels, w.")

    def image_gaussian(self, amplitude: float, covariance: Array) -> tuple[float, Array]:
        """The amplitude and covariance of a Gaussian object's image, which is exactly Gaussian."""
        blurred = covariance + self.width**2 * np.eye(len(covariance))
        spread = math.sqrt(np.linalg.det(covariance) / np.linalg.det(blurred))
        return amplitude * self.height * spread, blurred
