"""Channels that model human readers. Frequencies are in cycles per pixel."""

import itertools
import math
from typing import Literal

import numpy as np
from pydantic import Field

from fastobs.arrays import Array, Shape, offsets_from
from fastobs.channels.fixed import FixedChannels, from_gains, radial_frequencies
from fastobs.errors import InputError

Convention = Literal["iqmodelo", "lcd-ct"]

# σ₀, α, Q and the count (Abbey and Barrett).
_DOG_BANKS = {"dense": (0.005, 1.4, 1.67, 10), "sparse": (0.015, 2.0, 2.0, 3)}
# The lowest of four octaves, the angles, and the phases.
_GABOR_BANKS = {"iqmodelo": (1 / 64, 5, 2), "lcd-ct": (1 / 128, 4, 1)}


def _octaves(lowest: float) -> list[tuple[float, float]]:
    return list(itertools.pairwise(lowest * 2**step for step in range(5)))


class DifferenceOfGaussians(FixedChannels):
    """Difference-of-Gaussians channels: exp(-f²/2(Qσ_j)²) - exp(-f²/2σ_j²), σ_j = σ₀·α^j."""

    bank: Literal["dense", "sparse"] = Field(default="dense", description="10 channels, or 3.")
    convention: Convention = Field(
        default="iqmodelo", description="iqmodelo counts j from 1, lcd-ct from 0."
    )

    def formula(self, shape: Shape, center: tuple[float, ...]) -> Array:
        first_sd, spacing, bandwidth, count = _DOG_BANKS[self.bank]
        sds = first_sd * spacing ** (np.arange(count) + (self.convention == "iqmodelo"))
        exponents = np.multiply.outer(-0.5 / sds**2, radial_frequencies(shape) ** 2)
        return from_gains(np.exp(exponents / bandwidth**2) - np.exp(exponents), center)


class SquareRings(FixedChannels):
    """Ideal rings on the four octaves from 1/64 to 1/4 cycles per pixel."""

    def formula(self, shape: Shape, center: tuple[float, ...]) -> Array:
        radius = radial_frequencies(shape)
        rings = [(low <= radius) & (radius < high) for low, high in _octaves(1 / 64)]
        return from_gains(np.array(rings, float), center)


class Gabor(FixedChannels):
    """Gabor channels: exp(-4 ln2·r²/w²)·cos(2πf(x cos θ + y sin θ) + φ) on four octaves.

    f is the octave's midpoint, and w = 4 ln2 / (π·bandwidth). In a volume the envelope is round
    and the waves lie within the slices.
    """

    convention: Convention = Field(
        default="iqmodelo",
        description="iqmodelo: from 1/64, 5 angles, 2 phases. lcd-ct: from 1/128, 4 and 1.",
    )

    def formula(self, shape: Shape, center: tuple[float, ...]) -> Array:
        if len(shape) < 2:
            raise InputError("Gabor channels need images with rows and columns")
        lowest, angles, phases = _GABOR_BANKS[self.convention]
        offsets = offsets_from(shape, center)
        squared = sum(np.square(axis) for axis in offsets)
        channels = []
        for (low, high), turn, phase in itertools.product(
            _octaves(lowest), range(angles), range(phases)
        ):
            width, angle = 4 * math.log(2) / (math.pi * (high - low)), math.pi * turn / angles
            along = offsets[-1] * math.cos(angle) + offsets[-2] * math.sin(angle)
            wave = np.cos(math.pi * (low + high) * along + phase * math.pi / 2)
            channels.append(np.exp(-4 * math.log(2) * squared / width**2) * wave)
        return np.stack(channels)
