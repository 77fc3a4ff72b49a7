"""The number of images that a wanted precision takes."""

import bisect
import math
from collections.abc import Callable

from scipy.special import ndtri, owens_t

from fastobs.errors import InputError
from fastobs.roc import intervals
from fastobs.roc.empirical import d_prime
from fastobs.roc.hotelling import cho_interval_from_d2
from fastobs.roc.inputs import check_fraction
from fastobs.roc.sampling import Spread

MAX_IMAGES = 10**8


def sample_size(
    auc: float, half_width: float, *, channels: int | None = None, level: float = 0.95
) -> int:
    """Return the independent images per class at which an AUC's interval is 2·half_width wide.

    The interval is that of `auc` on normal scores of equal variance or, given `channels`, that of
    `cho_interval`. It is taken at the expected outcome, so half of all studies get a wider one.
    """
    check_fraction("auc", auc, example=0.8)
    check_fraction("half_width", half_width, example=0.02)
    check_fraction("level", level)
    if channels is None:
        return _least_size(lambda size: _empirical_interval(auc, size, level), 2, half_width)
    if auc < 0.5 or channels < 1:
        raise InputError("a CHO has an AUC of 0.5 or more and at least one channel; correct them")
    return _least_size(
        lambda size: _cho_interval(auc, size, channels, level), channels // 2 + 3, half_width
    )


def _empirical_interval(auc: float, size: int, level: float) -> intervals.Interval:
    # The chance that one case ranks correctly against two of the other class.
    twice_right = auc - 2 * float(owens_t(ndtri(auc), 1 / math.sqrt(3)))
    variance = (auc * (1 - auc) + 2 * (size - 1) * (twice_right - auc**2)) / size**2
    return intervals.of_share(auc, Spread(variance, math.inf, size), level)


def _cho_interval(auc: float, size: int, channels: int, level: float) -> intervals.Interval:
    expected = (
        (d_prime(auc) ** 2 + 2 * channels / size) * (2 * size - 2) / (2 * size - channels - 3)
    )
    return cho_interval_from_d2(expected, size, size, channels, level=level).ci


def _least_size(
    interval: Callable[[int], intervals.Interval], least: int, half_width: float
) -> int:
    def is_enough(size: int) -> bool:
        low, high = interval(size)
        return high - low <= 2 * half_width

    size = bisect.bisect_left(range(MAX_IMAGES), True, lo=least, key=is_enough)
    if size >= MAX_IMAGES:
        raise InputError(f"that takes over {MAX_IMAGES:,} images a class; allow a wider interval")
    return size
