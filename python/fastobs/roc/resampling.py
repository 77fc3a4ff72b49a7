"""Bootstrap intervals for any statistic of the scores: BCa for cases, Student's for clusters."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from fastobs.compute.draws import as_seed
from fastobs.errors import InputError
from fastobs.progress import track
from fastobs.roc import intervals, placements
from fastobs.roc.inputs import Floats, Ints, as_finite, as_scores, check_fraction
from fastobs.roc.sampling import ClusterLabels, Clusters, Spread, as_clusters, spread

Statistic = Callable[[Floats, Floats], float]

RESAMPLES = range(100, 1_000_001)
_JACKKNIFE_GROUPS = 50


@dataclass(frozen=True)
class Bootstrap:
    """A statistic with its bootstrap error. `ci` is None if every resample gives the same value."""

    estimate: float
    se: float
    ci: tuple[float, float] | None
    resamples: int
    seed: int


def _auc(absent: Floats, present: Floats) -> float:
    return placements.of_sorted(absent, present).auc


def bootstrap(
    absent: ArrayLike,
    present: ArrayLike,
    statistic: Statistic | None = None,
    *,
    resamples: int = 2000,
    seed: int | None = None,
    level: float = 0.95,
    clusters: ClusterLabels | None = None,
) -> Bootstrap:
    """Resample cases, or whole clusters, for an interval of `statistic(absent, present)`.

    The statistic is the AUC unless given, and gets ascending scores. Each class keeps its number of
    cases or clusters, unless a cluster holds both. Without a seed, one is drawn and recorded.
    """
    absent, present = as_scores(absent, present)
    check_fraction("level", level)
    if resamples not in RESAMPLES:
        raise InputError(f"resamples is {resamples}; give a number from 100 to 1,000,000")
    seed = as_seed(seed)
    statistic = statistic or _auc
    random = np.random.default_rng(seed)
    m, n = absent.size, present.size
    grouped = as_clusters(clusters, m, n)
    units = grouped or Clusters(np.arange(m), np.arange(m, m + n), m + n)
    ranked = [
        (np.sort(scores), codes[np.argsort(scores, kind="stable")])
        for scores, codes in ((absent, units.absent), (present, units.present))
    ]

    def measure(copies: Ints) -> float | None:
        """Apply the statistic to so many copies of each unit, unless a class is all but gone."""
        sample = [np.repeat(scores, copies[codes]) for scores, codes in ranked]
        return float(statistic(*sample)) if min(map(len, sample)) > 1 else None

    strata = _strata(units)
    drawn: list[float] = []
    with track("bootstrap", resamples) as advance:
        while len(drawn) < resamples:
            chosen = [
                stratum[random.integers(stratum.size, size=stratum.size)] for stratum in strata
            ]
            value = measure(np.bincount(np.concatenate(chosen), minlength=units.count))
            if value is not None:
                drawn.append(value)
                advance(1)
    values = as_finite(drawn, "resampled statistics")
    estimate = float(statistic(ranked[0][0], ranked[1][0]))
    if values.min() == values.max():
        return Bootstrap(estimate, 0.0, None, resamples, seed)

    placed, se = placements.in_case_order(absent, present), float(values.std(ddof=1))
    _, df, count = spread(placed.absent, placed.present, grouped)
    widening = math.sqrt(count / (count - 1))  # resampling k units understates a variance
    if grouped:
        # The resamples of a few clusters cannot reach as far as the truth: BCa covers only 87%.
        error = Spread((se * widening) ** 2, df, count)
        if 0 <= values.min() <= values.max() <= 1:
            return Bootstrap(
                estimate, se, intervals.of_share(estimate, error, level), resamples, seed
            )
        limits = intervals.wald(estimate, se * widening, level, df)
        return Bootstrap(estimate, se, limits, resamples, seed)

    bias = ndtri(((values < estimate).sum() + (values <= estimate).sum() + 1) / (2 * resamples + 2))
    acceleration = _acceleration(
        measure, [random.permutation(each) for each in strata], units.count
    )
    reach = intervals.critical_value(level) * widening
    shifted = bias + np.array([-reach, reach])
    shares = ndtr(bias + shifted / (1 - acceleration * shifted).clip(1e-9))
    low, high = np.quantile(values, shares, method="weibull").tolist()
    return Bootstrap(estimate, se, (low, high), resamples, seed)


def _strata(units: Clusters) -> list[Ints]:
    """Return the sets of units that are resampled apart."""
    if units.mixed():
        return [np.arange(units.count)]
    return [np.flatnonzero(sizes) for sizes in units.sizes()]


def _acceleration(measure: Callable[[Ints], float | None], strata: list[Ints], count: int) -> float:
    """Return a sixth of the statistic's skewness, from a jackknife over groups of units."""
    effects = []
    for stratum in strata:
        left_out = []
        for group in np.array_split(stratum, min(stratum.size, _JACKKNIFE_GROUPS)):
            if (value := measure(1 - np.bincount(group, minlength=count))) is not None:
                left_out.append(value)
        values = as_finite(left_out, "resampled statistics")
        effects += [(values.mean() - value) * (1 - 1 / values.size) for value in values]
    squares = sum(effect**2 for effect in effects)
    return float(sum(effect**3 for effect in effects) / (6 * squares**1.5)) if squares else 0.0
