"""U-statistic moments of a reader study of any design (Gallas and others, 2009).

A reading is one reader under one treatment, and its success on a pair of cases is 1, ½ or 0. Each
moment is a mean product of two successes that share, or do not share, a reader and either case.
"""

from dataclasses import dataclass

import numpy as np

from fastobs.errors import InputError
from fastobs.progress import track
from fastobs.roc.design import Design
from fastobs.roc.inputs import Floats

MAX_SUCCESSES = 10**10
_BLOCK = 2**20  # successes held at a time

# Sums are indexed by [absent case][present case], each 0 for "the same" and 1 for "any".
SAME, ANY = 0, 1


@dataclass(frozen=True, eq=False)
class Products:
    """For every two readings, the sums of their successes' products and the terms' count.

    Both are divided by each reading's number of pairs, so that all readers weigh the same.
    """

    aucs: Floats  # NaN for a reading that did not take place
    sums: Floats
    counts: Floats

    @classmethod
    def of(cls, design: Design) -> "Products":
        absent, present = (
            each.reshape(-1, each.shape[2]) for each in (design.absent, design.present)
        )
        if absent.size * present.shape[1] > MAX_SUCCESSES:
            raise InputError(
                f"U-statistics visit every pair of cases in every reading, {MAX_SUCCESSES:,} at "
                "most; use the jackknife, which agrees closely at this size"
            )
        absent_read, present_read = (1.0 * ~np.isnan(each) for each in (absent, present))
        m, n = absent_read.sum(1), present_read.sum(1)
        if (short := np.flatnonzero((np.minimum(m, n) < 2) & (m + n > 0))).size:
            treatment, reader = divmod(int(short[0]), len(design.readers))
            raise InputError(
                f"reader {design.readers[reader]!r} read fewer than 2 cases of one class under "
                f"treatment {design.treatments[treatment]!r}; add cases or remove those rows"
            )
        same_pair, by_absent, by_present = _successes(absent, present)
        totals = by_absent.sum(1)
        sums = [
            [same_pair, by_absent @ by_absent.T],
            [by_present @ by_present.T, np.outer(totals, totals)],
        ]
        counts = [
            [
                of_absent * of_present
                for of_present in (present_read @ present_read.T, np.outer(n, n))
            ]
            for of_absent in (absent_read @ absent_read.T, np.outer(m, m))
        ]
        pairs = np.maximum(m * n, 1)
        scale = np.outer(pairs, pairs)
        return cls(np.where(m > 0, totals / pairs, np.nan), sums / scale, counts / scale)

    def covariance(self) -> Floats:
        """Return the unbiased covariance over cases of the readings' AUCs."""
        return np.outer(self.aucs, self.aucs) - _all_differ(self.sums) / _all_differ(self.counts)


def _successes(absent: Floats, present: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the readings' products summed over pairs, and their successes summed by case."""
    readings = len(absent)
    same_pair = np.zeros((readings, readings))
    by_absent, by_present = np.zeros(absent.shape), np.zeros(present.shape)
    step = max(_BLOCK // present.size, 1)
    with track("pairs of cases", absent.shape[1]) as advance:
        for start in range(0, absent.shape[1], step):
            low, high = absent[:, start : start + step, None], present[:, None, :]
            # An unread case is NaN, which fails both comparisons. float32 sums quarters exactly.
            success = np.add(high > low, high >= low, dtype=np.float32) / 2
            flat = success.reshape(readings, -1)
            same_pair += flat @ flat.T
            by_absent[:, start : start + step] = success.sum(2)
            by_present += success.sum(1)
            advance(low.shape[1])
    return same_pair, by_absent, by_present


def _all_differ(sums: Floats) -> Floats:
    """Keep the terms in which both cases differ, by inclusion and exclusion."""
    differ: Floats = sums[ANY, ANY] - sums[SAME, ANY] - sums[ANY, SAME] + sums[SAME, SAME]
    return differ


class Variances:
    """The variance over readers and cases of each treatment's mean AUC, and of differences."""

    def __init__(self, design: Design) -> None:
        products = Products.of(design)
        shape = len(design.treatments), len(design.readers)
        self.aucs = products.aucs.reshape(shape)
        if (few := np.flatnonzero(np.sum(~np.isnan(self.aucs), 1) < 2)).size:
            raise InputError(
                f"treatment {design.treatments[few[0]]!r} has one reader, so the variance over "
                "readers is unknown; add readers, or use the method 'or' with fixed readers"
            )
        self.means = np.nanmean(self.aucs, 1)
        sums, counts = (
            each.reshape(2, 2, *shape, *shape) for each in (products.sums, products.counts)
        )
        any_reader, any_count = sums.sum((3, 5)), counts.sum((3, 5))
        same_reader, same_count = (np.einsum("abtrur->abtu", each) for each in (sums, counts))
        independent = _all_differ(any_reader - same_reader) / _all_differ(any_count - same_count)
        self.covariance = np.outer(self.means, self.means) - independent

        # For the degrees of freedom: the plug-in covariance that comes from sharing an absent case,
        # a present case or a reader, and the share of terms that do.
        shared = np.array([any_reader[SAME, ANY], any_reader[ANY, SAME], same_reader[ANY, ANY]])
        count = np.array([any_count[SAME, ANY], any_count[ANY, SAME], same_count[ANY, ANY]])
        self.shares = count / any_count[ANY, ANY]
        self.components = shared / np.where(count > 0, count, 1) - np.outer(self.means, self.means)

    def of_treatment(self, one: int) -> tuple[float, float]:
        """Return the variance and its degrees of freedom."""
        variance = self.covariance[one, one]
        return _with_df(variance, self._uncertainty(one), self._dfs(one))

    def of_difference(self, one: int, other: int) -> tuple[float, float]:
        def contrast(values: Floats) -> Floats:
            return values[..., one, one] + values[..., other, other] - 2 * values[..., one, other]

        dfs = np.minimum(self._dfs(one), self._dfs(other))
        uncertainty = np.where(
            self.shares[:, one, other] > 0,
            contrast(self.components) ** 2 / dfs**3,
            self._uncertainty(one) + self._uncertainty(other),
        )
        return _with_df(float(contrast(self.covariance)), uncertainty, dfs)

    def _dfs(self, one: int) -> Floats:
        dfs: Floats = np.rint(1 / self.shares[:, one, one] - 1).clip(1)
        return dfs

    def _uncertainty(self, one: int) -> Floats:
        parts: Floats = self.components[:, one, one] ** 2 / self._dfs(one) ** 3
        return parts


def _with_df(variance: float, uncertainty: Floats, dfs: Floats) -> tuple[float, float]:
    """Satterthwaite's degrees of freedom, and no fewer than those of the smallest part."""
    total = uncertainty.sum()
    return float(variance), float(max(variance**2 / total if total else 0, dfs.min()))
