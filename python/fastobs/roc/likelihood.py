"""Maximum likelihood of an ROC model, from each class's counts in ordered categories.

The unknowns are (a, log b) and the cuts between categories. A cut touches two categories only, so
the information matrix is tridiagonal with a border of two, and a step takes linear time.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dgtsv
from scipy.special import ndtri, xlogy

from fastobs.roc.inputs import Floats, Ints
from fastobs.roc.models import Model

STEP = 1e-5  # of central differences
_TINY = 1e-100
_MAX_TRIALS = 200
_MAX_LOG_B = 10.0


class Point(NamedTuple):
    shape: Floats  # a and log b
    cuts: Floats
    chances: Floats  # [class][category]
    log_likelihood: float


def _tails(model: Model, shape: Floats, cuts: Floats) -> Floats:
    return model.tails(shape[0], math.exp(shape[1]), cuts)


def _per_category(at_cuts: Floats, first: float = 0, last: float = 0) -> Floats:
    """Turn a running total at the cuts into each category's part."""
    parts = np.empty((*at_cuts.shape[:-1], at_cuts.shape[-1] + 1))
    parts[..., :-1] = at_cuts
    parts[..., -1] = last
    parts[..., 1:] -= at_cuts
    parts[..., 0] -= first
    return parts


def _point(model: Model, counts: Ints, shape: Floats, cuts: Floats) -> Point:
    tails = _tails(model, shape, cuts)
    from_below, from_above = _per_category(tails[:, 0], 0, 1), -_per_category(tails[:, 1], 1, 0)
    chances = np.maximum(np.where(from_below.cumsum(1) < 0.5, from_below, from_above), _TINY)
    return Point(shape, cuts, chances, float(xlogy(counts, chances).sum()))


class Information:
    """The gradient and Fisher's expected information at one point."""

    def __init__(self, model: Model, counts: Ints, point: Point) -> None:
        shape, cuts, self.chances = point.shape, point.cuts, point.chances
        changes = np.array(
            [
                _tails(model, shape + step[:2], cuts + step[2])
                - _tails(model, shape - step[:2], cuts - step[2])
                for step in STEP * np.eye(3)
            ]
        )
        in_lower_tail = self.chances.cumsum(1)[:, :-1] < 0.5
        slopes = np.where(in_lower_tail, changes[:, :, 0], -changes[:, :, 1]) / (2 * STEP)
        self.by_shape, self.by_cut = _per_category(slopes[:2]), slopes[2]

        ratio = counts / self.chances
        self.shape_gradient = np.einsum("sck,ck->s", self.by_shape, ratio)
        self.cut_gradient = np.sum(self.by_cut * (ratio[:, :-1] - ratio[:, 1:]), 0)

        # An outlier in a category that the model all but excludes curves the likelihood far more
        # than is expected, and steps that ignore this overshoot.
        weight = np.maximum(counts.sum(1, keepdims=True), ratio / 10) / self.chances
        weighted = self.by_shape * weight
        self.corner = np.einsum("sck,tck->st", weighted, self.by_shape)
        self.border = np.sum(self.by_cut * (weighted[..., :-1] - weighted[..., 1:]), 1)
        self.diagonal = np.sum(self.by_cut**2 * (weight[:, :-1] + weight[:, 1:]), 0)
        self.beside = -np.sum(self.by_cut[:, :-1] * self.by_cut[:, 1:] * weight[:, 1:-1], 0)

    def solve(self, for_shape: Floats, for_cuts: Floats, damping: float) -> tuple[Floats, Floats]:
        """Solve (information + damping) x = (for_shape, for_cuts)."""
        right = np.vstack([self.border, for_cuts]).T
        solved = dgtsv(self.beside, self.diagonal + damping, self.beside, right)[3]
        reduced = self.corner + damping * np.eye(2) - self.border @ solved[:, :2]
        shape = np.linalg.lstsq(reduced, for_shape - self.border @ solved[:, 2])[0]
        return shape, solved[:, 2] - solved[:, :2] @ shape

    def influence(self, gradient: Floats) -> tuple[float, Floats]:
        """For a function of the shape, return its variance and what one case in each cell adds."""
        # The damping settles directions in which the likelihood is flat, as at d_a = 0.
        shape, cuts = self.solve(gradient, np.zeros_like(self.diagonal), damping=1e-6)
        change = np.tensordot(shape, self.by_shape, 1) + _per_category(self.by_cut * cuts)
        return float(gradient @ shape), change / self.chances


def _starting_cuts(model: Model, counts: Ints, shape: Floats) -> Floats:
    """Place the cuts where the model expects as many cases below them as there are."""
    spanned = np.linspace(-7, 7, 60)
    grid = np.union1d(spanned, ((shape[0] + spanned) / math.exp(shape[1])).clip(-30, 30))
    expected = counts.sum(1) @ _tails(model, shape, grid)[:, 0] / counts.sum()
    observed = counts.sum(0).cumsum()[:-1] / counts.sum()
    cuts: Floats = np.interp(ndtri(observed), ndtri(expected.clip(1e-15, 1 - 1e-15)), grid)
    return cuts + 1e-6 * np.arange(cuts.size)  # no two may coincide


def maximize(model: Model, counts: Ints, a: float, b: float) -> tuple[Point, bool]:
    """Climb from (a, b) by damped Fisher scoring. Return the top, and whether it was reached."""
    shape = np.array([a, math.log(b)])
    point = _point(model, counts, shape, _starting_cuts(model, counts, shape))
    local = Information(model, counts, point)
    tolerance = max(1e-11, -1e-14 * point.log_likelihood)
    damping = 0.1
    for _ in range(_MAX_TRIALS):
        shape_step, cut_step = local.solve(local.shape_gradient, local.cut_gradient, damping)
        promised = (local.shape_gradient @ shape_step + local.cut_gradient @ cut_step) / 2
        if abs(promised) < tolerance:
            return point, True
        shape, cuts = point.shape + shape_step, point.cuts + cut_step
        gain = 0.0
        if abs(shape[1]) < _MAX_LOG_B and (np.diff(cuts) > 0).all():
            trial = _point(model, counts, shape, cuts)
            gain = trial.log_likelihood - point.log_likelihood
        if gain > 0:
            point, local = trial, Information(model, counts, trial)
        damping = max(damping / 5, 1e-8) if gain > abs(promised) / 2 else max(damping * 4, 0.01)
    return point, False
