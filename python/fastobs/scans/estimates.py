"""A target's detectability: with unlimited training from fixed channels, or as trained here."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fastobs import roc
from fastobs.arrays import Array
from fastobs.compute.solve import SINGULAR
from fastobs.errors import InputError
from fastobs.roc import intervals, placements
from fastobs.roc.sampling import Spread, as_clusters, spread
from fastobs.scans.clustered import separation
from fastobs.scans.source import Pair
from fastobs.scans.splits import Batch

# Where each ROI both teaches and is tested, the product of two ROIs' noise enters the result
# twice, and the usual variance is up to this many times too small.
_REUSE = 2.0

# Trains on each row of masks (splits, ROIs), and returns every ROI's score in the same shape.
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


def _row_counts(mask: Array) -> Array:
    return np.array([np.count_nonzero(row) for row in mask])  # several times faster than by axis


def _snrs(scores: Pair, tested: Pair) -> tuple[Array, Pair]:
    """Each row's SNR, and over all rows, values whose class means are the SNRs' summed error."""
    counts, tested = list(map(_row_counts, tested)), (1.0 * tested[0], 1.0 * tested[1])
    means = [np.vecdot(*each) / n for *each, n in zip(scores, tested, counts, strict=True)]
    centred = [(s - m[:, None]) * t for s, m, t in zip(scores, means, tested, strict=True)]
    squares = [np.vecdot(values, values) for values in centred]
    variance = (squares[0] / (counts[0] - 1) + squares[1] / (counts[1] - 1)) / 2
    if not variance.all():
        raise InputError("the observer's scores do not vary; use images with noise")
    snrs = (means[1] - means[0]) / np.sqrt(variance)
    effects = []
    for sign, values, mask, n, total in zip((-1, 1), centred, tested, counts, squares, strict=True):
        # A score moves the SNR through its class's mean, and through its variance.
        by_mean, by_variance = sign / np.sqrt(variance) / n, snrs / (4 * variance * n)
        effect = by_mean @ values - by_variance @ values**2 + (by_variance * total / n) @ mask
        effects.append(effect * mask.shape[1])
    return snrs, (effects[0], effects[1])


def hotelling_scores(outputs: Pair, train: Pair) -> Pair:
    """A Trainer: the Hotelling observer on channel outputs, which serve every split."""
    means, covariances, counts = [], [], list(map(_row_counts, train))
    fewest = np.argmin(counts[0] + counts[1])
    _require_images([n[fewest] for n in counts], outputs[0].shape[1], 2, "training ")
    columns = [np.ascontiguousarray(values.T) for values in outputs]
    for values, mask, n in zip(columns, train, counts, strict=True):
        middle, weights = values.mean(axis=1), mask * (1 / n[:, None])
        centred = values - middle[:, None]
        shifts = weights @ centred.T
        products = np.stack([weights @ (centred * channel).T for channel in centred], axis=1)
        means.append(middle + shifts)
        covariances.append(
            (products - shifts[:, :, None] * shifts[:, None]) * (n / (n - 1))[:, None, None]
        )
    inverses = np.linalg.pinv(covariances[0] + covariances[1], SINGULAR, hermitian=True)
    templates = np.vecdot(inverses, (means[1] - means[0])[:, None])
    return templates @ columns[0], templates @ columns[1]


def _require_images(counts: Sequence[int], channels: int, spare: int, role: str = "") -> None:
    if sum(counts) < channels + spare:
        raise InputError(
            f"{channels} channels need {channels + spare} {role}images in all, and there are "
            f"{counts[0]} + {counts[1]}; add {channels + spare - sum(counts)} or use fewer channels"
        )


def _everything(scans: Pair) -> Pair:
    return np.ones((1, len(scans[0])), bool), np.ones((1, len(scans[1])), bool)


def unlimited(outputs: Pair, scans: Pair, level: float) -> Estimate:
    """What a CHO with these channels would reach, had it unlimited training."""
    counts = len(outputs[0]), len(outputs[1])
    _require_images(counts, outputs[0].shape[1], 4)
    if clusters := as_clusters(scans, *counts):
        apart = separation(*outputs, clusters)
        snr2, (low, high), method = apart.snr2, apart.snr_limits(level), "by scan"
    else:
        exact = roc.cho_interval(*outputs, level=level)
        snr2, (low, high), method = exact.snr2, exact.snr_ci, "exact"
    snr, limits = math.sqrt(max(snr2, 0)), (roc.auc_from_snr(low), roc.auc_from_snr(high))
    _, effects = _snrs(hotelling_scores(outputs, _everything(scans)), _everything(scans))
    return Estimate(roc.auc_from_snr(snr), limits, snr, (low, high), snr2, method, [], effects)


def cross_validated(train: Trainer, folds: Batch, scans: Pair, level: float) -> Estimate:
    """Score each ROI by an observer that has not seen its scan, and pool the scores."""
    scores = train(folds.train)
    # Each fold's observer has its own offset and scale.
    middle = (scores[0].mean(axis=1, keepdims=True) + scores[1].mean(axis=1, keepdims=True)) / 2
    scale = np.hstack(scores).std(axis=1, keepdims=True).clip(1e-300)
    absent, present = (
        ((values - middle) / scale * tested).sum(axis=0, keepdims=True)
        for values, tested in zip(scores, folds.test, strict=True)
    )
    learns = bool((scores[0] != scores[0][0]).any())
    estimate = _averaged([((absent, present), _everything(scans))], scans, level, reused=learns)
    return replace(estimate, method="cross-validated", splits=[])


def over_splits(train: Trainer, batches: Iterable[Batch], scans: Pair, level: float) -> Estimate:
    """The mean of each split's test AUC and SNR."""
    tests = ((train(batch.train), batch.test) for batch in batches)
    return _averaged(tests, scans, level, reused=False)


def _averaged(
    tests: Iterable[tuple[Pair, Pair]], scans: Pair, level: float, *, reused: bool
) -> Estimate:
    """Average tests, given in batches of scores and masks, and add up each ROI's part in them."""
    counts = len(scans[0]), len(scans[1])
    auc_effects, snr_effects = ((np.zeros(counts[0]), np.zeros(counts[1])) for _ in range(2))
    each, units = [], 0
    for scores, tested in tests:
        snrs, effects = _snrs(scores, tested)
        for total, values in zip(snr_effects, effects, strict=True):
            total += values
        for row, snr in enumerate(snrs.tolist()):
            where = [mask[row].nonzero()[0] for mask in tested]
            placed = placements.in_case_order(scores[0][row][where[0]], scores[1][row][where[1]])
            for total, values, indices in zip(auc_effects, placed[1:], where, strict=True):
                total[indices] += values * (len(total) / len(values))
            each.append({"auc": placed.auc, "snr": snr})
            units += min(map(len, where))
    auc, snr = (sum(test[name] for test in each) / len(each) for name in ("auc", "snr"))
    clusters = as_clusters(scans, *counts)
    factor = (_REUSE if reused or len(each) > 1 else 1) / len(each) ** 2
    auc_error, snr_error = (spread(*effects, clusters) for effects in (auc_effects, snr_effects))
    units = min(auc_error.units, units)
    ci = intervals.of_share(auc, Spread(factor * auc_error.variance, auc_error.df, units), level)
    se, df = math.sqrt(factor * snr_error.variance), min(snr_error.df, 2 * units - 2)
    snr_ci = intervals.wald(snr, se, level, df)
    return Estimate(auc, ci, snr, snr_ci, snr * abs(snr), "splits", each, snr_effects)
