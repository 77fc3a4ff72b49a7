"""Signals of any shape: a Wiener filter for each place and octave whose energy exceeds noise's."""

import math

import numpy as np
from scipy.ndimage import uniform_filter
from scipy.special import expit

from fastobs.arrays import Array
from fastobs.bayes.cosines import bands, filtered_variances, to_images, to_spectra

# Minus the log prior odds of signal in a window, beyond the choice of its place.
_WINDOW_COST = 5.5


def _shrunk(values: Array, variances: Array, density: float, width: int) -> Array:
    """The expected signal in noisy values, judged by their energy in a window about each.

    `density` is the number of independent values for each pixel.
    """
    size = [min(width, 2 * side - 1) for side in values.shape]
    inside = uniform_filter(np.ones(values.shape), size, mode="constant")
    energy = uniform_filter(np.square(values) / variances, size, mode="constant") / inside
    energy, pixels = np.maximum(energy, 1), inside * math.prod(size)
    freedom = np.maximum(density * pixels, 1)
    evidence = freedom / 2 * (energy - 1 - np.log(energy))
    places = np.maximum(density * values.size / freedom, 1)
    likely = expit(evidence - np.log(places) - _WINDOW_COST)
    return np.asarray(values * likely * (1 - 1 / energy))


def shrink_remainder(data: Array) -> Array:
    """The expected signal in a spectrum with unit white noise. It nears the data as they grow.

    Small windows go first, and take out what they find, so that a strong speck does not let the
    noise around it through.
    """
    longest = max(data.shape)
    peaks = 0.5 ** np.arange(max(2, int(math.log2(longest)) - 1), 0, -1)
    filters = np.concatenate([np.sqrt(bands(data.shape, peaks.tolist())), [np.ones(data.shape)]])
    variances = filtered_variances(filters)
    densities = [np.mean(band**2) ** 2 / np.mean(band**4) for band in filters]
    left = data.copy()
    for level in range(1, math.ceil(math.log2(longest)) + 2):
        width = 2**level + 1
        for band, variance, density in zip(filters, variances, densities, strict=True):
            if density * math.prod(min(width, side) for side in data.shape) >= 1:
                found = _shrunk(to_images((left * band)[None])[0], variance, density, width)
                left -= to_spectra(found[None])[0] * band
    # A grating or a ripple is narrow in frequency instead.
    for level in range(math.ceil(math.log2(longest)) + 2):
        left -= _shrunk(left, np.ones(1), 1.0, 2**level + 1 if level else 1)
    return np.asarray(data - left)
