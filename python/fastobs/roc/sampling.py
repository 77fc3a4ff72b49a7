"""The units that were sampled independently: single cases, or clusters of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastobs.errors import InputError
from fastobs.roc.inputs import Floats, Ints

ClusterLabels = tuple[ArrayLike, ArrayLike]


class Spread(NamedTuple):
    """The variance of an estimate, and what its interval needs to know about the sample."""

    variance: float
    df: float
    units: int  # independent units in the class that has fewer


@dataclass(frozen=True)
class Clusters:
    """The cluster of each case, numbered from 0 across both classes."""

    absent: Ints
    present: Ints
    count: int

    def sizes(self) -> tuple[Ints, Ints]:
        """Return the absent and the present cases in each cluster."""
        return (
            np.bincount(self.absent, minlength=self.count),
            np.bincount(self.present, minlength=self.count),
        )

    def mixed(self) -> bool:
        """Say whether any cluster holds cases of both classes."""
        return bool(np.logical_and(*self.sizes()).any())

    def totals(self, codes: Ints, values: Floats) -> Floats:
        """Add up one class's values by cluster."""
        return np.bincount(codes, values, self.count).astype(np.float64, copy=False)


def as_clusters(labels: ClusterLabels | None, m: int, n: int) -> Clusters | None:
    """Number the labels of m absent and n present cases. None means that no two share a label."""
    if labels is None:
        return None
    if len(labels) != 2:
        raise InputError("expected clusters as a pair; pass (absent labels, present labels)")
    absent, present = np.asarray(labels[0]), np.asarray(labels[1])
    if (absent.shape, present.shape) != ((m,), (n,)):
        raise InputError(
            f"expected {m} and {n} cluster labels, got shapes {absent.shape} and {present.shape}; "
            "give each score one label"
        )
    joined = np.concatenate([absent, present])
    if (joined != joined).any() or (joined.dtype == object and None in joined.tolist()):
        raise InputError("a cluster label is missing; give each score one label")
    names, codes = np.unique(
        joined.astype(str) if joined.dtype == object else joined, return_inverse=True
    )
    if names.size == m + n:
        return None
    clusters = Clusters(codes[:m], codes[m:], names.size)
    for name, sizes in zip(("absent", "present"), clusters.sizes(), strict=True):
        if np.count_nonzero(sizes) < 2:
            raise InputError(
                f"all {name} scores come from one cluster, so their variance is unknown; "
                "add scans or patients"
            )
    return clusters


def plain_df(clusters: Clusters | None) -> float:
    """Return the degrees of freedom that the clusters' sizes alone allow."""
    return math.inf if clusters is None else min(map(_df_of_sizes, clusters.sizes()))


def _df_of_sizes(sizes: Ints) -> float:
    """Unequal clusters count as fewer equal ones."""
    return max(float(1 / np.sum((sizes / sizes.sum()) ** 2)) - 1, 1.0)


def unit_terms(absent: Floats, present: Floats, clusters: Clusters | None) -> Floats:
    """Return each unit's part in the error of mean(absent) + mean(present), for centred values.

    With placements as values, the squares add up to DeLong's variance, and with clusters of equal
    size to Obuchowski's (1997). Unequal ones get Bell and McCaffrey's correction.
    """
    if clusters is None:
        return np.concatenate(
            [values / math.sqrt(values.size * (values.size - 1)) for values in (absent, present)]
        )
    return sum(_terms_by_class(absent, present, clusters), np.zeros(clusters.count))


def _terms_by_class(absent: Floats, present: Floats, clusters: Clusters) -> list[Floats]:
    by_class = (absent, present), (clusters.absent, clusters.present), clusters.sizes()
    return [
        clusters.totals(codes, values) / np.sqrt(values.size * (values.size - sizes))
        for values, codes, sizes in zip(*by_class, strict=True)
    ]


def spread(absent: Floats, present: Floats, clusters: Clusters | None) -> Spread:
    """Return the spread of mean(absent) + mean(present), for values centred in each class."""
    if clusters is None:  # the sum of the squared unit terms, without a copy of millions of values
        parts = (np.einsum("i,i", v, v) / (v.size * (v.size - 1)) for v in (absent, present))
        return Spread(float(sum(parts)), math.inf, min(absent.size, present.size))
    variance = float(np.sum(unit_terms(absent, present, clusters) ** 2))
    units = int(min(map(np.count_nonzero, clusters.sizes())))
    df = _cluster_df(absent, present, clusters, variance) if variance else plain_df(clusters)
    return Spread(variance, df, units)


def _cluster_df(absent: Floats, present: Floats, clusters: Clusters, variance: float) -> float:
    """Return how many degrees of freedom a variance between clusters is worth."""
    parts = [float(np.sum(terms**2)) for terms in _terms_by_class(absent, present, clusters)]
    dfs = [_df_of_sizes(sizes) for sizes in clusters.sizes()]
    df = min(dfs) if clusters.mixed() else satterthwaite(parts, dfs)
    # Near an AUC of 1 the values are skewed. If clusters explain their variance, a rare cluster
    # carries most of it, and more so where the two classes' errors cancel. Student's t with k - 1
    # then covers 88% at k = 10. This penalty is calibrated by simulation (bench/coverage.py).
    values = np.concatenate([absent / absent.size, present / present.size])
    skewness = np.mean((values / values.std()) ** 3)
    explained = max(1 - np.sum(values**2) / sum(parts), 0)
    cancelled = max(1 - variance / sum(parts), 0)
    return max(float(df / (1 + abs(skewness) * explained**2 * (1 + cancelled) / 2)), 1.0)


def satterthwaite(variances: Sequence[float], dfs: Sequence[float]) -> float:
    """Return the degrees of freedom of a sum of independent variance estimates."""
    uncertainty = sum(part**2 / df for part, df in zip(variances, dfs, strict=True))
    return float(sum(variances) ** 2 / uncertainty) if uncertainty else min(dfs)
