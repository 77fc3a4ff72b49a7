"""Laguerre-Gauss channels, plain and convolved with the signal."""

import math
from typing import Literal

import numpy as np
from pydantic import Field

from fastobs.arrays import Array, Shape, offsets_from
from fastobs.channels.base import MOST_OPEN_CHANNELS, Candidates, ChannelSet, Choice
from fastobs.channels.fixed import FixedChannels
from fastobs.compute import active_backend
from fastobs.errors import InputError
from fastobs.moments.training import Training


def laguerre_gauss(
    shape: Shape, n_channels: int, width: float, center: tuple[float, ...] | None = None
) -> Array:
    """(√2/a)·exp(-πr²/a²)·L_j(2πr²/a²) for j from 0 and a = width; (n_channels, *shape)."""
    if np.ndim(shape) != 1 or n_channels < 1 or not 0 < width < math.inf:
        raise InputError(
            "expected a shape such as (64, 64), 1 or more channels and a width above 0, "
            f"got {shape}, {n_channels} and {width}"
        )
    x = 2 * math.pi / width**2 * sum(np.square(axis) for axis in offsets_from(shape, center))
    channels = np.zeros((n_channels, *shape))
    # The recurrence runs on the damped polynomials, which cannot overflow far from the centre.
    channels[0] = np.where(x < 1400, math.sqrt(2) / width * np.exp(-np.minimum(x, 1400) / 2), 0)
    for j in range(n_channels - 1):
        channels[j + 1] = ((2 * j + 1 - x) * channels[j] - j * channels[j - 1]) / (j + 1)
    channels[np.abs(channels) < 1e-20 / width] = 0  # denormals are slow
    return channels


class _LaguerreFamily(ChannelSet):
    n_channels: int | None = Field(
        default=None, ge=1, le=200, description="How many; by default chosen, up to 20."
    )
    width: float | None = Field(
        default=None, ge=0.01, le=1e6, description="a, in pixels; by default chosen."
    )

    def is_open(self) -> bool:
        return self.n_channels is None or self.width is None

    def _at_width(self, training: Training, count: int, width: float) -> Array:
        raise NotImplementedError

    def candidates(self, training: Training) -> Candidates:
        side = max(training.image_shape)
        grid = np.geomspace(max(1.5, side / 45), max(2, side / 1.4), 9).round(2).tolist()
        widths = [self.width] if self.width else grid
        count, every = self.n_channels or MOST_OPEN_CHANNELS, self.n_channels is None
        copies = self.copies(training.image_shape) if isinstance(self, FixedChannels) else 1
        if every and copies > 1:  # no choice has more channels than half the images
            images = training.count + (training.validation.count if training.validation else 0)
            count = min(count, max(1, images // (2 * copies)))
        size = 16 * (len(widths) + 8) * count * copies * training.pixels
        remedy = "set n_channels and width, or use a smaller ROI"
        active_backend().require_memory(size, "the channels", remedy)
        channels = np.concatenate([self._at_width(training, count, width) for width in widths])
        choices = [
            Choice(
                {"width": width, "n_channels": k},
                range(i * count * copies, (i * count + k) * copies),
            )
            for i, width in enumerate(widths)
            for k in range(1 if every else count, count + 1)
        ]
        return Candidates(channels.reshape(len(channels), -1), choices)


class LaguerreGauss(_LaguerreFamily, FixedChannels):
    """Laguerre-Gauss channels, for a round signal at a known place."""

    def _at_width(self, training: Training, count: int, width: float) -> Array:
        return self.placed(
            lambda shape, center: laguerre_gauss(shape, count, width, center), training.image_shape
        )


class ConvolutionalLaguerreGauss(_LaguerreFamily):
    """Laguerre-Gauss channels convolved with the estimated or given signal."""

    filter: Literal["convolve", "victre"] = Field(
        default="convolve", description="victre: ifft(|fft(channel)|²·fft(signal)), as VICTRE_MO."
    )

    def is_learned(self, training: Training) -> bool:
        return training.signal is None

    def _at_width(self, training: Training, count: int, width: float) -> Array:
        import scipy.fft

        shape = training.image_shape
        axes, signal = tuple(range(-len(shape), 0)), training.difference.reshape(shape)
        if self.filter == "victre":
            grid = shape
            gains = np.abs(scipy.fft.rfftn(laguerre_gauss(shape, count, width), axes=axes)) ** 2
        else:
            # The kernel spans the image on an odd grid: half a pixel's shift costs 9% efficiency.
            # It is even, so its transform on a grid too large to wrap is a DCT of one quadrant.
            sides = [scipy.fft.next_fast_len(math.ceil(0.75 * side), real=True) for side in shape]
            grid = tuple(2 * side for side in sides)
            quadrant = laguerre_gauss(
                tuple(n // 2 + 1 for n in shape), count, width, (0,) * len(shape)
            )
            gains = scipy.fft.dctn(quadrant, type=1, s=[n + 1 for n in sides], axes=axes)
            gains = np.pad(gains, [(0, 0), *((0, n - 1) for n in sides[:-1]), (0, 0)], "reflect")
        filtered = scipy.fft.irfftn(gains * scipy.fft.rfftn(signal, grid), grid, axes=axes)
        return np.array(filtered[(slice(None), *map(slice, shape))])
