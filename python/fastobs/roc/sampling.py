"""The units that were sampled independently: single cases, or clusters of them."""

import math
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


def spread(absent: Floats, present: Floats, clusters: Clusters | None) -> Spread:
    """Return the spread of mean(absent) + mean(present), for values centred in each class.

    With independent cases and placements as values, this is DeLong's variance. With clusters of
    equal size it is Obuchowski's (1997); unequal ones get Bell and McCaffrey's correction.
    """
    if clusters is None:
        variance = sum(
            np.einsum("i,i", values, values) / (values.size * (values.size - 1))
            for values in (absent, present)
        )
        return Spread(float(variance), math.inf, min(absent.size, present.size))
    absent_sizes, present_sizes = clusters.sizes()
    absent_part, absent_df = _cluster_terms(absent, clusters.absent, absent_sizes)
    present_part, present_df = _cluster_terms(present, clusters.present, present_sizes)
    return Spread(
        float(np.sum((absent_part + present_part) ** 2)),
        min(absent_df, present_df),
        int(min(np.count_nonzero(absent_sizes), np.count_nonzero(present_sizes))),
    )


def _cluster_terms(values: Floats, codes: Ints, sizes: Ints) -> tuple[Floats, float]:
    """Return each cluster's share of one class's error, and that class's degrees of freedom."""
    totals = np.bincount(codes, values, sizes.size)
    effective_clusters = 1 / np.sum((sizes / values.size) ** 2)
    terms = totals / np.sqrt(values.size * (values.size - sizes))
    return terms, max(float(effective_clusters) - 1, 1.0)
