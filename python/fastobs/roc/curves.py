"""The empirical ROC curve."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fastobs.files import PathLike
from fastobs.roc.inputs import Floats, as_scores
from fastobs.tables import write_table


@dataclass(frozen=True, eq=False)
class Curve:
    """Operating points from (0, 0) to (1, 1). A score at or above a threshold counts as present."""

    fpf: Floats
    tpf: Floats
    thresholds: Floats


def curve(absent: ArrayLike, present: ArrayLike) -> Curve:
    """Return one point for each distinct score, after (0, 0) at an infinite threshold."""
    absent, present = as_scores(absent, present, least=1)
    rising = np.append(np.unique(np.concatenate([absent, present])), np.inf)
    fpf, tpf = (
        (scores.size - np.searchsorted(np.sort(scores), rising)[::-1]) / scores.size
        for scores in (absent, present)
    )
    return Curve(fpf, tpf, rising[::-1])


def write_curve(path: PathLike, points: Curve, *, force: bool = False) -> None:
    """Write the columns fpf, tpf and threshold as CSV. An infinite threshold is left empty."""
    thresholds = np.where(np.isinf(points.thresholds), np.array(None), points.thresholds)
    rows = zip(points.fpf.tolist(), points.tpf.tolist(), thresholds.tolist(), strict=True)
    write_table(path, ["fpf", "tpf", "threshold"], rows, force=force)
