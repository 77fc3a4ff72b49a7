"""The covariance over cases of the AUCs in a fully crossed study.

Each function returns a matrix over readings: every reader under the first treatment, and so on.
"""

from collections.abc import Callable, Iterator

import numpy as np

from fastobs.errors import InputError
from fastobs.roc import placements
from fastobs.roc.design import Design
from fastobs.roc.inputs import Floats
from fastobs.roc.sampling import Clusters, unit_terms
from fastobs.roc.ustatistics import Products


def readings(design: Design) -> Iterator[tuple[Floats, Floats]]:
    """Yield the absent and the present scores of each reading."""
    for index in np.ndindex(design.absent.shape[:2]):
        yield design.absent[index], design.present[index]


def _delong(design: Design) -> Floats:
    placed = (placements.in_case_order(*scores) for scores in readings(design))
    terms = np.array([unit_terms(each.absent, each.present, design.clusters) for each in placed])
    return terms @ terms.T


def _jackknife(design: Design) -> Floats:
    changes = np.array([_leave_one_out(*scores, design.clusters) for scores in readings(design)])
    changes -= changes.mean(1, keepdims=True)
    covariance: Floats = changes @ changes.T * (1 - 1 / changes.shape[1])
    return covariance


def _leave_one_out(absent: Floats, present: Floats, clusters: Clusters | None) -> Floats:
    """Return how the AUC changes when each case, or each cluster, is left out."""
    placed, m, n = placements.in_case_order(absent, present), absent.size, present.size
    if clusters is None:
        return -np.concatenate([placed.absent / (m - 1), placed.present / (n - 1)])
    absent_sizes, present_sizes = clusters.sizes()
    lost = n * clusters.totals(clusters.absent, placed.absent)
    lost += m * clusters.totals(clusters.present, placed.present)
    # The pairs inside a cluster were counted from both sides.
    lost -= _wins_inside(absent, present, clusters) - placed.auc * absent_sizes * present_sizes
    changes: Floats = -lost / ((m - absent_sizes) * (n - present_sizes))
    return changes


def _wins_inside(absent: Floats, present: Floats, clusters: Clusters) -> Floats:
    """Count the correctly ranked pairs inside each cluster, by ranking on (cluster, score)."""
    values, ranks = np.unique(np.concatenate([absent, present]), return_inverse=True)
    absent_keys = np.sort(clusters.absent * values.size + ranks[: absent.size])
    floors = clusters.present * values.size
    keys = floors + ranks[absent.size :]
    below = (absent_keys.searchsorted(keys) + absent_keys.searchsorted(keys, "right")) / 2
    return clusters.totals(clusters.present, below - absent_keys.searchsorted(floors))


def _unbiased(design: Design) -> Floats:
    if design.clusters is not None:
        raise InputError(
            "the unbiased covariance cannot handle clustered cases; use jackknife or delong"
        )
    return Products.of(design).covariance()


COVARIANCES: dict[str, Callable[[Design], Floats]] = {
    "jackknife": _jackknife,
    "delong": _delong,
    "unbiased": _unbiased,
}
