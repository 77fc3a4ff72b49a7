"""Placement values: for each case, the share of the other class that it ranks correctly against.

Either class's placements average to the AUC, and their spread gives its variance (DeLong).
"""

from typing import NamedTuple

import numpy as np

from fastobs.roc.inputs import Floats, Ints


class Placements(NamedTuple):
    auc: float
    absent: Floats  # each case's placement minus the AUC
    present: Floats


def _count_up_to(positions: Ints, size: int) -> Ints:
    """For each index below `size`, count the positions that do not exceed it."""
    counts = np.bincount(positions, minlength=size)[:size]
    return np.cumsum(counts, out=counts)


def of_sorted(absent: Floats, present: Floats) -> Placements:
    """Return the placements of ascending scores. Counts are doubled, so a tie adds exactly 1."""
    m, n = absent.size, present.size
    below = np.searchsorted(absent, present)
    tied = np.flatnonzero(absent.take(below, mode="clip") == present)
    present_wins, absent_losses = 2 * below, _count_up_to(below, m)
    if tied.size:
        below_or_tied = below.copy()
        below_or_tied[tied] = np.searchsorted(absent, present[tied], side="right")
        present_wins = below + below_or_tied
        absent_losses += _count_up_to(below_or_tied, m)
    else:
        absent_losses *= 2
    auc = int(present_wins.sum()) / (2 * m * n)
    return Placements(auc, (2 * n - absent_losses) / (2 * n) - auc, present_wins / (2 * m) - auc)


def in_case_order(absent: Floats, present: Floats) -> Placements:
    """Return the placements in the order of the given scores."""
    absent_order, present_order = np.argsort(absent), np.argsort(present)
    ranked = of_sorted(absent[absent_order], present[present_order])
    result = Placements(ranked.auc, np.empty(absent.size), np.empty(present.size))
    result.absent[absent_order] = ranked.absent
    result.present[present_order] = ranked.present
    return result
