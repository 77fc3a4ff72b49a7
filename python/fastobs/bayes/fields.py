"""Gaussian processes of limited extent: along the radius for round signals, or over a patch."""

import math
from collections.abc import Callable, Iterator

import numpy as np
from scipy.optimize import minimize

from fastobs.arrays import Array, Shape, offsets_from
from fastobs.bayes.features import Feature, best_of, place_cost, rounded, weigh
from fastobs.bayes.noise import Whitener

_RING_COUNTS = (4, 8, 16)
_BUMP_COUNTS = (12, 40, 120)
_LEAST_RING_SPACING, _LEAST_BUMP_SPACING = 0.6, 0.8  # in pixels
_SIZE_COST = 3.0  # in nats: the choice of a radius and a count

Rows = Callable[[Shape, Array, float, int], Array]


def _rings(shape: Shape, center: Array, radius: float, count: int) -> Array:
    """Overlapping rings, evenly spaced from the centre out to `radius`."""
    distances = np.sqrt(sum(np.square(axis) for axis in offsets_from(shape, tuple(center))))
    # The profiles are tabulated, at a hundred points between two rings.
    steps, ranks = np.arange(100 * (count + 5)) / 100, np.arange(count)[:, None]
    sides = np.array([steps - ranks, steps + ranks])
    profiles = np.exp(-np.minimum(np.square(sides), 40)).sum(axis=0, dtype=np.float32)
    nearest = np.rint(distances * (100 * (count - 1) / radius)).astype(np.intp)
    return np.asarray(np.take(profiles, nearest, axis=1, mode="clip"))


def _bump_spacing(shape: Shape, radius: float, count: int) -> float:
    """Of a lattice that has about `count` points within the radius."""
    ball = math.pi ** (len(shape) / 2) / math.gamma(len(shape) / 2 + 1)
    return float(radius * (ball / count) ** (1 / len(shape)))


def _bumps(shape: Shape, center: Array, radius: float, count: int) -> Array:
    """Overlapping Gaussians on a lattice within `radius`, fading away from the centre."""
    spacing = _bump_spacing(shape, radius, count)
    reach = int(radius / spacing)
    lattice = np.indices([2 * reach + 1] * len(shape)).reshape(len(shape), -1) - reach
    squares = np.square(lattice * (spacing / radius)).sum(axis=0)
    lattice, rows = lattice[:, squares <= 1], np.exp(-squares[squares <= 1], dtype=np.float32)
    rows = rows.reshape(-1, *[1] * len(shape))
    for offsets, points in zip(offsets_from(shape, tuple(center)), lattice, strict=True):
        exponents = np.square(np.add.outer(-points, offsets / spacing))
        rows = rows * np.where(exponents < 20, np.exp(-np.minimum(exponents, 20)), 0).astype("f4")
    return np.asarray(rows)


def _radii(shape: Shape, ratio: float) -> list[float]:
    return [2.5 * ratio**i for i in range(1 + max(0, int(math.log(max(shape) / 4, ratio))))]


class FieldFinder:
    def __init__(self, whitener: Whitener) -> None:
        self._whitener, self._shape = whitener, whitener.gains.shape

    def _feature(
        self, make: Rows, data: Array, center: Array, size: tuple[float, int], cost: float
    ) -> Feature:
        center = np.clip(center, 0, np.array(self._shape) - 1)
        rows = self._whitener(make(self._shape, center, *size))
        kind = "radial profile" if make is _rings else "patch"
        details = {"center": rounded(center), "radius": round(size[0], 2), "terms": len(rows)}
        return weigh(rows, data, cost + _SIZE_COST, kind=kind, **details)

    def _ring_sizes(self) -> Iterator[tuple[float, int]]:
        for radius in _radii(self._shape, 1.4):
            yield from ((radius, n) for n in _RING_COUNTS if radius / n >= _LEAST_RING_SPACING)

    def profile_at(self, data: Array, center: Array, cost: float) -> Feature:
        """The radial profile of most evidence about a centre, whose choice costs `cost`."""
        return best_of(self._feature(_rings, data, center, s, cost) for s in self._ring_sizes())

    def profile_near(self, data: Array, start: Array) -> Feature:
        """The same about the best centre that a search finds from `start`."""
        cost = place_cost(self._shape, is_middle=False)
        details = self.profile_at(data, start, cost).details
        size = details["radius"], details["terms"]
        simplex = start + np.vstack([np.zeros(data.ndim), np.eye(data.ndim)]) * size[0] / 6
        center = minimize(
            lambda center: -self._feature(_rings, data, center, size, cost).evidence,
            start,
            method="Nelder-Mead",
            options={"initial_simplex": simplex, "xatol": 0.2, "fatol": 0.3, "maxfev": 40},
        ).x
        return self.profile_at(data, center, cost)

    def patch_at(self, data: Array, center: Array, cost: float) -> Feature:
        """The patch of most evidence about a centre."""
        return best_of(
            self._feature(_bumps, data, center, (radius, count), cost)
            for radius in _radii(self._shape, 1.6)
            for count in _BUMP_COUNTS
            if count == _BUMP_COUNTS[0]
            or _bump_spacing(self._shape, radius, count) >= _LEAST_BUMP_SPACING
        )
