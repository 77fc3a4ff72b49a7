"""Measures of one part of the ROC curve: a partial area, and the sensitivity at a specificity."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from fastobs.errors import InputError
from fastobs.roc import intervals
from fastobs.roc.curves import Curve, curve
from fastobs.roc.inputs import Floats, Ints, as_scores, check_fraction
from fastobs.roc.sampling import ClusterLabels, as_clusters, spread


@dataclass(frozen=True)
class PartialAuc:
    """The area under the curve between two false-positive fractions.

    `standardized` is McClish's scale, on which chance is 0.5 and a perfect curve is 1.
    """

    auc: float
    se: float
    ci: tuple[float, float]
    standardized: float
    fpf: tuple[float, float]


@dataclass(frozen=True)
class Sensitivity:
    """The curve's height at a specificity, and the lowest threshold that is as specific."""

    sensitivity: float
    ci: tuple[float, float]
    specificity: float
    threshold: float


def _point_before(points: Curve, fpf: float) -> int:
    """Return the last operating point at or left of `fpf`, of which 1 - 0.9 counts as 0.1."""
    return int(np.searchsorted(points.fpf, fpf + 1e-12, side="right")) - 1


def _height(points: Curve, fpf: float) -> float:
    """Read the curve at `fpf`: along the line through tied scores, and at the top of a riser."""
    around = slice(_point_before(points, fpf), _point_before(points, fpf) + 2)
    return float(np.interp(fpf, points.fpf[around], points.tpf[around]))


def _segments(points: Curve, scores: Floats) -> Ints:
    """Return the line segment of the curve that each score belongs to."""
    return np.searchsorted(-points.thresholds, -scores) - 1


def _mean_clipped(edges: Floats, low: float, high: float) -> Floats:
    """Average clip(x, low, high) over x between each two neighbouring edges."""
    clipped, widths = edges.clip(low, high), np.diff(edges)
    inside = np.diff(clipped) * ((clipped[1:] + clipped[:-1]) / 2 - low)
    above = np.diff(edges.clip(high)) * (high - low)
    means: Floats = np.divide(inside + above, widths, out=clipped[1:] - low, where=widths > 0)
    return means + low


def partial_auc(
    absent: ArrayLike,
    present: ArrayLike,
    fpf: tuple[float, float] = (0.0, 0.2),
    *,
    level: float = 0.95,
    clusters: ClusterLabels | None = None,
) -> PartialAuc:
    """Return the area under the empirical curve over a range of 1 - specificity."""
    absent, present = as_scores(absent, present)
    check_fraction("level", level)
    if np.shape(fpf) != (2,) or not 0 <= fpf[0] < fpf[1] <= 1:
        raise InputError(f"the FPF range is {fpf}; give two rising fractions, such as 0 and 0.2")
    low, high = map(float, fpf)
    width, points = high - low, curve(absent, present)
    # Placement values, as for the whole area, but cut off at the ends of the range.
    present_part = (high - _mean_clipped(points.fpf, low, high))[_segments(points, present)] / width
    bottom = _height(points, low) if low else 0.0
    heights = _mean_clipped(points.tpf, bottom, _height(points, high))
    absent_part = heights[_segments(points, absent)] / width
    share = float(present_part.mean().clip(0, 1))
    units = as_clusters(clusters, absent.size, present.size)
    error = spread(absent_part - absent_part.mean(), present_part - share, units)
    lower, upper = intervals.of_share(share, error, level)
    chance = (low + high) / 2
    return PartialAuc(
        share * width,
        math.sqrt(error.variance) * width,
        (lower * width, upper * width),
        (1 + (share - chance) / (1 - chance)) / 2,
        (low, high),
    )


def sensitivity_at(
    absent: ArrayLike,
    present: ArrayLike,
    specificity: float,
    *,
    level: float = 0.95,
    clusters: ClusterLabels | None = None,
) -> Sensitivity:
    """Return the sensitivity at a specificity, read from the empirical curve.

    The interval is on the normal-deviate scale, where ROC curves are nearly straight. It allows for
    the error of the threshold as well as for that of the sensitivity at a known threshold.
    """
    absent, present = as_scores(absent, present)
    check_fraction("level", level)
    check_fraction("specificity", specificity, example=0.9)
    m, n = absent.size, present.size
    points, fpf = curve(absent, present), 1 - specificity
    tpf, threshold = _height(points, fpf), points.thresholds[_point_before(points, fpf)]

    def deviate(at: float) -> float:
        """Read the curve between the middles of its treads, and keep clear of 0 and 1."""
        middles = ((math.floor(at * m - 0.5) + np.array([0.5, 1.5])) / m).clip(0, 1)
        height = np.interp(at, middles, [_height(points, each) for each in middles])
        return float(ndtri((height * n + 0.25) / (n + 0.5)))

    centre, across = deviate(fpf), float(ndtri(fpf))
    reach = 2 * _deviate_sd(across) / math.sqrt(m)
    ends = ndtr([across - reach, across + reach]).clip(0.5 / m, 1 - 0.5 / m)
    slope = (deviate(ends[1]) - deviate(ends[0])) / max(np.ptp(ndtri(ends)), 1e-9)
    calls = -_calls(absent, fpf), _calls(present, tpf)
    sds = _deviate_sd(across) * slope, _deviate_sd(centre)
    error = spread(calls[0] * sds[0], calls[1] * sds[1], as_clusters(clusters, m, n))
    # A class whose scores are all tied shows no spread, so it is given the binomial one.
    unseen = sum(sd**2 / error.units for sd, each in zip(sds, calls, strict=True) if not each.any())
    se = math.sqrt(error.variance + unseen)
    low, high = ndtr(intervals.wald(centre, se, level, error.df)).tolist()
    # If the true threshold may well lie past every absent score, nothing bounds that side.
    tail = (1 - level) / 2
    low = 0.0 if specificity**m > tail else min(low, tpf)
    high = 1.0 if fpf**m > tail else max(high, tpf)
    return Sensitivity(tpf, (low, high), specificity, float(threshold))


def _deviate_sd(deviate: float) -> float:
    """Return the sd that one case gives to Φ⁻¹ of a share, where that is `deviate`."""
    return math.sqrt(2 * math.pi * ndtr(deviate) * ndtr(-deviate)) * math.exp(deviate**2 / 2)


def _calls(scores: Floats, share: float) -> Floats:
    """Mark the top `share` of the scores, never none or all, and standardize. Ties share a mark."""
    count = min(max(round(share * scores.size), 1), scores.size - 1)
    cut = np.partition(scores, -count)[-count]
    above, tied = scores > cut, scores == cut
    calls = above + tied * (count - above.sum()) / tied.sum()
    standardized: Floats = (calls - calls.mean()) / (np.inf if tied.all() else calls.std(ddof=1))
    return standardized
