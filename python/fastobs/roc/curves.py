"""The empirical ROC curve."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fastobs.roc.inputs import Floats, as_scores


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
