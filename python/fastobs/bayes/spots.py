"""Spots exp(-(r/radius)^edge), round or elliptical: from cusps through Gaussians to disks."""

import math

import numpy as np
from scipy.optimize import least_squares

from fastobs.arrays import Array
from fastobs.bayes.cosines import filtered_variances, frequencies, to_images
from fastobs.bayes.features import Feature, middles, place_cost, rounded, weigh
from fastobs.bayes.noise import Whitener

# In nats: about the log of a parameter's plausible range over its error.
_PARAMETER_COST = 1.5
_LEAST_RADIUS, _EDGES = 0.4, (1.0, 200.0)


class SpotFinder:
    """A spot's parameters are its centre, log radius, log edge and stretch, in that order.

    The stretch is a triangular matrix of determinant 1, with its diagonal as logarithms.
    """

    def __init__(self, whitener: Whitener) -> None:
        self._whitener, self._shape = whitener, whitener.gains.shape
        self._axes = axes = len(self._shape)
        self._places = np.indices(self._shape, np.float64).reshape(axes, -1)
        self._entries = tuple(index[:-1] for index in np.tril_indices(axes))
        self._stretches = stretches = len(self._entries[0])
        longest = max(self._shape)
        self._lowest = np.r_[[-1] * axes, np.log([_LEAST_RADIUS, _EDGES[0]]), [-3] * stretches]
        self._highest = np.r_[self._shape, np.log([2 * longest, _EDGES[1]]), [3] * stretches]
        self._radii = 0.8 * 1.6 ** np.arange(1 + max(0, int(math.log(longest / 2, 1.6))))
        blurs = np.exp(-np.square(np.multiply.outer(np.pi * self._radii, frequencies(self._shape))))
        self._filters = blurs * whitener.gains
        self._filter_sds = np.sqrt(filtered_variances(self._filters))

    def _metric(self, parameters: Array) -> Array:
        """The matrix that takes offsets from the centre to multiples of the radius."""
        matrix = np.zeros((self._axes, self._axes))
        matrix[self._entries] = parameters[self._axes + 2 :]
        matrix[-1, -1] = -matrix.trace()
        np.fill_diagonal(matrix, np.exp(matrix.diagonal()))
        return matrix / math.exp(parameters[self._axes])

    def _whitened(self, parameters: Array) -> Array:
        offsets = self._metric(parameters) @ (self._places - parameters[: self._axes, None])
        logs = np.log(np.einsum("ij,ij->j", offsets, offsets) + 1e-12)
        # The cap keeps the tails clear of overflow and of slow denormals.
        logs = np.clip(logs * (math.exp(parameters[self._axes + 1]) / 2), -40, 4)
        return self._whitener(np.exp(-np.exp(logs)).reshape(1, *self._shape))

    def _fit(self, data: Array, start: Array, free: Array) -> Array:
        parameters, flat = start.copy(), data.ravel()

        def misfit(values: Array) -> Array:
            parameters[free] = values
            spot = self._whitened(parameters).ravel()
            return np.asarray(flat - spot * (spot @ flat / (spot @ spot)))

        # The search ends once a step gains a tenth of a nat.
        tolerance = max(0.2 / float(flat @ flat), 1e-12)
        bounds = self._lowest[free], self._highest[free]
        # Measured from the start, since the first trust region is as large as the start is.
        result = least_squares(
            lambda step: misfit(start[free] + step - 0.1),
            np.full(free.sum(), 0.1),
            bounds=(bounds[0] - start[free] + 0.1, bounds[1] - start[free] + 0.1 + 1e-9),
            ftol=tolerance,
            max_nfev=15,
        )
        parameters[free] = np.clip(start[free] + result.x - 0.1, *bounds)
        return parameters

    def _fits(self, data: Array, center: Array, radius: float, *, pinned: bool) -> list[Feature]:
        """The best round spot and the best elliptical one, from a Gaussian of this radius."""
        parameters = np.r_[center, math.log(radius), math.log(2), np.zeros(self._stretches)]
        features = []
        for stretches in sorted({0, self._stretches}):
            free = np.zeros(len(parameters), bool)
            free[self._axes * pinned : self._axes + 2 + stretches] = True
            parameters = self._fit(data, parameters, free)
            cost = place_cost(self._shape, is_middle=pinned) + _PARAMETER_COST * (2 + stretches)
            details = {
                "kind": "spot",
                "center": rounded(parameters[: self._axes]),
                "radii": rounded(1 / np.linalg.svdvals(self._metric(parameters))[::-1]),
                "edge": round(math.exp(parameters[self._axes + 1]), 1),
            }
            features.append(weigh(self._whitened(parameters), data, cost, **details))
        return features

    def candidates(self, data: Array, *, least_score: float) -> list[Feature]:
        """Spots at the strongest peak and at the middle, where a Gaussian's z² is high enough."""
        scores = np.square(to_images(self._filters * data) / self._filter_sds)
        scale, *peak = np.unravel_index(scores.argmax(), scores.shape)
        features = []
        if scores.max() >= least_score:
            features += self._fits(data, np.array(peak), self._radii[scale], pinned=False)
        at_middle = scores[(slice(None), *(side // 2 for side in self._shape))]
        if at_middle.max() >= least_score:
            for middle in middles(self._shape):
                features += self._fits(data, middle, self._radii[at_middle.argmax()], pinned=True)
        return features
