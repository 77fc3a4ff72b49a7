"""The fixed-channel CHO's SNR where a scan gives several ROIs.

The exact interval inverts a noncentral F, whose parameters follow from the number of images.
Here they are estimated from the differences between whole scans, as leaving out one scan at a time
would. If a scan's ROIs are all alike, that gives back the exact interval of one ROI a scan.
bench/detect_coverage.py measures the coverage in between.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import fdtr, ncfdtr

from fastobs.arrays import Array
from fastobs.errors import InputError
from fastobs.roc import intervals
from fastobs.roc.sampling import Clusters, plain_df, satterthwaite, unit_terms

LEAST_SCANS = 3
# Past this noncentrality a central F with the same two moments is as good, and much quicker.
_LARGE_NONCENTRALITY = 1e4


@dataclass(frozen=True)
class Separation:
    """The distance between two classes' outputs, and what its distribution depends on.

    Λ is the covariance of the mean difference, in units of the ROIs' own covariance K.
    """

    d2: float  # the sample's own, upward-biased SNR²
    channels: int
    bias: float  # tr Λ
    roughness: float  # tr Λ²
    along: float  # Λ along the mean difference
    covariance_df: float  # what the estimate of K is worth
    scan_df: float  # and that of Λ

    @property
    def snr2(self) -> float:
        """Corrected for bias, and so negative at times."""
        df = self.covariance_df
        return self.d2 * (df - self.channels - 1) / df - self.bias

    @property
    def p(self) -> float:
        """The chance of a distance this large between classes that do not differ."""
        return 1 - self._chance_below(0.0, 0.95)

    def snr_limits(self, level: float) -> tuple[float, float]:
        low, high = (self._snr2_at((1 + side * level) / 2, level) for side in (1, -1))
        return math.sqrt(low), math.sqrt(high)

    def _snr2_at(self, chance: float, level: float) -> float:
        if self._chance_below(0.0, level) <= chance:
            return 0.0
        high = self.d2 + self.bias
        while self._chance_below(high, level) > chance:
            high *= 2
        return float(brentq(lambda snr2: self._chance_below(snr2, level) - chance, 0, high))

    def _chance_below(self, snr2: float, level: float) -> float:
        """P(D² ≤ d2), by the scaled noncentral F with the right mean and variance."""
        df = self.covariance_df - self.channels + 1
        # Where the scans are all that K's estimate rests on, its df holds Λ's error already.
        doubt = max(1 - 2 * self.scan_df / self.covariance_df, 0) / self.scan_df
        student = intervals.critical_value(level, 1 / max(doubt, 1e-9))
        along = self.along * (student / intervals.critical_value(level)) ** 2
        scale = (2 * snr2 * along + self.roughness) / (2 * snr2 + self.bias)
        dimension, noncentrality = self.bias / scale, snr2 / scale
        denominator_df = 1 / (1 / df + doubt * self.roughness / (snr2 + self.bias) ** 2)
        total = self.d2 * df / self.covariance_df / scale
        if noncentrality > _LARGE_NONCENTRALITY:
            mean = dimension + noncentrality
            return float(fdtr(mean**2 / (mean + noncentrality), denominator_df, total / mean))
        chance = float(ncfdtr(dimension, denominator_df, noncentrality, total / dimension))
        # Far out in a tail the series gives NaN.
        return float(total > dimension + noncentrality) if math.isnan(chance) else chance


def separation(absent: Array, present: Array, clusters: Clusters) -> Separation:
    """Compare two classes' channel outputs, (ROIs, channels), with the scan as the unit."""
    channels, total = absent.shape[1], len(absent) + len(present)
    scans = [int(np.count_nonzero(sizes)) for sizes in clusters.sizes()]
    if min(scans) < LEAST_SCANS:
        raise InputError(
            f"the ROIs come from {scans[0]} absent and {scans[1]} present scans, and an interval "
            f"needs {LEAST_SCANS} of each; add repeat scans"
        )
    centred = [outputs - outputs.mean(axis=0) for outputs in (absent, present)]
    # Each scan's part in the error of the absent mean, and of the present mean.
    parts = [
        np.column_stack(
            [
                unit_terms(first * a, (1 - first) * b, clusters)
                for a, b in zip(centred[0].T, centred[1].T, strict=True)
            ]
        )
        for first in (1, 0)
    ]
    scatter = sum(c.T @ c + len(c) * t.T @ t for c, t in zip(centred, parts, strict=True))
    variances, axes = np.linalg.eigh(scatter / total)
    if variances[0] <= 1e-12 * variances[-1]:
        raise _too_few(channels, scans)
    whitening = axes / np.sqrt(variances)
    covariance_df = _covariance_df(np.concatenate(centred) @ whitening, clusters)
    if covariance_df < channels + 2:
        raise _too_few(channels, scans)
    parts = [part @ whitening for part in parts]
    terms = parts[1] - parts[0]
    # The floor matters only if the classes share all their noise.
    error = terms.T @ terms + 1e-6 / total * np.eye(channels)
    df = plain_df(clusters)
    if not clusters.mixed():
        df = satterthwaite([float(np.sum(part**2)) for part in parts], [n - 1 for n in scans])
    difference = (present.mean(axis=0) - absent.mean(axis=0)) @ whitening
    d2, bias = float(difference @ difference), float(np.trace(error))
    # The square of an estimated covariance is too large by about its trace squared over its df.
    roughness = max((np.sum(error**2) - bias**2 / df) * df / (df - 2 / df + 1), bias**2 / channels)
    along = float(difference @ error @ difference / d2) if d2 else bias / channels
    return Separation(d2, channels, bias, float(roughness), along, covariance_df, df)


def _covariance_df(whitened: Array, clusters: Clusters) -> float:
    """The number of independent ROIs whose covariance would vary as much as these scans' does."""
    total, channels = whitened.shape
    codes = np.concatenate([clusters.absent, clusters.present])
    order = np.argsort(codes, kind="stable")
    scans = np.split(whitened[order], np.cumsum(np.bincount(codes))[:-1])
    mean = whitened.T @ whitened / total
    unevenness = sum(np.sum((rois.T @ rois - len(rois) * mean) ** 2) for rois in scans)
    count = clusters.count
    estimate = channels * (channels + 1) * total**2 / unevenness * (count - 2) / (count + 2)
    return float(np.clip(estimate, count - 2, total - 2))


def _too_few(channels: int, scans: list[int]) -> InputError:
    return InputError(
        f"the ROIs of {scans[0]} absent and {scans[1]} present scans are too few or too alike "
        f"for {channels} channels; use fewer channels, or {channels + 4} scans in all"
    )
