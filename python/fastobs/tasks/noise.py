"""Measurement noise."""

from abc import abstractmethod

from pydantic import Field

from fastobs.arrays import Array, Shape
from fastobs.compute import Draws, Finish, active_backend
from fastobs.compute.realistic import count_photons
from fastobs.errors import InputError
from fastobs.tasks.base import Part
from fastobs.tasks.exact import Covariance, NoClosedForm, WhiteCovariance
from fastobs.tasks.spectra import MeasuredSpectrum


class Noise(Part):
    """Noise of zero mean. A subclass defines `add_to`, and `covariance` if it knows it."""

    @property
    def variance_per_unit(self) -> float:
        """What each unit of a noise-free pixel adds to that pixel's variance."""
        return 0.0

    def check(self, shape: Shape) -> None:
        """Raise InputError if it cannot be added to such images."""

    @abstractmethod
    def add_to(self, block: Array, shape: Shape, draws: Draws) -> None:
        """Make a float32 block (count, pixels) noisy in place, on the active device."""

    def covariance(self, shape: Shape) -> Covariance:
        """The part of the covariance that does not depend on the image."""
        raise NoClosedForm(f"the covariance of the noise {self.kind!r} is not known; train 'ho'")


class GaussianNoise(Noise):
    """White Gaussian noise."""

    kind = "gaussian"
    sd: float = Field(ge=0, le=1e12, description="Its standard deviation.")

    def add_to(self, block: Array, shape: Shape, draws: Draws) -> None:
        active_backend().finish_images(block, Finish(draws, self.sd), keep=True)

    def covariance(self, shape: Shape) -> Covariance:
        return WhiteCovariance(shape, self.sd**2)


class CorrelatedNoise(MeasuredSpectrum, Noise):
    """Gaussian noise with a given noise power spectrum."""

    kind = "correlated"

    def check(self, shape: Shape) -> None:
        self.check_axes(len(shape))

    def add_to(self, block: Array, shape: Shape, draws: Draws) -> None:
        block += self.field(shape).draw(draws)

    def covariance(self, shape: Shape) -> Covariance:
        return self.field(shape)


class PoissonNoise(Noise):
    """Photon counts: each pixel becomes Poisson(dose·pixel)/dose."""

    kind = "poisson"
    dose: float = Field(default=1.0, ge=1e-12, le=1e12, description="Photons for each unit.")

    @property
    def variance_per_unit(self) -> float:
        return 1 / self.dose

    def add_to(self, block: Array, shape: Shape, draws: Draws) -> None:
        if block.min() < 0:
            refuse_negative_means(block)
        count_photons(block, self.dose, draws)

    def covariance(self, shape: Shape) -> Covariance:
        return WhiteCovariance(shape, 0.0)


class PoissonGaussianNoise(PoissonNoise):
    """Photon counts, then white Gaussian read-out noise."""

    kind = "poisson-gaussian"
    sd: float = Field(ge=0, le=1e12, description="The read-out noise's standard deviation.")

    @property
    def _read_out(self) -> GaussianNoise:
        return GaussianNoise(sd=self.sd)

    def add_to(self, block: Array, shape: Shape, draws: Draws) -> None:
        super().add_to(block, shape, draws)
        self._read_out.add_to(block, shape, draws.branch(0))

    def covariance(self, shape: Shape) -> Covariance:
        return self._read_out.covariance(shape)


def refuse_negative_means(block: Array) -> None:
    """Refuse noise-free images, one a row, that are below zero by more than a blur's rounding."""
    lowest = block.min(axis=1)
    if (lowest < -1e-5 * block.max(axis=1)).any():
        raise InputError(
            f"Poisson noise needs a mean of 0 or more, and a noise-free pixel is "
            f"{float(lowest.min()):.4g}; raise background.level, or use Gaussian noise"
        )
