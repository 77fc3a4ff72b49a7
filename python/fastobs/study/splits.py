"""Seeded splits of a fixed set of images that keep each scan or patient on one side."""

from collections.abc import Sequence

import numpy as np

from fastobs.arrays import Array


def _shuffled(strata: Array, random: np.random.Generator) -> Array:
    """A random order in which every stretch holds the strata in their proportions."""
    places = np.empty(len(strata))
    for stratum in np.unique(strata):
        members = np.flatnonzero(strata == stratum)
        places[members] = (random.permutation(len(members)) + random.random()) / len(members)
    return np.argsort(places)


def split_by_group(
    groups: Sequence[Array], strata: Sequence[Array] | None, sizes: Sequence[int], seed: int
) -> list[list[Array]]:
    """For each size, and then for the rest, the indices of absent and of present images.

    `groups` and `strata` label each image of both classes. A part that cannot be filled comes out
    short. What a part's last group holds beyond its size is left unused.
    """
    _, firsts, numbers = np.unique(np.concatenate(groups), return_index=True, return_inverse=True)
    numbered = np.split(numbers, [len(groups[0])])
    counts = np.stack([np.bincount(each, minlength=len(firsts)) for each in numbered], axis=1)
    kinds = np.zeros(len(firsts)) if strata is None else np.concatenate(strata)[firsts]
    # Groups of one class only are strata too, so that neither class runs out early.
    kinds = 4 * np.unique(kinds, return_inverse=True)[1] + (counts > 0) @ [1, 2]
    left = _shuffled(kinds, np.random.default_rng(seed))
    rank, parts = np.argsort(left), np.full(len(firsts), len(sizes))
    for part, size in enumerate(sizes):
        before = counts[left].cumsum(axis=0) - counts[left]
        needed = ((before < size) & (counts[left] > 0)).any(axis=1)
        parts[left[needed]], left = part, left[~needed]
    orders = [np.argsort(rank[each], kind="stable") for each in numbered]
    return [
        [
            order[parts[each[order]] == part][:size]
            for each, order in zip(numbered, orders, strict=True)
        ]
        for part, size in enumerate([*sizes, None])
    ]
