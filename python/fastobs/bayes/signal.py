"""The expected signal, given a noisy mean difference: features first, then whatever is left."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastobs.arrays import Array
from fastobs.bayes.cosines import centroid
from fastobs.bayes.features import Feature, best_of, middles, place_cost, posterior_mean, weigh
from fastobs.bayes.fields import FieldFinder
from fastobs.bayes.noise import Whitener
from fastobs.bayes.remainder import shrink_remainder
from fastobs.bayes.spots import SpotFinder
from fastobs.progress import track

_MOST_SPOTS = 16
# In nats. A field has many terms, so that a false one lets much noise through.
_SECOND_FIELD_COST = 3.0
# Noise alone seldom gives a feature this many nats, or leaves this z² after shrinking.
_CLEAR_EVIDENCE, _CLEAR_REMAINDER = 3.0, 10.0


@dataclass(frozen=True)
class Estimate:
    spectrum: Array  # whitened
    details: dict[str, Any]


class _Search:
    """Features are added one at a time, each to explain what the earlier ones leave."""

    def __init__(self, data: Array, noise: Array) -> None:
        self.data, self.noise = data, noise.reshape(len(noise), -1)
        self.features: list[Feature] = []
        self.explained = np.zeros_like(data)

    @property
    def left(self) -> Array:
        return np.asarray(self.data - self.explained)

    def noise_sd(self, direction: Array) -> float:
        """The images' own sd along a direction if it is clearly above the model's, else 1."""
        unit = direction.ravel() / (np.linalg.norm(direction) or 1)
        variance = float(np.square(self.noise @ unit.astype(np.float32)).mean())
        return math.sqrt(variance) if variance > 1 + math.sqrt(8 / len(self.noise)) else 1.0

    def _checked(self, feature: Feature) -> Feature:
        if (sd := self.noise_sd(posterior_mean([feature], self.left))) == 1:
            return feature
        return weigh(feature.rows, self.left / sd, feature.cost, **feature.details)

    def offer(self, candidates: list[Feature]) -> bool:
        """Take the best candidate if it has evidence or is the first; say whether to search on."""
        if not candidates:
            return False
        best = best_of(map(self._checked, candidates))
        if best.evidence > 0:
            self.features.append(best)
        elif (mimic := best_of(candidates)).evidence > 0:
            # This is noise that the model missed. Left in, it would hide weaker signals.
            self.data = self.data - posterior_mean([mimic], self.left)
        elif not self.features:
            self.features.append(best)
        else:
            return False
        if self.features:
            self.explained = posterior_mean(self.features, self.data)
        return True

    def remainder(self) -> Array:
        remainder = shrink_remainder(self.left)
        sd = self.noise_sd(remainder)
        return remainder if sd == 1 else shrink_remainder(self.left / sd) * sd


def estimate_signal(whitener: Whitener, data: Array, noise: Array) -> Estimate:
    """From the whitened mean difference, in units of its own noise, and whitened `noise`."""
    search, spots, fields = _Search(data, noise), SpotFinder(whitener), FieldFinder(whitener)
    places, middle_cost = middles(data.shape), place_cost(data.shape, is_middle=True)
    with track("Finding the signal", None):
        first = spots.candidates(data, least_score=0)
        rough = posterior_mean([best_of(first)], data)
        first += [fields.profile_at(data, place, middle_cost) for place in places]
        first += [fields.profile_near(data, centroid(rough + shrink_remainder(data - rough)))]
        search.offer(first)
        for turn in range(1, _MOST_SPOTS):
            least_score = 2 * math.log(data.size) if search.features else 0
            found = spots.candidates(search.left, least_score=least_score)
            if turn == 1 and search.features:  # such as a halo about the first spot
                center = np.array(search.features[0].details["center"])
                found.append(fields.profile_at(search.left, center, _SECOND_FIELD_COST))
            if not search.offer(found):
                break
        near = centroid((search.explained if search.features else rough) + search.remainder())
        centers = [near] if np.linalg.norm(near - places[0]) < 2 else [near, places[0]]
        search.offer(
            [fields.patch_at(search.left, center, _SECOND_FIELD_COST) for center in centers]
        )
        remainder = search.remainder()
    spectrum = (search.explained if search.features else rough) + remainder
    extra = float(np.square(remainder).sum())
    details = {
        "signal_found": extra > _CLEAR_REMAINDER
        or any(feature.evidence > _CLEAR_EVIDENCE for feature in search.features),
        "features": [{**f.details, "evidence": round(f.evidence, 1)} for f in search.features],
        "remainder_share": round(extra / float(np.square(spectrum).sum()), 3),
    }
    return Estimate(spectrum, details)
