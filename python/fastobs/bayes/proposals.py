"""Templates that depart from the noise model's by way of the sample covariance.

Each family maps some images to `Proposals`, whose first template is the model's own.
"""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np

from fastobs.arrays import Array
from fastobs.bayes.cosines import centroid
from fastobs.bayes.noise import Whitener
from fastobs.channels.laguerre import laguerre_gauss
from fastobs.compute.solve import small_inverse
from fastobs.moments.training import ClassMoments, Training
from fastobs.progress import track

# Each step is a pass over the images. The solves converge slowly only where images abound.
_STEPS = (6, 40)
# Values of ν / n, from the model alone to the sample covariance alone.
_DOUBTS = np.r_[1e12, np.geomspace(1e4, 1e-4, 33)]
_WIDTHS, _COUNTS, _SHARES = (0.12, 0.24, 0.48), (3, 7, 12), (0.4, 0.7, 1.0)


class Proposals(NamedTuple):
    channels: Array  # (k, pixels)
    weights: Array  # (templates, k); all templates respond alike to the estimated signal
    details: list[dict[str, Any]]


@dataclass(frozen=True)
class Model:
    whitener: Whitener
    unit: float  # the whitener takes images in this unit
    spectrum: Array  # of the signal, whitened

    def to_pixels(self, rows: Array) -> Array:
        """Flat templates for whitened images, as templates for images."""
        images = self.whitener.transposed(rows.reshape(-1, *self.spectrum.shape))
        return images.reshape(rows.shape) / self.unit

    @cached_property
    def template(self) -> Array:
        return self.to_pixels(self.spectrum.ravel())

    @cached_property
    def signal(self) -> Array:
        return self.whitener.undo(self.spectrum).ravel() * self.unit

    def shrunken_covariance(self, parts: list[Training]) -> Proposals:
        """For whitened images, take the covariance to be (ν·I + n·S) / (ν + n).

        That is its posterior mean under an inverse Wishart prior that is worth ν images. One
        Krylov space gives the template for every ν.
        """
        count, shape = sum(part.count for part in parts), (1, *self.spectrum.shape)
        steps = int(np.clip(4 * count / self.spectrum.size, *_STEPS))
        basis, products = [self.spectrum.ravel() / np.linalg.norm(self.spectrum)], []
        with track("Checking the noise model", steps) as advance:
            for _ in range(steps):
                channel = self.to_pixels(basis[-1][None])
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
        return Proposals(
            self.to_pixels(rows) * np.linalg.norm(self.spectrum),
            weights / weights[:, :1],
            [{"kind": "sample covariance", "weight": float(f"{1 / (1 + d):.4g}")} for d in _DOUBTS],
        )

    @cached_property
    def _blind_channels(self) -> Array:
        """The signal and Laguerre-Gauss channels about it, less what responds to the signal."""
        shape, center = self.spectrum.shape, tuple(centroid(self.spectrum))
        rounds = [laguerre_gauss(shape, _COUNTS[-1], w * max(shape), center) for w in _WIDTHS]
        signal = self.signal / np.abs(self.signal).max()
        rows = np.vstack([signal, np.reshape(rounds, (-1, signal.size))])
        blind = rows - np.outer(rows @ signal, self.template / (self.template @ signal))
        # In white noise the signal is the template, and what is left of it is rounding error.
        blind[np.abs(blind).max(axis=1) < 1e-4 * np.abs(rows).max(axis=1)] = 0
        return np.asarray(blind)

    def local_channels(self, parts: list[Training]) -> Proposals:
        """Subtract the part of the score that channels blind to the signal predict."""
        channels = np.vstack([self.template, self._blind_channels * np.abs(self.template).max()])
        moments = reduce(ClassMoments.merged, (part.channel_moments(channels) for part in parts))
        covariance, model = moments.covariance, np.eye(len(channels))[0]
        # A channel without noise, such as the mean of mean-removed images, must not run away.
        norms = np.square(channels).sum(axis=1)
        covariance += np.diag(1e-3 * covariance[0, 0] / norms[0] * norms)
        weights = [model]
        details: list[dict[str, Any]] = [{}]
        for i, width in enumerate(_WIDTHS):
            for count in _COUNTS:
                used = np.r_[1, 2 + i * _COUNTS[-1] + np.arange(count)]
                change = np.zeros(len(channels))
                inverse = small_inverse(covariance[np.ix_(used, used)])
                change[used] = inverse.solve(covariance[used, 0])
                found = {"width": round(width * max(self.spectrum.shape), 2), "n_channels": count}
                weights += [model - share * change for share in _SHARES]
                details += [{"kind": "local channels", **found, "weight": s} for s in _SHARES]
        return Proposals(channels, np.array(weights), details)
