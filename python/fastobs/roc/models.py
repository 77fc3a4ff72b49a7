"""The binormal and the proper binormal ROC curves.

In both, a latent score is N(0, 1) when absent and N(a/b, 1/b²) when present. The binormal observer
thresholds that score. The proper one thresholds its likelihood ratio (Metz and Pan, 1999).
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri, owens_t

from fastobs.roc.inputs import Floats


class Model(NamedTuple):
    # (a, b, cuts) -> the chances [class][below, above][cut]. Each tail keeps its own precision.
    tails: Callable[[float, float, Floats], Floats]
    area: Callable[[float, float], float]


def c_and_d_a(a: float, b: float) -> tuple[float, float]:
    """Return the curve's asymmetry and the classes' separation."""
    return (b - 1) / (b + 1), a * math.sqrt(2 / (1 + b * b))


def _binormal_tails(a: float, b: float, cuts: Floats) -> Floats:
    present = b * cuts - a
    tails: Floats = ndtr(np.array([[cuts, -cuts], [present, -present]]))
    return tails


def _binormal_area(a: float, b: float) -> float:
    return float(ndtr(a / math.hypot(1, b)))


def _proper_tails(a: float, b: float, cuts: Floats) -> Floats:
    """The likelihood ratio is a function of the latent score's distance from a point, -fold.

    Thresholds end at that point, which moves with a and b. So a cut is mapped to the threshold
    that leaves Φ(-cut) of the absent cases on that side above it, and any real cut is valid.
    """
    side = 1 if b <= 1 else -1  # b > 1 is the mirror image
    fold = abs(a) * b / max(abs(1 - b * b), 1e-12)
    above = ndtr(-side * cuts) * ndtr(fold)
    below = ndtr(side * cuts) * ndtr(fold) + ndtr(-fold)
    thresholds = np.copysign(ndtri(np.minimum(above, below)), below - above)
    tails = _binormal_tails(side * abs(a), b, thresholds)
    mirrored = -2 * fold - thresholds
    beyond_fold = ndtr(np.array([mirrored, b * mirrored - side * abs(a)]))
    tails[:, 0] -= beyond_fold
    tails[:, 1] += beyond_fold
    return tails[:, ::side]


def _proper_area(a: float, b: float) -> float:
    c, d_a = c_and_d_a(a, b)
    return float(1 - 2 * owens_t(d_a / math.sqrt(2), (1 - c * c) / max(2 * abs(c), 1e-12)))


MODELS = {
    "binormal": Model(_binormal_tails, _binormal_area),
    "proper": Model(_proper_tails, _proper_area),
}
