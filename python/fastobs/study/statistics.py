"""Means and paired comparisons over training repeats."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fastobs.roc import intervals
from fastobs.roc.sampling import Spread
from fastobs.study.plan import Grid, Point

LEVEL = 0.95


@dataclass(frozen=True)
class Estimate:
    """A value, with whatever is known of its uncertainty and what that rests on."""

    value: float
    se: float | None
    ci: tuple[float, float] | None
    basis: str
    p: float | None = None  # of a difference: two-sided, for 0


def over_repeats(values: Sequence[float], overlap: float = 0.0) -> Estimate:
    """The mean, with Student's interval and test. `overlap` widens them for shared images."""
    mean, count = float(np.mean(values)), len(values)
    if count < 2:
        return Estimate(mean, None, None, "one repeat")
    variance = float(np.var(values, ddof=1)) * (1 / count + overlap)
    basis = f"{count} {'splits' if overlap else 'repeats'}"
    if (se := math.sqrt(variance)) < intervals.NO_SPREAD:
        return Estimate(mean, None, None, f"{basis}, all equal")
    _, p = intervals.of_difference(mean, Spread(variance, count - 1, count), LEVEL)
    return Estimate(mean, se, intervals.wald(mean, se, LEVEL, count - 1), basis, p)


def at_least_test_error(auc: Estimate, test_errors: Sequence[float]) -> Estimate:
    """A few repeats can agree by luck, but their mean is no surer than their test sets allow."""
    assert auc.se is not None
    assert auc.ci is not None
    least = math.hypot(*test_errors) / len(test_errors)
    low, high = intervals.wald(auc.value, least, LEVEL)
    ci = max(min(low, auc.ci[0]), 0.0), min(max(high, auc.ci[1]), 1.0)
    return Estimate(auc.value, max(auc.se, least), ci, auc.basis)


def _rival(point: Point, candidates: list[Point]) -> Point | None:
    """The baseline's variant to hold a point against: the first with the same grid values."""
    for other in candidates:
        if other.train_pairs in (point.train_pairs, 0) and (
            other.label == point.label
            or all(other.grid.get(name, value) == value for name, value in point.grid.items())
        ):
            return None if other is point else other
    return None


def comparable_pairs(grid: Grid) -> Iterator[tuple[Point, Point]]:
    """Each method with the baseline, then each point of a sweep with the sweep's first."""
    trained = [point for point in grid.points if point.train_pairs] or grid.points
    baseline = grid.experiment.baseline or (trained[0].label if trained else None)
    rivals: dict[object, list[Point]] = {setting: [] for setting in grid.settings}
    for point in grid.points:
        if point.label == baseline:
            rivals[point.setting].append(point)
    for point in grid.points:
        if rival := _rival(point, rivals[point.setting]):
            yield point, rival
    firsts: dict[tuple[str, str, int], Point] = {}
    for point in grid.points:
        place = point.setting.source.name, point.name, point.train_pairs
        if (first := firsts.setdefault(place, point)) is not point:
            yield point, first
