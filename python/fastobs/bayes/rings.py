"""Round signals of any profile: a Gaussian process along the radius."""

import math

import numpy as np
from scipy.optimize import minimize

from fastobs.arrays import Array, offsets_from
from fastobs.bayes.features import Feature, middles, place_cost, rounded, weigh
from fastobs.bayes.noise import Whitener

_RING_COUNTS = (4, 8, 16)
_LEAST_SPACING = 0.6  # in pixels
_SIZE_COST = 3.0  # in nats: the choice of a radius and a count


def _rings(
    whitener: Whitener, data: Array, center: Array, radius: float, count: int, *, pinned: bool
) -> Feature:
    """`count` overlapping rings, evenly spaced from the centre out to `radius`."""
    center = np.clip(center, 0, np.array(data.shape) - 1)
    distances = np.sqrt(sum(np.square(axis) for axis in offsets_from(data.shape, tuple(center))))
    # The profiles are tabulated, at a hundred points between two rings.
    steps, ranks = np.arange(100 * (count + 5)) / 100, np.arange(count)[:, None]
    profiles = sum(np.exp(-np.minimum(np.square(steps + side * ranks), 50)) for side in (-1, 1))
    nearest = np.rint(distances * (100 * (count - 1) / radius)).astype(np.intp)
    rows = whitener(np.take(profiles, nearest, axis=1, mode="clip"))
    cost = _SIZE_COST + place_cost(data.shape, is_middle=pinned)
    details = {"center": rounded(center), "radius": round(radius, 2), "rings": count}
    return weigh(rows, data, cost, kind="radial profile", **details)


def _best_size(whitener: Whitener, data: Array, center: Array, *, pinned: bool) -> Feature:
    radii = 2.5 * 1.4 ** np.arange(1 + max(0, int(math.log(max(data.shape) / 4, 1.4))))
    features = (
        _rings(whitener, data, center, radius, count, pinned=pinned)
        for radius in radii.tolist()
        for count in _RING_COUNTS
        if radius / (count - 1) >= _LEAST_SPACING
    )
    return max(features, key=lambda feature: feature.evidence)


def ring_candidates(whitener: Whitener, data: Array, near: Array) -> list[Feature]:
    """The best profiles about the middle, and about the best centre that is found from `near`."""
    features = [_best_size(whitener, data, middle, pinned=True) for middle in middles(data.shape)]
    size = _best_size(whitener, data, near, pinned=False).details

    def loss(center: Array) -> float:
        return -_rings(whitener, data, center, size["radius"], size["rings"], pinned=False).evidence

    simplex = near + np.vstack([np.zeros(data.ndim), np.eye(data.ndim)]) * size["radius"] / 6
    options = {"initial_simplex": simplex, "xatol": 0.2, "fatol": 0.3, "maxfev": 20 * data.ndim}
    center = minimize(loss, near, method="Nelder-Mead", options=options).x
    return [*features, _best_size(whitener, data, center, pinned=False)]
