"""The fixed-channel CHO's SNR where a scan gives several ROIs.

The exact interval inverts a noncentral F, whose parameters follow from the number of images. Here
they come from the differences between whole scans, as a jackknife over scans gives them. If a
scan's ROIs are all alike, that is the exact interval of one ROI a scan. For the cases in between,
bench/detect_coverage.py measures the coverage.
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
from fastobs.scans.source import LEAST_SCANS

# Past this noncentrality a central F with the same two moments is as good, and much quicker.
_LARGE_NONCENTRALITY = 1e4
# Past this, the covariance's inverse rests on directions that no scan has shown.
_MOST_LEVERAGE = 0.9


@dataclass(frozen=True)
class Separation:
    """The distance between two classes' outputs, and what its distribution depends on.

    Λ is the covariance of the mean difference, in units of the ROIs' own covariance K.
    """

    distance: float  # the sample's SNR², less the bias that inverting an estimate of K gives
    bias: float  # tr Λ
    roughness: float  # tr Λ²
    along: float  # Λ along the mean difference
    df: float  # what the estimate of K is worth
    doubt: float  # and one over the degrees of freedom of Λ's

    @property
    def snr2(self) -> float:
        """Corrected for bias, and so negative at times."""
        return self.distance - self.bias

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
        high = self.distance + self.bias
        while self._chance_below(high, level) > chance:
            high *= 2
        return float(brentq(lambda snr2: self._chance_below(snr2, level) - chance, 0, high))

    def _chance_below(self, snr2: float, level: float) -> float:
        """The chance of a smaller distance, by a noncentral F with the right mean and variance."""
        student = intervals.critical_value(level, 1 / max(self.doubt, 1e-9))
        along = self.along * (student / intervals.critical_value(level)) ** 2
        scale = (2 * snr2 * along + self.roughness) / (2 * snr2 + self.bias)
        dimension, noncentrality = self.bias / scale, snr2 / scale
        df = 1 / (1 / self.df + self.doubt * self.roughness / (snr2 + self.bias) ** 2)
        total, mean = self.distance * self.df / (self.df - 2) / scale, dimension + noncentrality
        if noncentrality > _LARGE_NONCENTRALITY:
            return float(fdtr(mean**2 / (mean + noncentrality), df, total / mean))
        chance = float(ncfdtr(dimension, df, noncentrality, total / dimension))
        return float(total > mean) if math.isnan(chance) else chance  # NaN far out in a tail


def _group_means(values: Array, codes: Array) -> Array:
    """In place of each row, the mean of the rows with its code."""
    totals = np.column_stack([np.bincount(codes, column) for column in values.T])
    return np.asarray(totals[codes] / np.bincount(codes)[codes, None])


def _sources_of_variance(centred: list[Array], clusters: Clusters) -> tuple[Array, Array]:
    """K's parts and their degrees of freedom: between scans, between a scan's classes, within."""
    values, scans = np.concatenate(centred), np.concatenate([clusters.absent, clusters.present])
    cells = np.concatenate([2 * clusters.absent, 2 * clusters.present + 1])
    of_scan, of_cell = _group_means(values, scans), _group_means(values, cells)
    filled, mixed = np.count_nonzero(np.bincount(cells)), clusters.mixed()
    counts = np.array([clusters.count, filled - clusters.count, len(values) - filled])
    dfs = (counts - np.array([2 - mixed, mixed, 0])).clip(1)  # the two class means take one each
    parts = np.array([part.T @ part for part in (of_scan, of_cell - of_scan, values - of_cell)])
    # Unequal scans count as fewer equal ones.
    evenness = 1 / np.sum((np.bincount(scans) / len(scans)) ** 2) / clusters.count
    worth = (dfs * np.array([evenness, evenness, 1])).clip(1)
    return parts * (counts / dfs / len(values))[:, None, None], worth


def _mean_error(centred: list[Array], clusters: Clusters) -> tuple[Array, float]:
    """The covariance of the mean difference, and its degrees of freedom."""
    absent, present = (
        np.column_stack(
            [
                unit_terms(first * a, (1 - first) * b, clusters)
                for a, b in zip(centred[0].T, centred[1].T, strict=True)
            ]
        )
        for first in (1, 0)
    )
    df = plain_df(clusters)
    if not clusters.mixed():
        dfs = [np.count_nonzero(sizes) - 1.0 for sizes in clusters.sizes()]
        variances = [float(np.sum(terms**2)) for terms in (absent, present)]
        df = min(satterthwaite(variances, dfs), 2 * df)
    return (present - absent).T @ (present - absent), max(df, 2)


def separation(absent: Array, present: Array, clusters: Clusters) -> Separation:
    """Compare two classes' channel outputs, (ROIs, channels), with the scan as the unit."""
    p, scans = absent.shape[1], [int(np.count_nonzero(sizes)) for sizes in clusters.sizes()]
    these = f"the ROIs come from {scans[0]} absent and {scans[1]} present scans"
    if min(scans) < LEAST_SCANS:
        raise InputError(f"{these}, and an interval needs {LEAST_SCANS} of each; add repeat scans")
    too_few = InputError(
        f"{these}, too few or too alike for {p} channels; use fewer channels, or "
        f"{p + 4} scans or more in all"
    )
    centred = [outputs - outputs.mean(axis=0) for outputs in (absent, present)]
    parts, dfs = _sources_of_variance(centred, clusters)
    variances, axes = np.linalg.eigh(parts.sum(axis=0))
    if variances[0] <= 1e-12 * variances[-1]:
        raise too_few
    whitening = axes / np.sqrt(variances)
    parts = whitening.T @ parts @ whitening
    # Each part has shaped the K that it is measured by, and so looks smaller than it is.
    seen = np.trace(parts, axis1=1, axis2=2) / p
    leverages = (p + 1) * seen / dfs
    if leverages.max() > _MOST_LEVERAGE:
        raise too_few
    excess = float(np.sum(seen / (1 - leverages)))  # of K's estimated inverse over the true one
    gains = 1 / (1 - leverages) / excess

    difference = (present.mean(axis=0) - absent.mean(axis=0)) @ whitening
    d2 = float(difference @ difference)
    direction = difference / math.sqrt(d2) if d2 else np.eye(p)[0]
    shares = gains * (parts @ direction @ direction)
    shares /= shares.sum()
    df = min(excess * (p + 1) / (excess - 1) - p + 1, 1 / np.sum(shares**2 / dfs))

    error, error_df = _mean_error([each @ whitening for each in centred], clusters)
    source = int(min(scans) == clusters.count)  # the part that this error is made of
    # The floor matters only if the classes share all their noise.
    error = gains[source] * error + 1e-6 / (len(absent) + len(present)) * np.eye(p)
    bias = float(np.trace(error))
    # The square of an estimated covariance is too large by about its trace squared over its df.
    roughness = (np.sum(error**2) - bias**2 / error_df) / (1 + 1 / error_df - 2 / error_df**2)
    # Where the scans are all that K's estimate rests on, its df holds Λ's error already.
    doubt = float(1 - gains[source] * seen[source]) / error_df
    along = float(direction @ error @ direction)
    return Separation(d2 / excess, bias, max(roughness, bias**2 / p), along, max(df, 3.0), doubt)
