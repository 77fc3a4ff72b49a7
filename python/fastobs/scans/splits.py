"""Splits into training and test ROIs. A scan's ROIs stay on one side."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fastobs.arrays import Array
from fastobs.errors import InputError
from fastobs.files import PathLike
from fastobs.roc.sampling import as_clusters
from fastobs.scans.cases import Cases
from fastobs.scans.source import Pair
from fastobs.tables import read_text

MOST_SPLITS = 1000
FOLDS = 10
_ROIS_IN_BATCH = 2**16
Splits = int | PathLike | Sequence[Mapping[str, Sequence[int]]]


class Batch(NamedTuple):
    """Several splits, as masks (splits, ROIs) of the absent and of the present ROIs."""

    train: Pair
    test: Pair


class Dealer:
    """Deals scans into parts that keep the proportions of the classes and of the strata."""

    def __init__(self, scans: Pair, strata: Pair | None, seed: int) -> None:
        self._random, self._absent = np.random.default_rng(seed), len(scans[0])
        names, self._codes = np.unique(np.concatenate(scans), return_inverse=True)
        classes = sum(
            bit * (np.bincount(codes, minlength=len(names)) > 0)
            for bit, codes in zip((1, 2), np.split(self._codes, [self._absent]), strict=True)
        )
        stratum = np.zeros(len(names), np.intp)
        if strata is not None:
            of_rois = np.unique(np.concatenate(strata), return_inverse=True)[1]
            stratum[self._codes] = of_rois
            if (mixed := np.flatnonzero(stratum[self._codes] != of_rois)).size:
                name = str(names[self._codes[mixed[0]]])
                raise InputError(f"the scan {name!r} lies in two strata; give each scan one")
        self._kinds = classes * (stratum.max() + 1) + stratum
        self.fewest = int(min(np.count_nonzero(classes & bit) for bit in (1, 2)))

    def deal(self, parts: int) -> Pair:
        """The part of each absent and each present ROI."""
        count = len(self._kinds)
        part = np.empty(count, np.intp)
        part[np.argsort(self._kinds + self._random.random(count))] = np.arange(count) % parts
        of_rois = part[self._codes]
        return of_rois[: self._absent], of_rois[self._absent :]


def _testing(absent: Array, present: Array) -> Batch:
    return Batch((~absent, ~present), (absent, present))


def _dealer(cases: Cases, seed: int) -> Dealer:
    dealer = Dealer(cases.of_rois(cases.scans), cases.strata and cases.of_rois(cases.strata), seed)
    if dealer.fewest < 4:
        raise InputError(
            f"training and testing need 4 scans of each class, and one has {dealer.fewest}; "
            "add repeat scans"
        )
    return dealer


def folds(cases: Cases, seed: int) -> Batch:
    """Up to ten splits that test each ROI once."""
    dealer = _dealer(cases, seed)
    count = min(FOLDS, dealer.fewest)
    return _testing(*(parts == np.arange(count)[:, None] for parts in dealer.deal(count)))


def make_splits(cases: Cases, splits: Splits, seed: int) -> Iterator[Batch]:
    """So many random halves, or the listed image indices, which serve both classes."""
    if isinstance(splits, str | Path):
        try:
            splits = json.loads(read_text(splits))
        except json.JSONDecodeError as error:
            raise InputError(f"{splits} is not JSON: {error}; correct it") from None
    if not isinstance(splits, int | np.integer | Sequence):
        raise InputError('expected the splits as a list of {"train": [...], "test": [...]}')
    count = len(splits) if isinstance(splits, Sequence) else splits
    if not 1 <= count <= MOST_SPLITS:
        raise InputError(f"there are {count} splits; give from 1 to {MOST_SPLITS:,}")
    step = max(1, _ROIS_IN_BATCH // sum(cases.counts))
    batches = [range(count)[start : start + step] for start in range(0, count, step)]
    if isinstance(splits, Sequence):
        return (_listed(cases, numbers, splits) for numbers in batches)
    dealer = _dealer(cases, seed)
    halves = (zip(*(dealer.deal(2) for _ in numbers), strict=True) for numbers in batches)
    return (_testing(*(np.array(parts, bool) for parts in both)) for both in halves)


def _listed(cases: Cases, numbers: range, splits: Sequence[Any]) -> Batch:
    sizes = [len(labels) for labels in cases.scans]
    masks = np.zeros((2, len(numbers), max(sizes)), bool)
    for name, side in zip(Batch._fields, masks, strict=True):
        for number, mask in zip(numbers, side, strict=True):
            split = splits[number]
            if not (isinstance(split, Mapping) and _mark(mask[: min(sizes)], split.get(name))):
                raise InputError(
                    f"split {number} needs a list {name!r} of two or more different image indices "
                    f"from 0 to {min(sizes) - 1}; correct it"
                )
    images = both = np.concatenate([masks[..., :size] for size in sizes], axis=-1)
    if clusters := as_clusters(cases.scans, *sizes):
        codes = np.concatenate([clusters.absent, clusters.present])
        both = np.array([[np.bincount(codes, row) > 0 for row in side] for side in images])
    if (leaks := np.flatnonzero((both[0] & both[1]).any(axis=1))).size:
        raise InputError(
            f"split {numbers[leaks[0]]} has images of one scan on both sides; keep each scan on one"
        )
    return Batch(*(cases.of_rois((side[:, : sizes[0]], side[:, sizes[0] :])) for side in images))


def _mark(mask: Array, listed: Any) -> bool:
    """Set the listed indices, and say whether they are two or more different, valid ones."""
    try:
        indices = np.asarray(listed)
        mask[indices] = True
    except (IndexError, ValueError):
        return False
    whole = indices.ndim == 1 and indices.dtype.kind in "iu"
    return whole and 2 <= int(np.count_nonzero(mask)) == len(indices) and bool(indices.min() >= 0)
