"""The log likelihood ratio of two Gaussian classes, and its exact AUC."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastobs.arrays import Array, Shape, to_host
from fastobs.channels.maps import ChannelMap, FourierMap
from fastobs.compute import active_backend
from fastobs.compute.fourier import diagonal_quadratic
from fastobs.compute.pieces import Stored, in_pieces
from fastobs.compute.solve import SINGULAR
from fastobs.errors import InputError
from fastobs.moments.classes import Classes, StationaryClasses, host_hartley


def gaussian_auc(ratios: Array, shifts: Array) -> float:
    """The ideal AUC for independent values: N(0, 1) if absent, N(shift, ratio) if present.

    The difference of two scores is a sum of terms A·z² + B·z + C in standard normal z. Its
    characteristic function φ gives P(difference > 0) = 1/2 + ∫ Im φ(t) dt/πt (Imhof, 1961).
    """
    from scipy.integrate import quad

    # 1 - AUC is at most the square of Bhattacharyya's coefficient.
    if (np.log((1 + ratios) ** 2 / (4 * ratios)) + shifts**2 / (1 + ratios)).sum() / 2 > 37:
        return 1.0
    square, linear = (1 - 1 / ratios) / 2, shifts / ratios
    a = np.concatenate([square * ratios, -square])
    b2 = np.concatenate([shifts**2 * ratios, linear**2])
    c = (square * shifts**2 + linear * shifts).sum()
    if not (sd := math.sqrt((2 * a**2 + b2).sum())):
        return 0.5

    def integrand(log_t: float) -> float:
        t = math.exp(log_t) / sd
        damping = 1 / (1 + (slope := 2 * t * a) ** 2)
        spread = t**2 / 2 * b2 * damping
        size = math.exp(np.log(damping).sum() / 4 - spread.sum())
        return size * math.sin(np.arctan(slope).sum() / 2 - spread @ slope + t * c)

    breaks = (-12, -4, -1, 0, 1, 2, 4, 12)
    area = quad(integrand, -30, 50, points=breaks, limit=2000, epsabs=1e-9, full_output=True)[0]
    return float(min(0.5 + area / math.pi, 1.0))


@dataclass(frozen=True)
class GaussianRatio(Stored, ABC):
    """log p(g | present) - log p(g | absent)."""

    means: Array  # (2, values)

    @abstractmethod
    def scores(self, block: Array) -> Array:
        """(count,) on the host, for a block on the active device."""

    @abstractmethod
    def standard_form(self) -> tuple[Array, Array]:
        """The arguments of `gaussian_auc`."""

    @cached_property
    def auc(self) -> float:
        return gaussian_auc(*self.standard_form())


@dataclass(frozen=True)
class DiagonalRatio(GaussianRatio):
    """For independent values: with a `shape`, the Hartley coefficients of such images."""

    variances: Array  # (2, values)
    shape: Shape | None = None

    def scores(self, block: Array) -> Array:
        absent, present = self.variances
        shift = self.means[1] - self.means[0]
        form = np.stack([self.means[0], (1 / absent - 1 / present) / 2, shift / present])
        constant = float((np.log(absent / present) - shift**2 / present).sum() / 2)
        return diagonal_quadratic(block, form, self.shape) + constant

    def standard_form(self) -> tuple[Array, Array]:
        absent, present = self.variances
        return present / absent, (self.means[1] - self.means[0]) / np.sqrt(absent)


@dataclass(frozen=True)
class FactoredRatio(GaussianRatio):
    factors: Array  # (2, values, values): lower triangular square roots of the covariances

    def scores(self, block: Array) -> Array:
        return np.concatenate([self._scores(piece) for piece in in_pieces(block)])

    def _scores(self, block: Array) -> Array:
        backend, densities = active_backend(), []
        for mean, factor in zip(self.means, self.on_device("factors"), strict=True):
            centred = (block - backend.asarray(mean)).T
            white = backend.linalg.solve_triangular(
                factor, centred, lower=True, overwrite_b=True, check_finite=False
            )
            white *= white
            densities.append(-white.sum(axis=0) / 2 - backend.xp.log(abs(factor.diagonal())).sum())
        return to_host(densities[1] - densities[0])

    def standard_form(self) -> tuple[Array, Array]:
        from scipy.linalg import solve_triangular

        absent, present = self.factors
        relative = solve_triangular(absent, present, lower=True)
        shift = solve_triangular(absent, self.means[1] - self.means[0], lower=True)
        gram = relative @ relative.T.copy()  # not syrk, which can crash on a large matrix
        if not shift.any():
            return np.linalg.eigvalsh(gram).clip(min=1e-300), shift
        ratios, vectors = np.linalg.eigh(gram)
        return ratios.clip(min=1e-300), shift @ vectors


def _independent(upper: Array) -> Array:
    """The transpose of the triangle from a QR decomposition, whose columns must be independent."""
    lengths = np.linalg.norm(upper, axis=0)
    if len(upper) < len(lengths) or (np.abs(upper.diagonal()) <= SINGULAR * lengths).any():
        raise InputError("the channels are not linearly independent; use fewer")
    return upper.T


def _factors(classes: Classes, rows: Array) -> Array:
    """Triangular roots of T K Tᵀ, by QR: the product itself would square T's condition number."""
    if isinstance(classes, StationaryClasses):
        turned = host_hartley(rows, classes.shape)
        roots = (turned * np.sqrt(spectrum) for spectrum in classes.spectra)
        uppers = (np.asarray(np.linalg.qr(root.T, mode="r")) for root in roots)
        return np.stack([_independent(upper) for upper in uppers])
    basis, upper = np.linalg.qr(rows.T)
    lower = _independent(upper)
    return np.stack([lower @ classes.factor(label, basis.T) for label in (0, 1)])


def ratio_of(classes: Classes, channels: ChannelMap | None = None) -> GaussianRatio:
    """The ratio for the pixels, or for the outputs of channels."""
    if isinstance(classes, StationaryClasses):
        means = host_hartley(classes.means, classes.shape)
        if channels is None:
            return DiagonalRatio(means, classes.spectra, classes.shape)
        if isinstance(channels, FourierMap):
            kept, scales = channels.frequencies, channels.scales
            return DiagonalRatio(means[:, kept] * scales, classes.spectra[:, kept] * scales**2)
    if channels is None:
        return FactoredRatio(classes.means, np.stack([classes.factor(0), classes.factor(1)]))
    return FactoredRatio(classes.means @ channels.matrix.T, _factors(classes, channels.matrix))
