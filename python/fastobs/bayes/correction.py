"""Correct the noise model by the sample covariance, as far as held-out images bear that out.

For whitened images the covariance is taken to be (ν·I + n·S) / (ν + n), the posterior mean under
an inverse Wishart prior that is worth ν images. One Krylov space gives the template for every ν.
"""

import numpy as np

from fastobs.arrays import Array
from fastobs.bayes.noise import Whitener
from fastobs.moments.training import Training
from fastobs.progress import track

_FOLDS = 4
_ENOUGH_HELD_OUT = 2000
# Each step is a pass over the images. The solves converge slowly only where images abound.
_STEPS = (8, 40)
# Values of ν / n, from the model alone to the sample covariance alone.
_DOUBTS = np.geomspace(1e5, 1e-4, 37)


def _templates(whitener: Whitener, signal: Array, parts: list[Training]) -> tuple[Array, Array]:
    """An orthonormal basis, and in it the whitened template for each of `_DOUBTS`."""
    count = sum(part.count for part in parts)
    steps = min(int(np.clip(4 * count / signal.size, *_STEPS)), signal.size)
    basis, products = [signal.ravel() / np.linalg.norm(signal)], []
    with track("Checking the noise model", steps) as advance:
        for _ in range(steps):
            template = whitener.transposed(basis[-1].reshape(1, *signal.shape)).reshape(1, -1)
            product = sum(part.covariance_times(template) * (part.count / count) for part in parts)
            products.append(fresh := whitener(np.reshape(product, (1, *signal.shape))).ravel())
            for _ in range(2):
                fresh = fresh - (np.array(basis) @ fresh) @ basis
            if (length := np.linalg.norm(fresh)) <= 1e-5 * np.linalg.norm(products[-1]):
                break
            basis.append(fresh / length)
            advance(1)
    rows = np.array(basis[: len(products)])
    values, vectors = np.linalg.eigh(rows @ np.transpose(products))
    weights = (vectors[0] / (np.maximum(values, 0) + _DOUBTS[:, None])) @ vectors.T
    return rows, weights / weights[:, :1]  # all respond alike to the signal


def corrected_template(
    whitener: Whitener, signal: Array, training: Training
) -> tuple[Array, float]:
    """The template for a whitened signal, and the weight that the sample covariance has in it."""
    if training.validation:
        splits = [([training], training.validation)]
    else:
        folds = training.folds(_FOLDS)
        needed = -(-_ENOUGH_HELD_OUT // folds[0].count) if len(folds) > 1 else 0
        splits = [(folds[:i] + folds[i + 1 :], fold) for i, fold in enumerate(folds[:needed])]
    variances, distances, held = np.zeros(len(_DOUBTS)), np.zeros(len(_DOUBTS)), 0
    for parts, tested in splits:
        rows, weights = _templates(whitener, signal, parts)
        channels = whitener.transposed(rows.reshape(-1, *signal.shape)).reshape(rows.shape)
        covariance = tested.channel_moments(channels).covariance * tested.count
        variances += np.einsum("di,ij,dj->d", weights, covariance, weights)
        changes = weights - weights[0]
        distances += np.einsum("di,ij,dj->d", changes, covariance, changes)
        held += tested.count
    # A template must beat the model's by a standard error of the difference in variance.
    errors = 2 * np.sqrt(np.maximum(distances * variances[0], 0) / max(held, 1))
    best = int(np.argmin(variances + errors))
    if best:
        rows, weights = _templates(whitener, signal, [training])
        signal = (weights[best] @ rows).reshape(signal.shape) * np.linalg.norm(signal)
    return whitener.transposed(signal[None])[0], round(1 / (1 + float(_DOUBTS[best])), 4)
