"""A target's detectability: with unlimited training from fixed channels, or as trained here."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fastobs import roc
from fastobs.arrays import Array
from fastobs.compute.solve import small_inverse
from fastobs.errors import InputError
from fastobs.moments.scatter import Moments
from fastobs.roc import intervals, placements
from fastobs.roc.sampling import as_clusters, spread
from fastobs.scans.cases import Pair
from fastobs.scans.clustered import separation
from fastobs.scans.splits import Split

# Where each ROI both teaches and is tested, the product of two ROIs' noise enters the result
# twice, and the usual variance is up to this many times too small.
_REUSE = 2.0

# Trains on these ROIs, and returns the scores of all.
Trainer = Callable[[Pair], Pair]


@dataclass(frozen=True)
class Estimate:
    """AUC and SNR with their intervals.

    By the `method` "exact" or "by scan" they are what the CHO reaches with unlimited training, and
    `snr2` is the bias-corrected SNR², which may be negative. By "cross-validated" or "splits"
    they are what the observer reached when trained on a part of these images.
    """

    auc: float
    ci: tuple[float, float]
    snr: float
    snr_ci: tuple[float, float]
    snr2: float
    method: str
    splits: list[dict[str, float]]  # each one's auc and snr
    # Each ROI's part in the SNR's error, up to a factor: what ties two results of the same scans.
    effects: Pair = field(repr=False)


def _snr_effects(absent: Array, present: Array, snr: float) -> Pair:
    """Values whose class means add up to the SNR's error, to first order."""
    sd = math.sqrt((absent.var(ddof=1) + present.var(ddof=1)) / 2)
    effects = []
    for sign, scores in ((-1, absent), (1, present)):
        z = (scores - scores.mean()) / sd
        effects.append(sign * z - snr / 4 * (z * z - z @ z / len(z)))
    return effects[0], effects[1]


def hotelling_scores(outputs: Pair, train: Pair | None = None) -> Pair:
    """Train the Hotelling observer on some of the channel outputs, and score them all."""
    taught = (
        outputs if train is None else [o.take(i, 0) for o, i in zip(outputs, train, strict=True)]
    )
    first, second = map(Moments.of_outputs, taught)
    inverse = small_inverse((first.covariance + second.covariance) / 2)
    weights = inverse.solve(second.mean - first.mean)
    return outputs[0] @ weights, outputs[1] @ weights


def require_images(counts: Sequence[int], channels: int, spare: int, role: str = "") -> None:
    if sum(counts) < channels + spare:
        raise InputError(
            f"{channels} channels need {channels + spare} {role}images in all, and there are "
            f"{counts[0]} + {counts[1]}; add {channels + spare - sum(counts)} or use fewer channels"
        )


def unlimited(outputs: Pair, scans: Pair, level: float) -> Estimate:
    """What a CHO with these channels would reach, had it unlimited training."""
    counts = len(outputs[0]), len(outputs[1])
    require_images(counts, outputs[0].shape[1], 4)
    if clusters := as_clusters(scans, *counts):
        apart = separation(*outputs, clusters)
        snr2, (low, high), method = apart.snr2, apart.snr_limits(level), "by scan"
    else:
        exact = roc.cho_interval(*outputs, level=level)
        snr2, (low, high), method = exact.snr2, exact.snr_ci, "exact"
    snr, scores = math.sqrt(max(snr2, 0)), hotelling_scores(outputs)
    limits = roc.auc_from_snr(low), roc.auc_from_snr(high)
    effects = _snr_effects(*scores, roc.snr(*scores))
    return Estimate(roc.auc_from_snr(snr), limits, snr, (low, high), snr2, method, [], effects)


def cross_validated(train: Trainer, folds: Sequence[Split], scans: Pair, level: float) -> Estimate:
    """Score each ROI by an observer that has not seen its scan, and pool the scores."""
    pooled = np.empty(len(scans[0])), np.empty(len(scans[1]))
    first, learns = None, False
    for fold in folds:
        scores = train(fold.train)
        # Each fold's observer has its own offset and scale.
        middle = (scores[0].mean() + scores[1].mean()) / 2
        scale = np.concatenate(scores).std() or 1.0
        for target, values, tested in zip(pooled, scores, fold.test, strict=True):
            target[tested] = (values[tested] - middle) / scale
        first = scores[0] if first is None else first
        learns |= not np.array_equal(first, scores[0])
    everything = np.arange(len(pooled[0])), np.arange(len(pooled[1]))
    estimate = _averaged([(pooled, everything)], scans, _REUSE if learns else 1.0, level)
    return replace(estimate, method="cross-validated", splits=[])


def over_splits(train: Trainer, splits: Sequence[Split], scans: Pair, level: float) -> Estimate:
    """The mean of each split's test AUC and SNR."""
    tests = []
    for split in splits:
        scores = train(split.train)
        tests.append(((scores[0][split.test[0]], scores[1][split.test[1]]), split.test))
    return _averaged(tests, scans, _REUSE if len(splits) > 1 else 1.0, level)


def _averaged(
    tests: Sequence[tuple[Pair, Pair]], scans: Pair, inflation: float, level: float
) -> Estimate:
    """Average tests, each of scores and their ROIs' indices, and add up each ROI's part in them."""
    counts = len(scans[0]), len(scans[1])
    auc_effects, snr_effects = ((np.zeros(counts[0]), np.zeros(counts[1])) for _ in range(2))
    each = []
    for scores, indices in tests:
        placed, snr = placements.in_case_order(*scores), roc.snr(*scores)
        if not math.isfinite(snr) or not (np.ptp(scores[0]) or np.ptp(scores[1])):
            raise InputError("the observer's scores do not vary; use images with noise")
        each.append({"auc": placed.auc, "snr": snr})
        for totals, effects in (
            (auc_effects, placed[1:]),
            (snr_effects, _snr_effects(*scores, snr)),
        ):
            for total, values, where in zip(totals, effects, indices, strict=True):
                total[where] += values * (len(total) / len(values) / len(tests))
    auc, snr = (sum(test[name] for test in each) / len(each) for name in ("auc", "snr"))
    clusters = as_clusters(scans, *counts)
    auc_error, snr_error = (spread(*effects, clusters) for effects in (auc_effects, snr_effects))
    tested = min(len(where) for _, indices in tests[:1] for where in indices)
    units = min(auc_error.units, tested * len(tests))
    widened = auc_error._replace(variance=inflation * auc_error.variance, units=units)
    se, df = math.sqrt(inflation * snr_error.variance), min(snr_error.df, 2 * units - 2)
    ci, snr_ci = intervals.of_share(auc, widened, level), intervals.wald(snr, se, level, df)
    return Estimate(auc, ci, snr, snr_ci, snr * abs(snr), "splits", each, snr_effects)
