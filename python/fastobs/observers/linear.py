"""Observers whose score is the inner product of the image with a template."""

import math
from typing import Any

import numpy as np
from pydantic import Field

from fastobs.arrays import Array
from fastobs.compute import active_backend
from fastobs.errors import InputError
from fastobs.moments.training import Training
from fastobs.observers.base import Fitted, Observer


def _normals_for(fingerprints: Array, seed: int) -> Array:
    """One standard normal value for each image, the same whenever that image is scored."""
    from scipy.special import ndtri

    mixed = fingerprints ^ np.uint64(seed)
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # SplitMix64's mixing steps
        mixed = (mixed ^ (mixed >> 31)) * np.uint64(multiplier)
    return np.asarray(ndtri(((mixed >> 12) + 0.5) * 2.0**-52))


class LinearObserver(Observer):
    """Its `learn` puts a "template", of the images' shape, in the state."""

    @property
    def template(self) -> Array:
        template: Array = self.fitted.state["template"]
        return template

    @property
    def internal_variance(self) -> float:
        """The variance of the noise that the observer adds to each score."""
        return float(self.fitted.state.get("internal_variance", 0.0))

    def score_block(self, block: Array) -> Array:
        backend = active_backend()
        scores = backend.project(block, self.template.reshape(1, -1))[:, 0]
        if variance := self.internal_variance:
            noise = _normals_for(backend.summarize(block)[1], self.details["seed"])
            scores += math.sqrt(variance) * noise
        return scores


def with_template(training: Training, template: Array, **details: Any) -> Fitted:
    if not template.any():
        raise InputError(
            "the template is zero: the images do not vary, or the classes look alike to this "
            "observer; check that they are not the same images, and that the ROI covers the signal"
        )
    shape = training.image_shape
    return Fitted(shape, {"template": template.reshape(shape)}, details)


class NoisyObserver(LinearObserver):
    """A linear observer that can have a human reader's internal noise."""

    score_noise: float = Field(
        default=0.0, ge=0, description="Internal noise: its variance over the scores' own."
    )

    def with_score_noise(
        self, training: Training, template: Array, variance: float = 0.0, **details: Any
    ) -> Fitted:
        """The fit for a flat template; `variance` is internal noise that it has already."""
        if self.score_noise:
            own = training.channel_moments(template[None]).covariance.item()
            variance += self.score_noise * own
        fitted = with_template(training, template, **details)
        if variance:
            fitted.state["internal_variance"], fitted.details["seed"] = variance, training.seed
        return fitted


class MatchedFilter(NoisyObserver):
    """The non-prewhitening matched filter: its template is the estimated or given signal."""

    def learn(self, training: Training) -> Fitted:
        return self.with_score_noise(training, training.difference)
