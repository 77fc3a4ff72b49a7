"""Filters in the orthonormal DCT basis, which suits images that do not wrap around."""

from collections.abc import Sequence

import numpy as np
import scipy.fft

from fastobs.arrays import Array, Shape


def to_spectra(images: Array) -> Array:
    """The DCT of each image of a stack."""
    return np.asarray(scipy.fft.dctn(images, axes=range(1, images.ndim), norm="ortho"))


def to_images(spectra: Array) -> Array:
    """The inverse of `to_spectra`."""
    return np.asarray(scipy.fft.idctn(spectra, axes=range(1, spectra.ndim), norm="ortho"))


def centroid(spectrum: Array) -> Array:
    """The centre of an image's energy, given its spectrum."""
    energy = np.square(to_images(spectrum[None])[0]).ravel()
    places = np.indices(spectrum.shape).reshape(spectrum.ndim, -1)
    return np.asarray(places @ energy / energy.sum())


def frequencies(shape: Shape) -> Array:
    """Each coefficient's radial frequency, in cycles per pixel."""
    axes = zip(np.indices(shape, sparse=True), shape, strict=True)
    return np.asarray(np.sqrt(sum(np.square(index / (2 * side)) for index, side in axes)))


def bands(shape: Shape, peaks: Sequence[float]) -> Array:
    """Smooth gains (bands, *shape) that sum to 1, each being 1 at one of the rising `peaks`."""
    octave = np.log2(np.maximum(frequencies(shape), peaks[0]))
    ramps = np.array([np.interp(octave, np.log2(peaks), unit) for unit in np.eye(len(peaks))])
    gains = np.square(np.sin(np.pi / 2 * ramps))
    return np.asarray(gains[gains.reshape(len(gains), -1).any(axis=1)])


def filtered_variances(gains: Array) -> Array:
    """Each pixel's variance in unit white noise after each of a stack of filters.

    It rises toward the edges. A squared cosine is a constant plus one of twice the frequency.
    """
    variances = np.square(gains)
    for _ in range(1, gains.ndim):  # each turn moves its axis to the end
        power = np.moveaxis(variances, 1, -1)
        side = power.shape[-1]
        doubled = scipy.fft.rfft(power, 2 * side).real
        odd = np.arange(1, 2 * side, 2)
        ripple = doubled[..., np.minimum(odd, 2 * side - odd)]
        variances = (doubled[..., :1] + ripple - power[..., :1]) / side
    largest = variances.max(axis=tuple(range(1, gains.ndim)), keepdims=True)
    return np.asarray(np.maximum(variances, 1e-9 * largest))
