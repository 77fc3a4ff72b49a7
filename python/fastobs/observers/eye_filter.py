"""The matched filter behind a model of the eye."""

import math

import numpy as np
from pydantic import Field

from fastobs.channels.fixed import radial_frequencies
from fastobs.moments.training import Training
from fastobs.observers.base import Fitted
from fastobs.observers.linear import NoisyObserver


class EyeFilteredMatchedFilter(NoisyObserver):
    """The matched filter with an eye filter (NPWE).

    The template is the signal filtered by E², E = ρ^1.3·exp(-0.04ρ²) at ρ cycles per degree.
    A volume is filtered slice by slice.
    """

    pixel_size: float = Field(default=0.3, gt=0, description="As displayed, in mm.")
    viewing_distance: float = Field(default=500.0, gt=0, description="In mm.")

    def learn(self, training: Training) -> Fitted:
        shape = training.image_shape
        degrees = math.degrees(2 * math.atan(self.pixel_size / (2 * self.viewing_distance)))
        rho = radial_frequencies(shape[-2:]) / degrees
        axes = range(-rho.ndim, 0)
        spectrum = np.fft.fftn(training.difference.reshape(shape), axes=axes)
        template = np.fft.ifftn(spectrum * (rho**1.3 * np.exp(-0.04 * rho**2)) ** 2, axes=axes)
        return self.with_score_noise(training, template.real.ravel())
