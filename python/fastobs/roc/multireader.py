"""Multi-reader multi-case (MRMC) analysis of empirical AUCs."""

import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import chdtrc, fdtrc

from fastobs.errors import InputError
from fastobs.roc import intervals, placements
from fastobs.roc.anova import Anova
from fastobs.roc.covariances import COVARIANCES, readings
from fastobs.roc.design import Design
from fastobs.roc.inputs import check_choice, check_fraction
from fastobs.roc.ratings import Ratings
from fastobs.roc.sampling import Spread, plain_df
from fastobs.roc.ustatistics import Variances

MAX_TREATMENTS = 100
# A variance is a difference of numbers near 1, so one this small is rounding error.
_NO_VARIANCE = 1e-15


@dataclass(frozen=True)
class TreatmentAuc:
    """A treatment's mean AUC over readers. Without a positive variance, `se` to `ci` are None."""

    treatment: str
    auc: float
    variance: float
    se: float | None
    df: float | None
    ci: tuple[float, float] | None
    readers: dict[str, float]


@dataclass(frozen=True)
class Difference:
    """The first mean AUC minus the second. Without a positive variance, `se` to `p` are None."""

    first: str
    second: str
    difference: float
    variance: float
    se: float | None = None
    df: float | None = None
    ci: tuple[float, float] | None = None
    p: float | None = None


@dataclass(frozen=True)
class Mrmc:
    """A reader study's result. `F` to `p` test that all treatments have one mean AUC.

    With fixed readers `df2` is infinite and `chi2` is df1·F. Without a test, `note` says why.
    """

    method: str
    covariance: str | None
    fixed: str | None
    design: str
    level: float
    treatments: tuple[TreatmentAuc, ...]
    differences: tuple[Difference, ...]
    note: str
    F: float | None = None
    df1: int | None = None
    df2: float | None = None
    p: float | None = None
    chi2: float | None = None


def mrmc(
    ratings: Ratings,
    *,
    method: str = "or",
    covariance: str | None = None,
    fixed: str | None = None,
    level: float = 0.95,
    interval: str = "logit",
) -> Mrmc:
    """Compare treatments, with readers and cases both taken as random samples.

    `method` is "or" (Obuchowski-Rockette-Hillis, for fully crossed designs) or "u-statistic" (for
    any design). The first takes a `covariance`, "jackknife" (the default), "delong" or "unbiased",
    and can hold "readers" or "cases" `fixed`. `interval` is the scale for each treatment's AUC.
    """
    check_choice("method", method, ("or", "u-statistic"))
    check_choice("interval", interval, ("logit", "wald"))
    check_fraction("level", level)
    design = Design.of(ratings)
    if len(design.treatments) > MAX_TREATMENTS:
        raise InputError(f"there are over {MAX_TREATMENTS} treatments; check the columns")
    model: Anova | Variances
    if method == "or":
        covariance = (covariance or "jackknife").lower()
        model = _anova(design, covariance, fixed)
    elif covariance or fixed or design.clusters:
        what = "clustered cases" if design.clusters else f"fixed {fixed}" if fixed else covariance
        raise InputError(f"the U-statistic method cannot handle {what}; use the method 'or'")
    else:
        model = Variances(design)

    positions = range(len(design.treatments))
    treatments = tuple(_treatment(design, model, one, level, interval) for one in positions)
    differences = tuple(
        _difference(design, model, *pair, level) for pair in itertools.combinations(positions, 2)
    )
    note = _note(method, treatments, differences)
    test = {}
    if len(differences) == 1 or (differences and method == "or"):
        test = _omnibus_test(model, differences[0])
    return Mrmc(
        method, covariance, fixed, design.name(), level, treatments, differences, note, **test
    )


def _anova(design: Design, covariance: str, fixed: str | None) -> Anova:
    check_choice("covariance", covariance, COVARIANCES)
    if fixed is not None:
        check_choice("fixed factor", fixed, ("readers", "cases"))
    if (name := design.name()) != "fully crossed":
        raise InputError(
            f"Obuchowski-Rockette needs a fully crossed design, and this one is {name}; "
            "complete it, or use --method u-statistic"
        )
    if len(design.readers) < 2 and fixed != "readers":
        raise InputError(
            "the design has a single reader, so the variance over readers is unknown; "
            "add a reader column, or use --fixed readers"
        )
    aucs = np.reshape(
        [placements.in_any_order(*scores).auc for scores in readings(design)],
        design.absent.shape[:2],
    )
    return Anova(aucs, COVARIANCES[covariance](design), fixed, plain_df(design.clusters))


def _treatment(
    design: Design, model: Anova | Variances, one: int, level: float, interval: str
) -> TreatmentAuc:
    name, mean = design.treatments[one], float(model.means[one])
    aucs = zip(design.readers, model.aucs[one].tolist(), strict=True)
    readers = {reader: auc for reader, auc in aucs if not math.isnan(auc)}
    variance, df = model.of_treatment(one)
    if variance < _NO_VARIANCE:
        return TreatmentAuc(name, mean, variance, None, None, None, readers)
    limits = intervals.of_share(mean, Spread(variance, df, len(readers)), level, interval)
    return TreatmentAuc(name, mean, variance, math.sqrt(variance), df, limits, readers)


def _difference(
    design: Design, model: Anova | Variances, one: int, other: int, level: float
) -> Difference:
    names = design.treatments[one], design.treatments[other]
    difference = float(model.means[one] - model.means[other])
    variance, df = model.of_difference(one, other)
    if variance < _NO_VARIANCE:
        return Difference(*names, difference, variance)
    limits, p = intervals.of_difference(
        difference, Spread(variance, df, len(design.readers)), level
    )
    return Difference(*names, difference, variance, math.sqrt(variance), df, limits, p)


def _omnibus_test(model: Anova | Variances, pair: Difference) -> dict[str, Any]:
    """Set the treatments' spread against half the variance of any one difference."""
    if pair.df is None:
        return {}
    statistic = float(np.var(model.means, ddof=1)) / (pair.variance / 2)
    df1 = model.means.size - 1
    test = {"F": statistic, "df1": df1, "df2": pair.df}
    if math.isinf(pair.df):
        return test | {"chi2": df1 * statistic, "p": float(chdtrc(df1, df1 * statistic))}
    return test | {"p": float(fdtrc(df1, pair.df, statistic))}


def _note(
    method: str, treatments: tuple[TreatmentAuc, ...], differences: tuple[Difference, ...]
) -> str:
    estimates = [(f"treatment {each.treatment!r}", each.variance) for each in treatments]
    estimates += [(f"{each.first!r} - {each.second!r}", each.variance) for each in differences]
    notes = [
        f"the estimated variance of {name} is "
        f"{'negative' if variance < -_NO_VARIANCE else 'zero'}, so it has no interval or p-value"
        for name, variance in estimates
        if variance < _NO_VARIANCE
    ]
    if len(treatments) == 1:
        notes.append("there is one treatment, so nothing is tested")
    if len(treatments) > 2 and method != "or":
        notes.append("the U-statistic method tests pairs of treatments only")
    return "; ".join(notes)
