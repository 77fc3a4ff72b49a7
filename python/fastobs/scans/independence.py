"""Checks, on a few fixed channels' outputs, of what an interval assumes of the ROIs."""

import dataclasses
import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from fastobs import roc
from fastobs.arrays import Array, Shape
from fastobs.errors import InputError
from fastobs.roc.sampling import as_clusters
from fastobs.scans.cases import Cases
from fastobs.scans.clustered import separation
from fastobs.scans.source import Pair, count_scans

# Independent images pass this z-score in one set of 2,000, which then gets a wider interval.
_EVIDENT = 3.3
_PLACES_DIFFER = 0.01


@dataclass(frozen=True)
class PlaceTest:
    """The two absent places that differ most, and the chance of that among all their pairs."""

    centers: tuple[Shape, Shape]
    auc: float
    p: float

    @property
    def differ(self) -> bool:
        return self.p < _PLACES_DIFFER


def _frame(outputs: Array) -> Array:
    """Centred outputs with orthonormal columns, turned as little as can be."""
    centred = outputs - np.ones(len(outputs)) @ outputs / len(outputs)
    powers, axes = np.linalg.eigh(centred.T @ centred)
    kept = powers > 1e-12 * powers[-1]
    return centred @ (axes[:, kept] / np.sqrt(powers[kept]) @ axes[:, kept].T)  # type: ignore[no-any-return]


def _correlate(frames: Iterable[Pair]) -> bool:
    """Whether the rows of each pair agree, over all the pairs, by more than chance."""
    agreement = variance = 0.0
    for first, second in frames:
        agreement += float(np.vdot(first, second))
        variance += min(first.shape[1], len(first)) / max(len(first) - 1, 1)
    return agreement > _EVIDENT * math.sqrt(variance)


def share_noise(pairs: Iterable[Pair]) -> bool:
    """Whether the i-th image of one set has the noise of the i-th of the other, in these pairs."""
    return _correlate((_frame(a), _frame(b)) for a, b in pairs if a.shape == b.shape)


def same_pattern(first: Array, second: Array) -> bool:
    """Whether two lists of labels divide their images into scans at the same places."""
    return np.array_equal(first[1:] == first[:-1], second[1:] == second[:-1])


def refuse_repeats(probes: Pair) -> None:
    outputs = np.concatenate(probes)
    ties = np.flatnonzero(np.diff(np.sort(outputs[:, 0])) == 0)
    order = np.argsort(outputs[:, 0]) if ties.size else ties
    if twins := [i for i in ties if np.array_equal(outputs[order[i]], outputs[order[i + 1]])]:
        m = len(probes[0])
        first, second = (
            f"absent ROI {i}" if i < m else f"present ROI {i - m}"
            for i in sorted(order[twins[0] : twins[0] + 2])
        )
        raise InputError(
            f"{first} and {second} (counted from 0) are the same, and {len(twins):,} ROIs in all "
            "repeat another; give each scan once, and check that the ROI lies in the phantom"
        )


def regrouped(cases: list[Cases], probes: list[Pair], *, known: bool) -> tuple[Pair, list[str]]:
    """The scans' labels, joined where the images prove not to be independent, and notes on that."""
    absent, present = cases[0].scans
    runs = [
        [_frame(run) for run in (*np.split(first, len(each.absent_places)), second)]
        for each, (first, second) in zip(cases, probes, strict=True)
    ]
    notes, apart = [], not (present == absent[0]).any()
    if not known and _correlate((run[1:], run[:-1]) for run in itertools.chain(*runs)):
        first, second = (_in_blocks(labels) for labels in (absent, present))
        absent, present = first, second + (len(first) if apart else 0)
        notes.append(
            f"Neighbouring images are correlated, as slices of one scan are, so they count as "
            f"{count_scans(first)} absent and {count_scans(second)} present blocks. Give the "
            "images per scan for a better interval."
        )
    if apart and same_pattern(absent, present) and _correlate((r[0], r[-1]) for r in runs):
        present = absent
        notes.append("Each present image shares noise with an absent one, so the two are one scan.")
    return (absent, present), notes


def _in_blocks(labels: Array) -> Array:
    """Number runs of neighbours, about √n of them, unless some are known to be one scan already."""
    count = len(labels)
    names, codes = np.unique(labels, return_inverse=True)
    blocks = min(max(5, math.isqrt(count)), count)
    return codes if len(names) < count else np.arange(count) * blocks // count


def compare_places(cases: Cases, absent: Array) -> PlaceTest | None:
    """Test the absent places against each other: if they differ, a place can pass for a signal."""
    if len(cases.absent_places) < 2:
        return None
    scans = cases.scans[0]
    clusters = as_clusters((scans, scans), len(scans), len(scans))
    assert clusters is not None
    outputs = np.split(absent, len(cases.absent_places))
    tests = []
    for i, j in itertools.combinations(range(len(outputs)), 2):
        apart = separation(outputs[i], outputs[j], clusters)
        auc = roc.auc_from_snr(math.sqrt(max(apart.snr2, 0)))
        centers = cases.absent_rois[i].center, cases.absent_rois[j].center
        tests.append(PlaceTest(centers, auc, apart.p))
    worst = min(tests, key=lambda test: (test.p, -test.auc))
    return dataclasses.replace(worst, p=min(worst.p * len(tests), 1.0))
