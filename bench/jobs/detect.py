"""A Laguerre-Gauss CHO on 2,000 + 2,000 ROIs with ten splits, against LCD_CT's way in NumPy."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import fastobs as fo
from fastobs.arrays import Array
from fastobs.scans import Detectability, detect
from harness import Baseline, Row, compare

COUNT, SPLITS = 2000, 10


def project_each_split(
    absent: Array, present: Array, splits: list[dict[str, Array]], real: type
) -> list[tuple[float, float]]:
    """Remove the means once; then split, project, train and test. No intervals, and no checks."""
    side = absent.shape[1]
    channels = fo.laguerre_gauss((side, side), 5, side / 3).reshape(5, -1).T.astype(real, order="C")
    flat = [images.reshape(COUNT, -1).astype(real, copy=False) for images in (absent, present)]
    flat = [images - images.mean(axis=1, keepdims=True) for images in flat]
    results = []
    for split in splits:
        first, second = (images.take(split["train"], axis=0) @ channels for images in flat)
        covariance = (np.cov(first.T) + np.cov(second.T)) / 2
        weights = np.linalg.pinv(covariance) @ (second.mean(axis=0) - first.mean(axis=0))
        low, high = (images.take(split["test"], axis=0) @ channels @ weights for images in flat)
        auc = np.searchsorted(np.sort(low), high).mean() / len(low)
        snr = (high.mean() - low.mean()) / np.sqrt((low.var(ddof=1) + high.var(ddof=1)) / 2)
        results.append((auc, snr))
    return results


def _check(ours: Detectability, theirs: list[tuple[float, float]]) -> str:
    splits = [(split["auc"], split["snr"]) for split in ours.results[0].splits]
    np.testing.assert_allclose(splits, theirs, atol=1e-4)
    return "each split's AUC and SNR within 1e-4"


def rows() -> Iterator[Row]:
    random = np.random.default_rng(1)
    orders = [random.permutation(COUNT) for _ in range(SPLITS)]
    splits = [{"train": order[: COUNT // 2], "test": order[COUNT // 2 :]} for order in orders]
    for side in (29, 64):
        absent, present = 40 + 10 * random.standard_normal((2, COUNT, side, side), np.float32)
        present += 60 / side * (np.hypot(*(np.indices((side, side)) - (side - 1) / 2)) < side / 4)
        baseline = partial(project_each_split, absent, present, splits)
        yield compare(
            f"`detect`, 2,000 + 2,000 ROIs of {side} x {side}, ten splits",
            partial(detect, absent, present, splits=splits),
            strong=Baseline("float32 NumPy, projecting each split", partial(baseline, np.float32)),
            plain=Baseline("the same in float64", partial(baseline, np.float64)),
            target=5,
            check=_check,
        )
