"""Maximum-likelihood fits of the binormal and the proper binormal ROC curves."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from fastobs.errors import InputError
from fastobs.roc import empirical, intervals
from fastobs.roc.curves import Curve
from fastobs.roc.inputs import Floats, Ints, as_scores, check_choice
from fastobs.roc.likelihood import STEP, Information, Point, maximize
from fastobs.roc.models import MODELS, Model, c_and_d_a
from fastobs.roc.sampling import ClusterLabels, Spread, as_clusters, spread

MAX_CATEGORIES = 200


@dataclass(frozen=True)
class Fit:
    """A fitted ROC curve, as (a, b) and as (c, d_a), with standard errors.

    Degenerate data fixes no curve: the parameters are then None, and `note` says what `auc` is.
    """

    model: str
    auc: float
    se: float
    ci: tuple[float, float]
    a: float | None = None
    b: float | None = None
    c: float | None = None
    d_a: float | None = None
    a_se: float | None = None
    b_se: float | None = None
    c_se: float | None = None
    d_a_se: float | None = None
    degenerate: bool = False
    note: str = ""

    def curve(self, points: int = 401) -> Curve:
        """Return the fitted curve, with thresholds on the model's latent scale."""
        if self.a is None or self.b is None:
            raise InputError("degenerate data has no fitted curve; use roc.curve on the scores")
        cuts = np.concatenate([[np.inf], np.linspace(6, -6, points - 2), [-np.inf]])
        fpf, tpf = MODELS[self.model].tails(self.a, self.b, cuts)[:, 1].clip(0, 1)
        return Curve(fpf, tpf, cuts)


def fit(
    absent: ArrayLike,
    present: ArrayLike,
    model: str = "binormal",
    *,
    level: float = 0.95,
    clusters: ClusterLabels | None = None,
) -> Fit:
    """Fit the "binormal" or the "proper" binormal model to ratings or continuous scores.

    Only the scores' order matters. Standard errors come from Fisher's information, or with
    `clusters` (see `auc`) from the spread between clusters.
    """
    check_choice("model", model, MODELS)
    absent, present = as_scores(absent, present)
    observed = empirical.auc(absent, present, level=level, clusters=clusters)
    floors, counts = _categories(absent, present)
    if outcome := _degenerate_outcome(model, counts, observed.auc):
        return _degenerate(model, *outcome, observed)
    point = _best_point(model, counts, observed.auc)
    if point is None:
        note = "the likelihood has no maximum at finite parameters, so the AUC is the empirical one"
        return _degenerate(model, observed.auc, note, observed)

    units = as_clusters(clusters, absent.size, present.size)
    information = Information(MODELS[model], counts, point)

    def spread_of(gradient: Floats) -> Spread:
        variance, by_cell = information.influence(gradient)
        if units is None:
            return Spread(max(variance, 0), math.inf, min(absent.size, present.size))
        absent_part, present_part = (
            cells[np.searchsorted(floors, scores, side="right") - 1] * scores.size
            for cells, scores in zip(by_cell, (absent, present), strict=True)
        )
        return spread(absent_part - absent_part.mean(), present_part - present_part.mean(), units)

    shape = point.shape
    area, a, b, c, d_a = _quantities(MODELS[model], shape).tolist()
    changes = [
        _quantities(MODELS[model], shape + step) - _quantities(MODELS[model], shape - step)
        for step in STEP * np.eye(2)
    ]
    spreads = [spread_of(gradient) for gradient in np.transpose(changes) / (2 * STEP)]
    se, a_se, b_se, c_se, d_a_se = (math.sqrt(each.variance) for each in spreads)
    limits = intervals.of_share(area, spreads[0], level)
    if model == "proper" and observed.auc <= 0.5:
        note = (
            "the scores do no better than chance, and a proper curve cannot fall under it; "
            "the standard error and the interval are the empirical ones"
        )
        return Fit(model, area, observed.se, _widened(observed.ci, area), a, b, c, d_a, note=note)
    if model == "proper" and a == 0:
        note = "d_a is at its bound of 0, where it has no standard error"
        return Fit(model, area, se, limits, a, b, c, d_a, b_se=b_se, c_se=c_se, note=note)
    return Fit(model, area, se, limits, a, b, c, d_a, a_se, b_se, c_se, d_a_se)


def _quantities(model: Model, shape: Floats) -> Floats:
    a, b = shape[0], math.exp(shape[1])
    return np.array([model.area(a, b), a, b, *c_and_d_a(a, b)])


def _categories(absent: Floats, present: Floats) -> tuple[Floats, Ints]:
    """Return each category's lowest score, and the counts by class and category.

    A run of scores from one class is one category, which leaves the maximum where it is (Metz,
    Herman and Shen, 1998). Past MAX_CATEGORIES, neighbouring runs are pooled.
    """
    values = np.unique(np.concatenate([absent, present]))
    below = np.array(
        [np.append(np.searchsorted(np.sort(each), values), each.size) for each in (absent, present)]
    )
    has_absent, has_present = np.diff(below) > 0
    continues = (has_absent[1:] == has_absent[:-1]) & (has_present[1:] == has_present[:-1])
    continues &= has_absent[1:] != has_present[1:]
    starts = np.flatnonzero(np.append(True, ~continues))
    if starts.size > MAX_CATEGORIES:
        # Narrower categories at both ends keep what the tails say about b.
        shares = (1 - np.cos(np.linspace(0, np.pi, MAX_CATEGORIES - 1))) / 2
        starts = starts[np.union1d(0, 1 + np.rint(shares * (starts.size - 2)).astype(np.intp))]
    return values[starts], np.diff(below[:, np.append(starts, values.size)])


def _degenerate_outcome(model: str, counts: Ints, observed: float) -> tuple[float, str] | None:
    """Return the AUC and its explanation, if the operating points fix no curve of the model."""
    fpf, tpf = 1 - counts.cumsum(1)[:, :-1] / counts.sum(1, keepdims=True)
    left, right, bottom, top = fpf == 0, fpf == 1, tpf == 0, tpf == 1
    if (left | top).all() and left.any() and top.any():
        return 1.0, "every operating point lies on the perfect curve, so the fitted AUC is 1"
    if (right | bottom).all() and right.any() and bottom.any():
        area = 0.5 if model == "proper" else 0.0
        return area, f"the classes are in reverse order, so the fitted AUC is {area:g}, its least"
    if fpf.size < 2:
        return observed, "two parameters need two operating points, so the AUC is the empirical one"
    flat = np.unique(tpf[~(left | right)]).size < 2
    upright = np.unique(fpf[~(bottom | top)]).size < 2
    if (model == "binormal" and (flat or upright)) or (left | top).all():
        return observed, "the operating points form a step, so the AUC is the empirical one"
    return None


def _widened(limits: intervals.Interval, value: float) -> intervals.Interval:
    return min(limits[0], value), max(limits[1], value)


def _degenerate(model: str, area: float, note: str, observed: empirical.Auc) -> Fit:
    return Fit(model, area, observed.se, _widened(observed.ci, area), degenerate=True, note=note)


def _best_point(model: str, counts: Ints, observed: float) -> Point | None:
    separation = math.sqrt(2) * float(ndtri(observed))
    binormal, reached = maximize(MODELS["binormal"], counts, separation, 1.0)
    if model == "binormal":
        return binormal if reached else None
    # The proper likelihood can have several maxima, two of them at d_a = 0. By symmetry, a
    # climb that starts there stays there.
    a, b = (binormal.shape[0], math.exp(binormal.shape[1])) if reached else (separation, 1.0)
    folded_b = 1 / math.tan(math.pi / 2 * max(observed, 0.52))
    starts = [(0.0, folded_b), (0.0, 1 / folded_b), (max(a, 0.1), b)]
    tops = [maximize(MODELS[model], counts, *start)[0] for start in starts]
    if (top := _highest(tops)).shape[0] == 0:  # a higher maximum may lie just inside
        top = _highest([top, maximize(MODELS[model], counts, 0.3, math.exp(top.shape[1]))[0]])
    return top._replace(shape=np.array([abs(top.shape[0]), top.shape[1]]))  # ±a are one curve


def _highest(tops: list[Point]) -> Point:
    """Prefer d_a = 0 to a climb that only crept toward it."""
    return max(tops, key=lambda top: top.log_likelihood + 1e-8 * (top.shape[0] == 0))
