"""The expected signal, given a noisy mean difference: features first, then whatever is left."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastobs.arrays import Array
from fastobs.bayes.cosines import to_images
from fastobs.bayes.features import Feature, posterior_mean
from fastobs.bayes.noise import Whitener
from fastobs.bayes.remainder import shrink_remainder
from fastobs.bayes.rings import ring_candidates
from fastobs.bayes.spots import SpotFinder
from fastobs.progress import track

_MOST_FEATURES = 16
# A radial profile may be the signal, or may correct the first spot.
_ROUNDS_WITH_RINGS = 2
# Noise alone seldom gives a feature this many nats, or leaves this z² after shrinking.
_CLEAR_EVIDENCE, _CLEAR_REMAINDER = 2.0, 10.0


@dataclass(frozen=True)
class Estimate:
    spectrum: Array  # whitened
    details: dict[str, Any]


def _centroid(spectrum: Array) -> Array:
    energy = np.square(to_images(spectrum[None])[0]).ravel()
    return np.asarray(np.indices(spectrum.shape).reshape(spectrum.ndim, -1) @ energy / energy.sum())


def _best(features: list[Feature]) -> Feature:
    return max(features, key=lambda feature: feature.evidence)


def _find_features(whitener: Whitener, data: Array) -> list[Feature]:
    """Add the feature of most evidence while any has some. The first is kept regardless."""
    spots, left = SpotFinder(whitener), data
    features: list[Feature] = []
    with track("Finding the signal", None):
        while len(features) < _MOST_FEATURES:
            found = spots.candidates(left, least_score=2 * math.log(data.size) if features else 0)
            if len(features) < _ROUNDS_WITH_RINGS:
                rough = posterior_mean(features or [_best(found)], data)
                near = _centroid(rough + shrink_remainder(data - rough))
                found += ring_candidates(whitener, left, near)
            if not found or (features and _best(found).evidence <= 0):
                break
            features.append(_best(found))
            left = data - posterior_mean(features, data)
    return features


def estimate_signal(whitener: Whitener, data: Array) -> Estimate:
    """`data` is the whitened mean difference, in units of its own noise."""
    features = _find_features(whitener, data)
    explained = posterior_mean(features, data)
    remainder = shrink_remainder(data - explained)
    spectrum, extra = explained + remainder, float(np.square(remainder).sum())
    details = {
        "signal_found": _best(features).evidence > _CLEAR_EVIDENCE or extra > _CLEAR_REMAINDER,
        "features": [{**f.details, "evidence": round(f.evidence, 1)} for f in features],
        "remainder_share": round(extra / float(np.square(spectrum).sum()), 3),
    }
    return Estimate(spectrum, details)
