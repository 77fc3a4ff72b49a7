"""Channels that are a formula about a centre, and owe nothing to the images."""

from collections.abc import Callable
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from fastobs.arrays import Array, Shape, center_of
from fastobs.channels.base import ChannelSet
from fastobs.compute import active_backend
from fastobs.errors import InputError
from fastobs.moments.training import Training
from fastobs.settings import OneOrMore

Formula = Callable[[Shape, tuple[float, ...]], Array]


def radial_frequencies(shape: Shape) -> Array:
    """|f| in cycles per pixel, on the grid of numpy.fft.fftn."""
    grids = np.meshgrid(*map(np.fft.fftfreq, shape), indexing="ij", sparse=True)
    return np.asarray(np.sqrt(sum(np.square(grid) for grid in grids)))


def from_gains(gains: Array, center: tuple[float, ...]) -> Array:
    """Channels about `center` with these frequency responses. Those that pass nothing go."""
    shape = gains.shape[1:]
    passing = gains[np.abs(gains).reshape(len(gains), -1).max(axis=1) > 1e-9]
    if not len(passing):
        raise InputError("the images are too small for any of these bands; use a larger ROI")
    shifts = [np.fft.fftfreq(side) * place for side, place in zip(shape, center, strict=True)]
    phase = np.exp(-2j * np.pi * sum(np.meshgrid(*shifts, indexing="ij", sparse=True)))
    return np.fft.ifftn(passing * phase, axes=range(1, gains.ndim)).real


class FixedChannels(ChannelSet):
    """A subclass defines `formula`."""

    center: Annotated[tuple[float, ...], OneOrMore] | None = Field(
        default=None, description="[slice,]row,column in the image or ROI; by default its middle."
    )
    volume: Literal["3d", "slices"] = Field(
        default="3d", description="For volumes: 3-D channels, or 2-D ones on every slice."
    )

    def is_learned(self, training: Training) -> bool:
        return False

    def formula(self, shape: Shape, center: tuple[float, ...]) -> Array:
        """The channels, (k, *shape)."""
        raise NotImplementedError

    def copies(self, shape: Shape) -> int:
        """How many channels each of a formula's becomes."""
        return shape[0] if self.volume == "slices" and len(shape) == 3 else 1

    def placed(self, formula: Formula, shape: Shape) -> Array:
        """A formula's channels in the image; slice-wise, each is repeated for every slice."""
        center = center_of(shape, self.center)
        if self.volume == "3d" or len(shape) != 3:
            return formula(shape, center)
        planes = formula(shape[1:], center[1:])
        size = 16 * planes.size * shape[0] ** 2
        active_backend().require_memory(size, "slice-wise channels", "use a smaller ROI")
        return np.einsum("st,kyx->kstyx", np.eye(shape[0]), planes).reshape(-1, *shape)  # type: ignore[no-any-return]

    def build(self, training: Training) -> Array:
        return self.placed(self.formula, training.image_shape)
