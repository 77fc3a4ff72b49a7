"""Splits into training and test ROIs. A scan's ROIs stay on one side."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fastobs.arrays import Array
from fastobs.errors import InputError
from fastobs.files import PathLike
from fastobs.scans.cases import Cases, Pair
from fastobs.tables import read_text

MOST_SPLITS = 1000
FOLDS = 10
Splits = int | PathLike | Sequence[Mapping[str, Sequence[int]]]


class Split(NamedTuple):
    """Indices of the absent and of the present ROIs."""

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


def _split(parts: Pair, tested: int) -> Split:
    train, test = (
        (np.flatnonzero(side(parts[0], tested)), np.flatnonzero(side(parts[1], tested)))
        for side in (np.not_equal, np.equal)
    )
    return Split(train, test)


def _dealer(cases: Cases, seed: int) -> Dealer:
    dealer = Dealer(cases.of_rois(cases.scans), cases.strata and cases.of_rois(cases.strata), seed)
    if dealer.fewest < 4:
        raise InputError(
            f"training and testing need 4 scans of each class, and one has {dealer.fewest}; "
            "add repeat scans"
        )
    return dealer


def folds(cases: Cases, seed: int) -> list[Split]:
    """Up to ten splits that test each ROI once."""
    dealer = _dealer(cases, seed)
    count = min(FOLDS, dealer.fewest)
    parts = dealer.deal(count)
    return [_split(parts, part) for part in range(count)]


def make_splits(cases: Cases, splits: Splits, seed: int) -> list[Split]:
    """So many random halves, or the listed image indices, which serve both classes."""
    if isinstance(splits, str | Path):
        try:
            splits = json.loads(read_text(splits))
        except json.JSONDecodeError as error:
            raise InputError(f"{splits} is not JSON: {error}; correct it") from None
    if isinstance(splits, int | np.integer):
        _check_count(splits)
        dealer = _dealer(cases, seed)
        return [_split(dealer.deal(2), 1) for _ in range(splits)]
    if not isinstance(splits, Sequence):
        raise InputError('expected the splits as a list of {"train": [...], "test": [...]}')
    _check_count(len(splits))
    return [_listed(cases, number, split) for number, split in enumerate(splits)]


def _check_count(count: int) -> None:
    if not 1 <= count <= MOST_SPLITS:
        raise InputError(f"there are {count} splits; give from 1 to {MOST_SPLITS:,}")


def _listed(cases: Cases, number: int, split: Any) -> Split:
    sizes = [len(labels) for labels in cases.scans]
    sides: list[Array] = []
    for name in ("train", "test"):
        listed = split.get(name) if isinstance(split, Mapping) else None
        valid = isinstance(listed, Sequence | np.ndarray) and all(
            isinstance(index, int | np.integer) and 0 <= index < min(sizes) for index in listed
        )
        if listed is None or not valid or not 2 <= len(set(listed)) == len(listed):
            raise InputError(
                f"split {number} needs a list {name!r} of two or more different image indices "
                f"from 0 to {min(sizes) - 1}; correct it"
            )
        sides.append(np.asarray(listed))
    trained, tested = (np.concatenate([labels[side] for labels in cases.scans]) for side in sides)
    if np.isin(tested, trained).any():
        raise InputError(
            f"split {number} has images of one scan on both sides; keep each scan on one"
        )
    starts = sizes[0] * np.arange(len(cases.absent_places))[:, None]
    return Split(*(((starts + side).ravel(), side) for side in sides))
