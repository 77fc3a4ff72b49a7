"""The empirical AUC with its interval, and the SNR of scores."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from fastobs.roc import intervals, placements
from fastobs.roc.inputs import as_scores, check_choice, check_fraction
from fastobs.roc.sampling import ClusterLabels, as_clusters, spread


@dataclass(frozen=True)
class Auc:
    """An area under the ROC curve, its standard error and its confidence interval."""

    auc: float
    se: float
    ci: tuple[float, float]


def auc(
    absent: ArrayLike,
    present: ArrayLike,
    *,
    level: float = 0.95,
    interval: str = "logit",
    clusters: ClusterLabels | None = None,
) -> Auc:
    """Return the chance that a present case outscores an absent one. Ties count a half.

    The standard error is DeLong's, and `interval` is "logit" or "wald". Where several scores come
    from one scan or patient, pass `clusters=(absent labels, present labels)`; a label may occur
    in both classes. An AUC under 0.5 is reported as it is.
    """
    absent, present = as_scores(absent, present)
    check_fraction("level", level)
    check_choice("interval", interval, ("logit", "wald"))
    units = as_clusters(clusters, absent.size, present.size)
    placed = (placements.in_case_order if units else placements.in_any_order)(absent, present)
    error = spread(placed.absent, placed.present, units)
    limits = intervals.of_share(placed.auc, error, level, interval)
    return Auc(placed.auc, math.sqrt(error.variance), limits)


def snr(absent: ArrayLike, present: ArrayLike) -> float:
    """Return the difference of the mean scores over the root of the mean of their variances.

    Scores that are constant in each class give 0 if the classes agree, and else ±infinity.
    """
    absent, present = (scores.astype(np.float64) for scores in as_scores(absent, present))
    if absent.min() == absent.max() and present.min() == present.max():
        gap = present[0] - absent[0]
        return math.copysign(math.inf, gap) if gap else 0.0
    # Likelihood ratios can be so large that their squares overflow.
    scale = max(np.abs(absent).max(), np.abs(present).max())
    absent, present = absent / scale, present / scale
    variance = (absent.var(ddof=1) + present.var(ddof=1)) / 2
    return float((present.mean() - absent.mean()) / math.sqrt(variance))


def d_prime(auc: float) -> float:
    """Return √2·Φ⁻¹(auc): the SNR at which normal scores of equal variance have this AUC."""
    if auc in (0, 1):
        return math.copysign(math.inf, auc - 0.5)
    check_fraction("auc", auc, example=0.8)
    return math.sqrt(2) * NormalDist().inv_cdf(auc)


def auc_from_snr(snr: float) -> float:
    """Return Φ(snr/√2): the AUC of normal scores with this SNR."""
    return math.erfc(-snr / 2) / 2
