"""A model of the covariance with few enough parameters to be learned from a handful of images.

It has a variance for each DCT coefficient, a map of the local variance in each of three frequency
bands, and any strong patterns of random amplitude. It is held as the operator W that whitens.
"""

import dataclasses
import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.ndimage import uniform_filter
from scipy.sparse.linalg import LinearOperator, lsqr

from fastobs.arrays import Array, to_host
from fastobs.bayes.cosines import bands, filtered_variances, frequencies, to_images, to_spectra
from fastobs.errors import InputError
from fastobs.moments.training import Training

# Images of a class that teach the model. More would gain under 0.2% of SNR².
_MOST_IMAGES = 512
_MOST_PIXELS = 2**22
_MAP_PEAKS = (1 / 48, 1 / 12, 1 / 4)
# Float32 transforms leave errors near 1e-14 of the largest variance.
_LEAST_VARIANCE = 1e-12
# A map must predict unseen images better than a constant does by this many nats a pixel.
_MAP_GAIN = 0.002


@dataclass(frozen=True)
class Whitener:
    """W, from a stack of images to a stack of DCT spectra in which the noise is white."""

    gains: Array  # of the DCT coefficients
    # For each band of uneven variance: its filter, and each pixel's factor less 1.
    local: list[tuple[Array, Array]]
    # Orthonormal rows, and the fraction that is taken off the component along each.
    patterns: tuple[Array, Array] | None = None

    def _without_patterns(self, spectra: Array) -> Array:
        if self.patterns is None:
            return spectra
        rows, fractions = self.patterns
        rows = rows.astype(spectra.dtype, copy=False)
        along = spectra.reshape(len(spectra), -1) @ rows.T
        return np.asarray(
            spectra - ((along * fractions).astype(rows.dtype) @ rows).reshape(spectra.shape)
        )

    def __call__(self, images: Array) -> Array:
        spectra = to_spectra(images)
        spectra *= self.gains
        if self.local:
            changes = (to_images(spectra * band) * factors for band, factors in self.local)
            spectra += to_spectra(functools.reduce(np.add, changes))
        return self._without_patterns(spectra)

    def transposed(self, spectra: Array) -> Array:
        """Wᵀ, which turns templates for whitened images into templates for images."""
        spectra = self._without_patterns(spectra)
        if self.local:
            images = to_images(spectra)
            for band, factors in self.local:
                spectra = spectra + to_spectra(images * factors) * band
        return to_images(spectra * self.gains)

    def undo(self, spectrum: Array) -> Array:
        """The image that whitens to this spectrum."""
        rest, shape = dataclasses.replace(self, gains=np.ones(1)), (1, *spectrum.shape)
        operator = LinearOperator(
            (spectrum.size, spectrum.size),
            lambda image: rest(image.reshape(shape)).ravel(),
            lambda values: rest.transposed(values.reshape(shape)).ravel(),
            dtype=np.float64,
        )
        image = lsqr(operator, spectrum.ravel(), atol=1e-7, btol=1e-7, iter_lim=200)[0]
        return np.asarray(to_images(to_spectra(image.reshape(shape)) / self.gains)[0])

    @property
    def details(self) -> dict[str, Any]:
        return {
            "noise_maps": len(self.local),
            "noise_patterns": len(self.patterns[0]) if self.patterns else 0,
        }


def noise_samples(training: Training) -> tuple[Array, float]:
    """Uncorrelated float32 images with the within-class covariance, and their unit.

    They are Helmert's contrasts of images from all through each class. They are ordered by their
    place in the class, so that images of one scan or one background fall in the same half.
    """
    most = min(max(_MOST_PIXELS // training.pixels, 8), _MOST_IMAGES)
    contrasts, places = [], []
    for sample in training.samples:
        count = min(len(sample), most)
        picked = sample.images[np.arange(count) * len(sample) // count]
        images = to_host(picked.to_array()).reshape(count, -1).astype(np.float64)
        mean = images[0].copy()
        for before, image in enumerate(images[1:], start=1):
            image -= mean
            mean += image / (before + 1)
            image *= math.sqrt(before / (before + 1))
        contrasts.append(images[1:])
        places.append(np.arange(1, count) / count)
    unit = max(max(part.max(), -part.min()) for part in contrasts)
    if not unit:
        raise InputError("the images do not vary within a class; use npw, or add noise")
    rows = np.concatenate([(part / unit).astype(np.float32) for part in contrasts])
    order = np.argsort(np.concatenate(places), kind="stable")
    return rows[order].reshape(-1, *training.image_shape), float(unit)


def _mean_squares(rows: Array) -> Array:
    """Of the first and of the second half of a stack."""
    halves = np.array_split(rows, 2)
    return np.array([np.einsum("i...,i...->...", h, h) / len(h) for h in halves], np.float64)


def _smoothings(halves: Array, floor: float) -> tuple[Array, Array]:
    """Variances averaged over ever wider windows, up to the whole array, and their losses.

    The loss is the negative log likelihood of each half under the other's averages.
    """
    shape, averages = halves.shape[1:], [halves]
    while (width := 2 ** len(averages) + 1) < max(shape):
        size = (1, *(min(width, side) for side in shape))
        averages.append(uniform_filter(halves, size))
    means = halves.mean(axis=tuple(range(1, halves.ndim)), keepdims=True)
    stack = np.maximum([*averages, np.broadcast_to(means, halves.shape)], floor)
    return stack.mean(axis=1), (np.log(stack) + halves[::-1] / stack).mean(axis=1) / 2


def _spectrum(spectra: Array) -> Array:
    """Each coefficient's variance, smoothed in each octave as much as predicts best."""
    halves, shape = _mean_squares(spectra), spectra.shape[1:]
    # Where each image's mean was removed, the first coefficient says nothing of the signal's sum.
    corner = halves[(slice(None), *(slice(2) for _ in shape))].reshape(2, -1)
    if corner.shape[1] > 1 and corner[:, 0].mean() < 0.1 * corner[:, 1:].mean():
        halves.reshape(2, -1)[:, 0] = corner[:, 1:].mean(axis=1)
    averages, losses = _smoothings(halves, _LEAST_VARIANCE * halves.max())
    octaves = np.log2(np.maximum(frequencies(shape) * max(shape), 1)).astype(np.intp)
    best = np.argmin([np.bincount(octaves.ravel(), loss.ravel()) for loss in losses], axis=0)
    return np.asarray(np.take_along_axis(averages, best[octaves][None], axis=0)[0])


def _local_factors(white: Array) -> list[tuple[Array, Array]]:
    """What evens out each band's variance across the image, if it is uneven."""
    filters, local = bands(white.shape[1:], _MAP_PEAKS), []
    for band, expected in zip(filters.astype(np.float32), filtered_variances(filters), strict=True):
        halves = _mean_squares(to_images(white * band)) / expected
        # The floor keeps masked regions from being amplified.
        averages, losses = _smoothings(halves, 0.02)
        scores = losses.reshape(len(losses), -1).mean(axis=1)
        # A narrow band has few independent values, so that chance alone moves its scores.
        chance = 4 / (len(white) * np.square(band).sum())
        if scores.min() < scores[-1] - _MAP_GAIN - chance:
            local.append((band, (averages[scores.argmin()] ** -0.5 - 1).astype(np.float32)))
    return local


def _fit_variances(rows: Array) -> Whitener:
    spectra = to_spectra(rows)
    gains = (_spectrum(spectra) ** -0.5).astype(np.float32)
    spectra *= gains
    return Whitener(gains, _local_factors(spectra))


def _pattern_amplitudes(white: Array) -> Array:
    """Orthonormal rows (patterns, images) for principal components that noise cannot explain."""
    flat = white.reshape(len(white), -1)
    count, pixels = flat.shape
    products = flat @ flat.T
    values, vectors = np.linalg.eigh(products)
    edge = (math.sqrt(count) + math.sqrt(pixels) + 2) ** 2  # Marchenko and Pastur's, with a margin
    if found := min(int((values > 1.1 * edge).sum()), count // 8, pixels // 8):
        # Repeated backgrounds also pass that edge, but one half's do not show in the other half.
        half = count // 2
        own, weights = (part[..., -found:] for part in np.linalg.eigh(products[:half, :half]))
        seen = np.square(products[half:, :half] @ weights).mean(axis=0)
        found = int((seen > own * (1.2 + math.sqrt(32 / half))).sum())
    return np.asarray(vectors[:, count - found :].T)


def fit_whitener(rows: Array) -> tuple[Whitener, Array]:
    """Learn the model from `noise_samples`; return it and the whitened samples."""
    whitener = _fit_variances(rows)
    if len(amplitudes := _pattern_amplitudes(white := whitener(rows))):
        # The patterns inflated the other variances, so those are learned again without them.
        (found, count), pixels = amplitudes.shape, rows[0].size
        patterns = np.tensordot(amplitudes, rows, axes=1)
        others = rows - np.tensordot(amplitudes.T, patterns, axes=1)
        whitener = _fit_variances(others * math.sqrt(count / (count - found)))
        white = whitener(patterns.astype(np.float64)).reshape(found, pixels)
        _, lengths, directions = np.linalg.svd(white, full_matrices=False)
        # A sample eigenvector is partly noise, so the true variance along it is less than it shows.
        shown = np.maximum(np.square(lengths), pixels) / count
        variances = 1 + np.square(shown - pixels / count) / shown
        whitener = dataclasses.replace(whitener, patterns=(directions, 1 - variances**-0.5))
        white = whitener(rows)
    return whitener, white


def difference_error(training: Training, whitener: Whitener, white: Array, unit: float) -> float:
    """The sd of the mean difference's noise, over that of one image.

    It is lower than the counts say where the classes share backgrounds, and higher where images
    resemble their neighbours. The disagreement between two halves of the set shows either.
    """

    def variance(part: Training) -> float:
        return 1 / len(part.absent) + 1 / len(part.present)

    ratio = 1.0
    if len(halves := training.folds(2)) == 2:
        first, second = (half.present.summary.mean - half.absent.summary.mean for half in halves)
        gap = whitener((first - second).reshape(1, *training.image_shape) / unit)
        expected = sum(map(variance, halves)) * float(np.vdot(white, white)) / len(white)
        ratio = max(float(np.vdot(gap, gap)) / expected, 1e-6)
    is_clear = abs(math.log(ratio)) > 0.1 + math.sqrt(32 / training.pixels)
    return math.sqrt(variance(training) * (ratio if is_clear else 1))
