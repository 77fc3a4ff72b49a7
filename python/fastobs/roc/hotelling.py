"""Exact inference on a channelized Hotelling observer with fixed channels (Wunderlich et al.)."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.special import fdtri, ncfdtr

from fastobs.errors import InputError
from fastobs.roc.empirical import auc_from_snr
from fastobs.roc.inputs import as_finite, check_fraction

# Past this noncentrality the series for the noncentral F is slow, and its limit is exact to 1e-4.
_HUGE_NONCENTRALITY = 1e9


@dataclass(frozen=True)
class ChoInterval:
    """What the CHO would reach with unlimited training, which no trained observer's AUC exceeds.

    `snr2` is unbiased. Where it is negative, `negative` is set and `snr` is 0. `auc` and `ci` are
    `snr` and `snr_ci` on the AUC scale. `d2` is the sample's own, upward-biased SNR².
    """

    snr: float
    snr_ci: tuple[float, float]
    auc: float
    ci: tuple[float, float]
    snr2: float
    negative: bool
    d2: float


def cho_interval(absent: ArrayLike, present: ArrayLike, *, level: float = 0.95) -> ChoInterval:
    """Return the unbiased SNR² and the exact interval, from channel outputs (images, channels).

    The images must be independent, and the channels must not have been chosen on them.
    """
    absent = as_finite(absent, "absent channel outputs").astype(np.float64)
    present = as_finite(present, "present channel outputs").astype(np.float64)
    if absent.ndim != 2 or absent.shape[1:] != present.shape[1:]:
        raise InputError(
            f"expected two arrays of (images, channels), got {absent.shape} and {present.shape}; "
            "apply the same channels to both classes"
        )
    (m, p), n = absent.shape, len(present)
    _check_counts(m, n, p)
    centred = np.concatenate([absent - absent.mean(0), present - present.mean(0)])
    # Each channel is scaled to unit length, so that the rank does not depend on their units.
    lengths = np.linalg.norm(centred, axis=0).clip(np.finfo(float).tiny)
    _, singular, axes = np.linalg.svd(np.linalg.qr(centred / lengths, mode="r"))
    if singular[-1] <= 1e-10 * singular[0]:
        raise InputError(
            f"the {p} channels' outputs are constant or linearly dependent; use fewer channels"
        )
    whitened = axes @ ((present.mean(0) - absent.mean(0)) / lengths) / singular
    return cho_interval_from_d2((m + n - 2) * float(whitened @ whitened), m, n, p, level=level)


def cho_interval_from_d2(d2: float, m: int, n: int, p: int, *, level: float = 0.95) -> ChoInterval:
    """Do the same from D², by the pooled covariance of m + n images in p channels.

    D²·mn(m+n-p-1) / (p(m+n)(m+n-2)) is noncentral F(p, m+n-p-1) with noncentrality SNR²·mn/(m+n).
    """
    check_fraction("level", level)
    _check_counts(m, n, p)
    if not 0 <= d2 < math.inf:
        raise InputError(f"D² is {d2}; give a finite number that is not negative")
    size, df = m * n / (m + n), m + n - p - 1
    statistic = d2 * size * df / (p * (m + n - 2))
    low, high = (
        math.sqrt(_noncentrality(statistic, p, df, chance) / size)
        for chance in ((1 + level) / 2, (1 - level) / 2)
    )
    snr2 = float(d2 * (df - 2) / (m + n - 2) - p / size)
    snr = math.sqrt(max(snr2, 0))
    limits = auc_from_snr(low), auc_from_snr(high)
    return ChoInterval(snr, (low, high), auc_from_snr(snr), limits, snr2, snr2 < 0, float(d2))


def _check_counts(m: int, n: int, p: int) -> None:
    if min(m, n, p) < 1 or m + n < p + 4:
        raise InputError(
            f"{p} channels need images of both classes, {p + 4} or more in all, got {m} + {n}; "
            "add images or use fewer channels"
        )


def _noncentrality(statistic: float, p: int, df: int, chance: float) -> float:
    """Return the noncentrality at which F(p, df) is under `statistic` with this chance, or 0."""
    if ncfdtr(p, df, 0, statistic) <= chance:
        return 0.0
    # The numerator is then so nearly normal and narrow that a central F has its first two moments.
    total = statistic * p
    if total > _HUGE_NONCENTRALITY:
        return total / float(fdtri(total / 2, df, chance)) - p
    high = total + 10
    while ncfdtr(p, df, high, statistic) > chance:
        high *= 2
    return float(brentq(lambda value: ncfdtr(p, df, value, statistic) - chance, 0, high))
