"""Move from the noise model's template as far as held-out images bear out."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastobs.arrays import Array
from fastobs.bayes.proposals import Model, Proposals
from fastobs.moments.training import Training

_FOLDS = 4
_ENOUGH_HELD_OUT = 4000
_LEAST_HELD_OUT = 40
_STANDARD_ERRORS = 2.0

Split = tuple[list[Training], Training]
Family = Callable[[list[Training]], Proposals]


def _splits(training: Training) -> list[Split]:
    """Pairs of images that teach and images that test. There are none if there are too few."""
    if training.validation and training.validation.count >= _LEAST_HELD_OUT:
        return [([training], training.validation)]
    if training.count < _LEAST_HELD_OUT or len(folds := training.folds(_FOLDS)) < 2:
        return []
    needed = -(-_ENOUGH_HELD_OUT // folds[0].count)
    return [(folds[:i] + folds[i + 1 :], fold) for i, fold in enumerate(folds[:needed])]


def _leads(family: Family, splits: list[Split], difference: Array, error: float) -> Array:
    """Each template's lead in held-out SNR over the model's, less a margin for chance.

    All respond alike to the estimated signal, but a clear fall in the response to the mean
    difference counts: a template may look where there is neither noise nor signal, as under a mask.
    """
    held, results = sum(tested.count for _, tested in splits), []
    for parts, tested in splits:
        channels, weights, _ = family(parts)
        covariance = tested.channel_moments(channels).covariance
        squares = [((w @ covariance) * w).sum(axis=1) for w in (weights, weights - weights[0])]
        responses = weights @ (channels @ difference)
        results.append(np.array([responses, *squares]) * (tested.count / held))
    responses, variances, distances = np.sum(results, axis=0)
    variances = np.where(variances > 0, variances, np.inf)
    changes = np.sqrt(np.abs(distances))
    responses = np.minimum(responses + changes * error, responses[0])
    snrs = responses / np.sqrt(variances)
    errors = np.abs(snrs) * changes / np.sqrt(variances * held)
    return np.asarray(snrs - snrs[0] - _STANDARD_ERRORS * errors)


def corrected_template(
    model: Model, training: Training, error: float
) -> tuple[Array, dict[str, Any]]:
    """The flat template, and which correction it has.

    `error` is the sd of the mean difference over that of one image.
    """
    if splits := _splits(training):
        families = [model.shrunken_covariance, model.local_channels]
        leads = [_leads(family, splits, training.difference, error) for family in families]
        family, own = max(zip(families, leads, strict=True), key=lambda pair: pair[1].max())
        if best := own.argmax():
            channels, weights, details = family([training])
            return weights[best] @ channels, details[best]
    return model.template, {"kind": "none"}
