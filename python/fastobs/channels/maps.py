"""Linear maps from images to channel outputs, and the image set of those outputs."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastobs.arrays import Array, Shape
from fastobs.compute import Draws, active_backend, using
from fastobs.compute.fourier import hartley
from fastobs.compute.pieces import Stored, in_pieces
from fastobs.images.sets import ImageSet
from fastobs.moments.classes import host_hartley

# Up to this many channels, the core's one-pass kernel is faster than a matrix product.
_FEW_CHANNELS = 32
# A stream that no task draws from.
_MATRIX_STREAM = 14


@dataclass(frozen=True)
class ChannelMap(Stored, ABC):
    """L channels on images of `shape`."""

    shape: Shape

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def matrix(self) -> Array:
        """The channels, (L, pixels), on the host."""

    @property
    def output_shape(self) -> Shape:
        side = math.isqrt(len(self))
        return (side, side) if side**2 == len(self) else (len(self),)

    def apply(self, block: Array) -> Array:
        """The outputs (count, L) of a block, on the active device."""
        backend = active_backend()
        if len(self) <= _FEW_CHANNELS:
            return backend.asarray(backend.project(block, self.matrix))
        # In float64: R's outputs share one large term, under which float32 would lose the rest.
        with np.errstate(invalid="ignore", over="ignore"):  # callers name the bad image
            outputs: Array = block.astype(np.float64, copy=False) @ self.on_device("matrix").T
        return outputs


@dataclass(frozen=True)
class MatrixMap(ChannelMap):
    rows: Array

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def matrix(self) -> Array:
        return self.rows


@dataclass(frozen=True)
class RandomMap(ChannelMap):
    """Uniform on [0, 1]. A row depends only on the seed and its index."""

    count: int
    seed: int

    def __len__(self) -> int:
        return self.count

    @cached_property
    def matrix(self) -> Array:
        pixels = math.prod(self.shape)
        with using(device="cpu"):
            active_backend().require_memory(20 * self.count * pixels, "R", "use fewer channels")
            return Draws(self.seed, 0, 0, self.count).branch(_MATRIX_STREAM).uniform(pixels)


@dataclass(frozen=True)
class FourierMap(ChannelMap):
    """Scaled Hartley coefficients, by FFT."""

    frequencies: Array
    scales: Array

    def __len__(self) -> int:
        return len(self.frequencies)

    @cached_property
    def matrix(self) -> Array:
        size = (len(self), math.prod(self.shape))
        active_backend().require_memory(48 * math.prod(size), "the channels", "use fewer")
        units = np.zeros(size)
        units[np.arange(len(self)), self.frequencies] = self.scales
        return host_hartley(units, self.shape)

    def apply(self, block: Array) -> Array:
        outputs = hartley(block, self.shape, self.frequencies)
        outputs *= active_backend().asarray(self.scales, outputs.dtype)
        return outputs


class ChannelOutputs(ImageSet):
    """Another set's channel outputs, as images that are computed when they are read."""

    def __init__(self, source: ImageSet, channels: ChannelMap) -> None:
        self.source, self.channels, self.image_shape = source, channels, channels.output_shape
        self.groups, self.on_gpu = source.groups, source.on_gpu

    def __len__(self) -> int:
        return len(self.source)

    def _outputs(self, images: ImageSet) -> Array:
        parts = [self.channels.apply(p) for block in images.blocks() for p in in_pieces(block)]
        outputs: Array = active_backend().xp.concatenate(parts) if parts[1:] else parts[0]
        return outputs.reshape(-1, *self.image_shape)

    def read(self, start: int, stop: int) -> Array:
        return self._outputs(self.source[start:stop])

    def take(self, indices: Array) -> Array:
        return self._outputs(self.source[indices])
