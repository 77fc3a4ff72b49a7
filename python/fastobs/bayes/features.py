"""Gaussian priors on a part of the signal, and their evidence.

The data are the whitened mean difference, scaled so that its noise has unit variance.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastobs.arrays import Array, Shape

# Prior variances of a feature's strongest direction, in units of the noise's.
_STRENGTHS = np.geomspace(0.1, 1e13, 113)


@dataclass(frozen=True)
class Feature:
    """A sum of rows with independent standard normal weights."""

    rows: Array  # (k, pixels), whitened
    evidence: float  # the log of the Bayes factor against noise alone, less the cost
    cost: float  # in nats, of the parameters that were fitted
    details: dict[str, Any]


def weigh(rows: Array, data: Array, cost: float, **details: Any) -> Feature:
    """Scale whitened rows to the strength that maximizes the marginal likelihood of the data."""
    rows = rows.reshape(len(rows), -1).astype(np.float64)
    values, vectors = np.linalg.eigh(rows @ rows.T)
    strengths = _STRENGTHS[:, None] / max(values[-1], 1e-250)
    spread = 1 + strengths * np.maximum(values, 0)
    explained = strengths * np.square(rows @ data.ravel() @ vectors) / spread
    evidences = (explained - np.log(spread)).sum(axis=1) / 2
    best = evidences.argmax()
    return Feature(rows * np.sqrt(strengths[best]), float(evidences[best]) - cost, cost, details)


def best_of(features: Iterable[Feature]) -> Feature:
    return max(features, key=lambda feature: feature.evidence)


def posterior_mean(features: list[Feature], data: Array) -> Array:
    """The expected signal, given the data and all the features together."""
    rows = np.concatenate([feature.rows for feature in features])
    weights = np.linalg.solve(rows @ rows.T + np.eye(len(rows)), rows @ data.ravel())
    return np.asarray(weights @ rows).reshape(data.shape)


def middles(shape: Shape) -> list[Array]:
    """Where people put a signal: the centre of the image, or the pixel n // 2."""
    sides = np.array(shape, np.float64)
    return list(np.unique([(sides - 1) / 2, sides // 2], axis=0))


def place_cost(shape: Shape, *, is_middle: bool) -> float:
    """Minus the log prior of a place. The middle is as likely as all other pixels together."""
    return float(np.log(2 * (len(middles(shape)) if is_middle else np.prod(shape))))


def rounded(values: Array) -> list[float]:
    return [round(float(value), 2) for value in values]
