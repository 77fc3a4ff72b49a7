"""Which random numbers a block of images takes."""

import dataclasses
import math
import operator
import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from fastobs.arrays import Array
from fastobs.compute.context import active_backend
from fastobs.errors import InputError

# Stored with every recipe. A change to what a seed means needs a new version.
GENERATOR_VERSION = 1

BACKGROUND, SIGNAL, NOISE = range(3)


def as_seed(seed: int | None) -> int:
    """Check a seed, or draw a fresh one that is short enough for JSON and spreadsheets."""
    if seed is None:
        return secrets.randbits(48)
    if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**64:
        raise InputError(f"seed: expected a whole number from 0 to 2**64 - 1, got {seed!r}")
    return operator.index(seed)


@dataclass(frozen=True)
class Draws:
    """One stream of Philox words for each of `count` images, from index `first`, of one class."""

    seed: int
    label: int
    first: int
    count: int
    stream: int = 0

    @property
    def key(self) -> tuple[int, int, int, int]:
        """The fields of the kernels' Draws."""
        return self.seed, self.first, self.label, self.stream

    def branch(self, number: int) -> Self:
        """An independent stream below this one; `number` is under 15, nested at most 8 deep."""
        return dataclasses.replace(self, stream=16 * self.stream + number + 1)

    def parts(self, most: int) -> Iterator[tuple[slice, Self]]:
        """The same images, at most this many at a time, each part with its place in the block."""
        for start in range(0, self.count, most):
            count = min(most, self.count - start)
            part = dataclasses.replace(self, first=self.first + start, count=count)
            yield slice(start, start + count), part

    def words(self, size: int) -> Array:
        """(count, size) uint32 on the active device."""
        return active_backend().random_words(self, size)

    def uniform(self, size: int) -> Array:
        """(count, size) float64 strictly between 0 and 1, on the active device."""
        return (self.words(size) + 0.5) * 2.0**-32

    def normal(self, size: int) -> Array:
        """(count, size) standard normal float32, on the active device."""
        backend = active_backend()
        out: Array = backend.xp.empty((self.count, size), np.float32)
        backend.finish_images(out, Finish(self, noise_sd=1.0), keep=False)
        return out


@dataclass(frozen=True)
class Finish:
    """What a kernel adds to each background as it stores it: a signal, then white noise."""

    noise: Draws
    noise_sd: float = 0.0
    # A float32 table (shapes, pixels) and each image's int32 row of it, on the active device.
    signals: tuple[Array, Array] | None = None

    @property
    def key(self) -> tuple[tuple[Array, Array] | None, tuple[int, int, int, int], float]:
        return self.signals, self.noise.key, self.noise_sd


def poisson_thresholds(mean: float) -> Array:
    """Poisson's cumulative probabilities times 2³², from which kernels draw a count."""
    counts = np.arange(1, math.ceil(mean + 8 * math.sqrt(mean) + 16))
    with np.errstate(divide="ignore"):
        logs = np.concatenate([[0], np.cumsum(np.log(mean / counts))]) - mean
    thresholds = np.round(np.cumsum(np.exp(logs)) * 2.0**32)
    return np.asarray(thresholds[thresholds < 2.0**32], np.uint32)
