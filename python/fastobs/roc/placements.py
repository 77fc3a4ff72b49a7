"""Placement values: for each case, the share of the other class that it ranks correctly against.

Either class's placements average to the AUC, and their spread gives its variance (DeLong).
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from fastobs.roc.inputs import Floats, Ints


class Placements(NamedTuple):
    auc: float
    absent: Floats  # each case's placement minus the AUC
    present: Floats


_BLOCK = 2**14  # a search within so many scores stays in cache
_WORTH_THREADS = 2**17

Item = TypeVar("Item")
Result = TypeVar("Result")


def _map(function: Callable[[Item], Result], items: Iterable[Item], scores: int) -> list[Result]:
    """Map on threads if the scores are many. NumPy's sort and search release the GIL."""
    if scores < _WORTH_THREADS:
        return list(map(function, items))
    from concurrent.futures import ThreadPoolExecutor

    from fastobs.compute import thread_count

    with ThreadPoolExecutor(thread_count()) as pool:
        return list(pool.map(function, items))


def _count_below(others: Floats, scores: Floats) -> tuple[Ints, Ints]:
    """For ascending scores, count the others below each, and list those that tie with another."""
    below = np.empty(scores.size, np.intp)

    def search(start: int) -> Ints:
        block, counts = scores[start : start + _BLOCK], below[start : start + _BLOCK]
        low, high = others.searchsorted(block[[0, -1]])
        np.add(others[low:high].searchsorted(block), low, out=counts)
        return start + np.flatnonzero(others.take(counts, mode="clip") == block)

    return below, np.concatenate(_map(search, range(0, scores.size, _BLOCK), scores.size))


def _count_up_to(positions: Ints, size: int) -> Ints:
    """For each index below `size`, count the positions that do not exceed it."""
    counts = np.bincount(positions, minlength=size)[:size]
    return np.cumsum(counts, out=counts)


def _wins_by_case(absent: Floats, present: Floats) -> tuple[Ints, Ints]:
    """Search once for each present score. Where they fall gives the absent scores' counts too."""
    below, tied = _count_below(absent, present)
    absent_wins = _count_up_to(below, absent.size)
    if not tied.size:
        return np.add(absent_wins, absent_wins, out=absent_wins), np.add(below, below, out=below)
    below_or_tied = below.copy()
    below_or_tied[tied] = absent.searchsorted(present[tied], side="right")
    absent_wins += _count_up_to(below_or_tied, absent.size)
    return absent_wins, np.add(below, below_or_tied, out=below)


def _wins_by_value(others: Floats, scores: Floats, is_new: NDArray[np.bool_]) -> Ints:
    """Search once for each distinct score."""
    starts = np.flatnonzero(is_new)
    values = scores[starts]
    wins = others.searchsorted(values) + others.searchsorted(values, side="right")
    return np.repeat(wins, np.diff(starts, append=scores.size))


def of_sorted(absent: Floats, present: Floats) -> Placements:
    """Return the placements of ascending scores.

    A score's wins are the other class's scores under it, counted twice so that a tie adds 1.
    """
    m, n = absent.size, present.size
    is_new = [np.append(True, scores[1:] != scores[:-1]) for scores in (absent, present)]
    if sum(map(np.count_nonzero, is_new)) < (m + n) / 4:  # ratings
        absent_wins = _wins_by_value(present, absent, is_new[0])
        present_wins = _wins_by_value(absent, present, is_new[1])
    else:
        absent_wins, present_wins = _wins_by_case(absent, present)
    wins = int(present_wins.sum())
    placed = Placements(
        wins / (2 * m * n), (2 * n - wins / m) - absent_wins, present_wins - wins / n
    )
    np.divide(placed.absent, 2 * n, out=placed.absent)
    np.divide(placed.present, 2 * m, out=placed.present)
    return placed


def in_any_order(absent: Floats, present: Floats) -> Placements:
    """Return the placements where their order is not needed, which is several times faster."""
    return of_sorted(*_map(np.sort, (absent, present), present.size))


def in_case_order(absent: Floats, present: Floats) -> Placements:
    """Return the placements in the order of the given scores."""
    absent_order, present_order = _map(np.argsort, (absent, present), present.size)
    ranked = of_sorted(absent[absent_order], present[present_order])
    result = Placements(ranked.auc, np.empty(absent.size), np.empty(present.size))
    result.absent[absent_order] = ranked.absent
    result.present[present_order] = ranked.present
    return result
