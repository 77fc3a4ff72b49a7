"""Correct the noise model by the sample covariance, as far as held-out images bear that out.

For whitened images the covariance is taken to be (ν·I + n·S) / (ν + n), the posterior mean under
an inverse Wishart prior that is worth ν images. One Krylov space gives the template for every ν.
"""

from dataclasses import dataclass

import numpy as np

from fastobs.arrays import Array
from fastobs.bayes.noise import Whitener
from fastobs.moments.training import Training
from fastobs.progress import track

_FOLDS = 4
_ENOUGH_HELD_OUT = 2000
# Each step is a pass over the images. The solves converge slowly only where images abound.
_STEPS = (6, 40)
# Values of ν / n, from the model alone to the sample covariance alone.
_DOUBTS = np.geomspace(1e5, 1e-4, 37)


def _splits(training: Training) -> list[tuple[list[Training], Training]]:
    """Pairs of images that teach and images that test. There are none if there are too few."""
    if training.validation:
        return [([training], training.validation)]
    folds = training.folds(_FOLDS)
    needed = -(-_ENOUGH_HELD_OUT // folds[0].count) if len(folds) > 1 else 0
    return [(folds[:i] + folds[i + 1 :], fold) for i, fold in enumerate(folds[:needed])]


@dataclass(frozen=True)
class Correction:
    whitener: Whitener
    unit: float  # the whitener takes images in this unit
    signal: Array  # whitened

    def _to_pixels(self, rows: Array) -> Array:
        images = self.whitener.transposed(rows.reshape(-1, *self.signal.shape))
        return images.reshape(rows.shape) / self.unit

    def _templates(self, parts: list[Training]) -> tuple[Array, Array]:
        """Channels (k, pixels), and their weights in the template for each of `_DOUBTS`."""
        count, shape = sum(part.count for part in parts), (1, *self.signal.shape)
        steps = int(np.clip(4 * count / self.signal.size, *_STEPS))
        basis, products = [self.signal.ravel() / np.linalg.norm(self.signal)], []
        with track("Checking the noise model", steps) as advance:
            for _ in range(steps):
                channel = self._to_pixels(basis[-1][None])
                product = sum(p.covariance_times(channel) * (p.count / count) for p in parts)
                fresh = self.whitener(np.reshape(product, shape) / self.unit).ravel()
                products.append(fresh)
                for _ in range(2):
                    fresh = fresh - (np.array(basis) @ fresh) @ basis
                if (length := np.linalg.norm(fresh)) <= 1e-5 * np.linalg.norm(products[-1]):
                    break
                basis.append(fresh / length)
                advance(1)
        rows = np.array(basis[: len(products)])
        values, vectors = np.linalg.eigh(rows @ np.transpose(products))
        weights = (vectors[0] / (np.maximum(values, 0) + _DOUBTS[:, None])) @ vectors.T
        return self._to_pixels(rows), weights / weights[:, :1]

    def _best_doubt(self, training: Training, difference_error: float) -> int:
        """The template of highest held-out SNR, less a standard error of its lead on the model's.

        The response is that to the mean difference. The estimated signal would reward templates
        for finding it where the images have neither noise nor signal, such as under a mask.
        """
        splits = _splits(training)
        held = sum(tested.count for _, tested in splits)
        totals = np.zeros((3, len(_DOUBTS)))
        for parts, tested in splits:
            channels, weights = self._templates(parts)
            covariance = tested.channel_moments(channels).covariance
            variances, distances = (
                np.einsum("di,ij,dj->d", w, covariance, w) for w in (weights, weights - weights[0])
            )
            responses = weights @ (channels @ training.difference)
            totals += np.array([responses, variances, distances]) * (tested.count / held)
        responses, variances, distances = totals
        if variances.min() <= 0:
            return 0
        snrs = responses / np.sqrt(variances)
        errors = np.sqrt(np.abs(distances) / variances * (snrs**2 / held + difference_error**2))
        return int(np.argmax(snrs - errors))

    def template(self, training: Training, difference_error: float) -> tuple[Array, float]:
        """The flat template, and the weight that the sample covariance has in it.

        `difference_error` is the sd of the mean difference over that of one image.
        """
        if not (best := self._best_doubt(training, difference_error)):
            return self._to_pixels(self.signal.ravel()), 0.0
        channels, weights = self._templates([training])
        template = weights[best] @ channels * np.linalg.norm(self.signal)
        return template, round(1 / (1 + float(_DOUBTS[best])), 5)
