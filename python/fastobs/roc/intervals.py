"""Confidence intervals and p-values from an estimate and its standard error."""

import math
from statistics import NormalDist

from fastobs.roc.sampling import Spread

Interval = tuple[float, float]

# Standard errors under this are rounding error: one pair in 10¹⁴ would give more.
NO_SPREAD = 1e-15


def critical_value(level: float, df: float = math.inf) -> float:
    """Return the two-sided quantile of Student's t, or of the normal if `df` is infinite."""
    if math.isinf(df):
        return -NormalDist().inv_cdf((1 - level) / 2)
    from scipy.special import stdtrit

    return -float(stdtrit(df, (1 - level) / 2))


def wald(estimate: float, se: float, level: float, df: float = math.inf) -> Interval:
    margin = critical_value(level, df) * se
    return estimate - margin, estimate + margin


def without_spread(share: float, units: int, level: float) -> Interval:
    """Bound a share when every unit of the sample agrees, as when classes separate fully.

    If a fraction q of independent pairs behaves so, `units` of them do with chance q^units at
    most. That bounds q, whatever the distributions, and the other pairs may fall either way.
    """
    agreeing = float(((1 - level) / 2) ** (1 / units))
    return share * agreeing, 1 - (1 - share) * agreeing


def _expit(value: float) -> float:
    return math.exp(min(value, 0)) / (1 + math.exp(-abs(value)))


def of_share(share: float, spread: Spread, level: float, scale: str = "logit") -> Interval:
    """Return the interval of a quantity between 0 and 1, on the logit or the plain scale."""
    se = math.sqrt(spread.variance)
    if se < NO_SPREAD or not 0 < share < 1:
        return without_spread(share, spread.units, level)
    if scale == "wald":
        low, high = wald(share, se, level, spread.df)
        return max(low, 0.0), min(high, 1.0)
    low, high = wald(math.log(share / (1 - share)), se / (share * (1 - share)), level, spread.df)
    return _expit(low), _expit(high)


def of_difference(difference: float, spread: Spread, level: float) -> tuple[Interval, float]:
    """Return the interval of a difference between two shares, and the two-sided p-value for 0."""
    from scipy.special import stdtr

    se = math.sqrt(spread.variance)
    if se < NO_SPREAD:
        low, high = without_spread((difference + 1) / 2, spread.units, level)
        # The p-value is where that bound touches 0.
        return (2 * low - 1, 2 * high - 1), min(2 * (1 + abs(difference)) ** -spread.units, 1.0)
    low, high = wald(difference, se, level, spread.df)
    return (max(low, -1.0), min(high, 1.0)), 2 * float(stdtr(spread.df, -abs(difference) / se))
