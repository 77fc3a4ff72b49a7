"""The difference between two empirical AUCs."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fastobs.errors import InputError
from fastobs.roc import intervals, placements
from fastobs.roc.inputs import as_scores, check_fraction
from fastobs.roc.ratings import Ratings
from fastobs.roc.sampling import (
    ClusterLabels,
    Clusters,
    Spread,
    as_clusters,
    plain_df,
    satterthwaite,
    spread,
)


@dataclass(frozen=True)
class Comparison:
    """The first AUC minus the second, with a two-sided test that the difference is 0."""

    aucs: tuple[float, float]
    difference: float
    se: float
    ci: tuple[float, float]
    p: float
    paired: bool


def compare(
    first: tuple[ArrayLike, ArrayLike],
    second: tuple[ArrayLike, ArrayLike],
    *,
    paired: bool,
    level: float = 0.95,
    clusters: ClusterLabels | None = None,
    second_clusters: ClusterLabels | None = None,
) -> Comparison:
    """Compare two observers or systems, each given as (absent, present), by DeLong's test.

    `paired=True` says that both scored the same cases, in the same order; `clusters` (see `auc`)
    then labels both. Unpaired samples are independent, and `second_clusters` labels the second.
    """
    check_fraction("level", level)
    if len(first) != 2 or len(second) != 2:
        raise InputError("expected each set of scores as a pair; pass (absent, present)")
    one, other = (placements.in_case_order(*as_scores(*scores)) for scores in (first, second))
    sizes, other_sizes = ((each.absent.size, each.present.size) for each in (one, other))
    units = as_clusters(clusters, *sizes)
    if paired:
        if sizes != other_sizes:
            raise InputError(
                f"a paired comparison needs the same cases, got {sizes[0]} + {sizes[1]} and "
                f"{other_sizes[0]} + {other_sizes[1]} scores; compare them unpaired"
            )
        if second_clusters is not None:
            raise InputError("paired scores share their clusters; leave second_clusters out")
        error = spread(one.absent - other.absent, one.present - other.present, units)
    else:
        if clusters is not None and second_clusters is None:
            raise InputError("unpaired scores have their own clusters; pass second_clusters too")
        other_units = as_clusters(second_clusters, *other_sizes)
        error = _of_unpaired([(one, units), (other, other_units)])
    difference = one.auc - other.auc
    limits, p = intervals.of_difference(difference, error, level)
    se = math.sqrt(error.variance)
    return Comparison((one.auc, other.auc), difference, se, limits, p, paired)


def compare_ratings(
    first: Ratings, second: Ratings, *, paired: bool, level: float = 0.95
) -> Comparison:
    """Compare two sets of ratings. Pairs go by case if both name their cases, or else by order."""
    one, other = first.scores(), second.scores()
    if paired and "case" in first.labels and "case" in second.labels:
        other = _in_order_of(first, second).scores()
    clusters, second_clusters = one.clusters, other.clusters
    if paired:
        if clusters and second_clusters and clusters != second_clusters:
            raise InputError("the two sets put their cases in different clusters; make them agree")
        clusters, second_clusters = clusters or second_clusters, None
    return compare(
        (one.absent, one.present),
        (other.absent, other.present),
        paired=paired,
        level=level,
        clusters=clusters,
        second_clusters=second_clusters,
    )


def _in_order_of(first: Ratings, second: Ratings) -> Ratings:
    cases = first.labels["case"].cells()
    positions = {case: index for index, case in enumerate(second.labels["case"].cells())}
    if unmatched := positions.keys() ^ set(cases):
        raise InputError(
            f"case {min(unmatched)!r} is in only one of the two sets of scores; "
            "a paired comparison needs the same cases in both"
        )
    ordered = second.take(np.array([positions[case] for case in cases]))
    if (changed := np.flatnonzero(first.truth != ordered.truth)).size:
        raise InputError(f"case {cases[changed[0]]!r} has two truths; correct one set of scores")
    return ordered


def _of_unpaired(samples: list[tuple[placements.Placements, Clusters | None]]) -> Spread:
    spreads = [spread(placed.absent, placed.present, units) for placed, units in samples]
    # The two skews partly cancel in a difference, so each pays half its penalty (see `spread`).
    dfs = [
        math.sqrt(each.df * plain_df(units))
        for each, (_, units) in zip(spreads, samples, strict=True)
    ]
    variances = [each.variance for each in spreads]
    return Spread(
        sum(variances), satterthwaite(variances, dfs), min(each.units for each in spreads)
    )
