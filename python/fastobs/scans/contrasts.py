"""Differences between results, and the dose at which two reconstructions are equal.

Each result has an interval of its own, which is lopsided near 0. Limits of sums and differences
are put together from those (Zou and Donner's method), with the correlation that shared scans show.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fastobs.arrays import Array
from fastobs.roc.intervals import critical_value
from fastobs.scans.estimates import Estimate
from fastobs.scans.source import Pair

MOST_REPEATS = 100_000
_POWER_Z = 0.8416  # for a power of 80%
_DOSE_STEPS = 200


@dataclass(frozen=True)
class Measured:
    """A value, its limits, and each of a study's scans' part in its error, scaled to length 1."""

    value: float
    low: float
    high: float
    terms: Array

    @classmethod
    def of(cls, estimate: Estimate, scans: Pair, count: int) -> "Measured":
        """The SNR of a result whose ROIs come from these of `count` numbered scans."""
        terms = sum(
            np.bincount(codes, values / len(values), count)
            for codes, values in zip(scans, estimate.effects, strict=True)
        )
        low, high = estimate.snr_ci
        return cls(estimate.snr, min(low, estimate.snr), max(high, estimate.snr), _unit(terms))

    def power(self, exponent: float) -> "Measured":
        value, low, high = (
            math.copysign(abs(x) ** exponent, x) for x in (self.value, self.low, self.high)
        )
        return Measured(value, low, high, self.terms)


def _unit(terms: Array | int) -> Array:
    return np.asarray(terms / (np.linalg.norm(terms) or 1.0))


@dataclass(frozen=True)
class Difference:
    """The first SNR minus the second."""

    snr: float
    ci: tuple[float, float]
    paired: bool

    @property
    def verdict(self) -> Literal["higher", "lower", "open"]:
        return "higher" if self.ci[0] > 0 else "lower" if self.ci[1] < 0 else "open"

    def repeats_to_settle(self, scans: int, level: float) -> int | None:
        """The scans of each class that would settle an open difference, were it as measured.

        That is with a chance of 80%. None if it is settled, or if over 100,000 would not do.
        """
        if self.verdict != "open" or not self.snr:
            return None
        margin = self.snr - self.ci[0] if self.snr > 0 else self.ci[1] - self.snr
        needed = scans * (margin / self.snr * (1 + _POWER_Z / critical_value(level))) ** 2
        return math.ceil(needed) if needed <= MOST_REPEATS else None


def difference(first: Measured, second: Measured, level: float) -> Difference:
    shared = int(np.count_nonzero(first.terms * second.terms))
    correlation = min(float(first.terms @ second.terms), 1.0)
    # What pairing gains is itself estimated, from the scans that the two share.
    student = critical_value(level, max(shared - 2, 2)) / critical_value(level) if shared else 1.0
    unlike = ((first.high - first.low) - (second.high - second.low)) / 2
    value = first.value - second.value
    below, above = (
        math.sqrt(
            student**2 * (1 - correlation) * (one**2 + other**2) + max(correlation, 0) * unlike**2
        )
        for one, other in (
            (first.value - first.low, second.high - second.value),
            (first.high - first.value, second.value - second.low),
        )
    )
    return Difference(value, (value - below, value + above), shared > 0)


def between(first: Measured, second: Measured, share: float) -> Measured:
    """The SNR this far from one dose to the next, taking SNR² to be linear in the dose."""
    ends = [(1 - share, first.power(2)), (share, second.power(2))]
    value = sum(weight * end.value for weight, end in ends)
    low, high = (
        np.linalg.norm(sum(w * abs(getattr(end, side) - end.value) * end.terms for w, end in ends))
        for side in ("low", "high")
    )
    terms = _unit(sum(weight * (end.high - end.low) * end.terms for weight, end in ends))
    return Measured(value, value - float(low), value + float(high), terms).power(0.5)


@dataclass(frozen=True)
class Saving:
    """The share of the reference's dose that is saved at equal detectability.

    Whatever would lie outside the doses that were measured is None, and `remark` says why.
    """

    dose: float | None
    saving: float | None
    ci: tuple[float | None, float | None]
    remark: str


def dose_saving(
    reference: Measured, reference_dose: float, curve: Mapping[float, Measured], level: float
) -> Saving:
    """Find where a curve of two or more doses meets the reference.

    The interval holds every dose at which the two cannot be told apart (as in Fieller's method).
    """
    doses = sorted(curve)

    def gap_at(dose: float) -> Difference:
        step = min(int(np.searchsorted(doses, dose, side="right")), len(doses) - 1)
        low, high = doses[step - 1], doses[step]
        share = (dose - low) / (high - low)
        return difference(between(curve[low], curve[high], share), reference, level)

    grid = np.union1d(np.geomspace(doses[0], doses[-1], _DOSE_STEPS), doses)
    limits = np.array([gap_at(dose).ci for dose in grid])
    # Below `least` the curve is surely worse than the reference, and above `most` surely better.
    least = _last_rise(-grid[::-1], -limits[::-1, 1])
    most = _last_rise(grid, limits[:, 0])
    squares = np.array([curve[dose].power(2).value for dose in doses]) - reference.power(2).value
    equal, remark = _last_rise(np.array(doses), squares), ""
    if reference.value <= 0:
        equal, remark = None, "the reference does not detect this signal"
    elif equal is None:
        remark = "not reached at the highest dose"
    elif squares.min() > 0:
        equal, remark = None, "already better at the lowest dose"

    def saved(dose: float | None) -> float | None:
        return None if dose is None else 1 - abs(dose) / reference_dose

    return Saving(equal, saved(equal), (saved(most), saved(least)), remark)


def _last_rise(places: Array, values: Array) -> float | None:
    """Where a broken line rises through 0 for good; its start if it is above 0 throughout."""
    if values[-1] <= 0:
        return None
    if values.min() > 0:
        return float(places[0])
    last = np.flatnonzero(values <= 0)[-1]
    return float(np.interp(0, values[last : last + 2], places[last : last + 2]))
