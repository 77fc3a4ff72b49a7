"""Signals with the shapes of lesions, and the user's own."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Annotated

import numpy as np
from pydantic import Field

from fastobs.array_option import ArrayOption
from fastobs.arrays import Array, Shape, format_shape
from fastobs.compute import Draws, using
from fastobs.errors import InputError
from fastobs.tasks.signals import Amplitude, Lengths, Pose, Signal, per_axis, scaled_squares
from fastobs.tasks.system import Blur, System

Layout = Annotated[int, Field(ge=0, lt=2**64, description="Each number is another arrangement.")]


@lru_cache(maxsize=16)
def _fractions(layout: int, count: int, each: int) -> Array:
    """Uniform numbers that fix a lesion's form. They do not depend on the images' seed."""
    with using(device="cpu"):
        return Draws(layout, 0, 0, count).uniform(each)


def _length(offsets: Sequence[Array]) -> Array:
    return np.asarray(np.sqrt(scaled_squares(offsets, [1])))


class DiskSignal(Signal):
    """A disk or an ellipse, or in a volume a ball."""

    kind = "disk"
    radius: Lengths = Field(description="In pixels: one number, or one for each axis.")
    exponent: float = Field(
        default=0.0, ge=0, le=100, description="Its profile is (1 - r²/radius²)^exponent."
    )

    @property
    def finest_feature(self) -> float:
        return min(self.radius) / 2

    def reach(self, axes: int) -> float:
        return float(per_axis(self.radius, axes, "radius").max())

    def profile(self, offsets: Sequence[Array]) -> Array:
        depth = np.maximum(1 - scaled_squares(offsets, self.radius), 0)
        return np.asarray(depth**self.exponent if self.exponent else depth > 0)


class MassSignal(Signal):
    """A spiculated mass: a lobed dome, with spicules that taper and fade."""

    kind = "mass"
    radius: float = Field(ge=0.5, le=1e4, description="The core's mean radius in pixels.")
    lobes: float = Field(default=0.15, ge=0, le=0.5, description="How far its outline strays.")
    spicules: int = Field(default=16, ge=0, le=200, description="How many.")
    length: float = Field(default=2.5, ge=1, le=20, description="The longest, in radii.")
    width: float = Field(default=0.2, ge=0.01, le=2, description="At their root, in radii.")
    contrast: float = Field(default=0.7, ge=0, le=10, description="Theirs, over the core's.")
    layout: Layout = 0

    @property
    def finest_feature(self) -> float:
        return 4 * self.width * self.radius

    def reach(self, axes: int) -> float:
        return self.radius * max(1 + self.lobes, self.length + 3 * self.width)

    def _rays(self, axes: int) -> tuple[Array, Array]:
        """Each spicule's direction, spread around the core, and its length."""
        around, height, reach = _fractions(self.layout, self.spicules + 1, 3)[1:].T
        steps = np.arange(self.spicules)
        if axes == 2:
            up, turns = np.zeros(self.spicules), (steps + around) / max(self.spicules, 1)
        else:  # a jittered Fibonacci spiral
            up, turns = 2 * (steps + height) / max(self.spicules, 1) - 1, 0.618 * steps + around / 4
        flat, angles = np.sqrt(1 - up**2), 2 * np.pi * turns
        directions = np.column_stack([up, flat * np.sin(angles), flat * np.cos(angles)])
        return directions[:, -axes:], 1 + (self.length - 1) * (0.4 + 0.6 * reach)

    def profile(self, offsets: Sequence[Array]) -> Array:
        points = [along / self.radius for along in offsets]
        squared = scaled_squares(points, [1])
        angle = np.arctan2(points[-2], points[-1])
        phases = 2 * np.pi * _fractions(self.layout, 1, 3)[0]
        waves = sum(np.cos(k * angle + phase) for k, phase in zip((2, 3, 5), phases, strict=True))
        flatness = _length(points[-2:]) / np.sqrt(squared + 1e-30)  # no lobes at a volume's poles
        core = np.maximum(1 - squared / np.square(1 + self.lobes * flatness * waves / 3), 0)
        spicules = np.zeros(squared.shape)
        for direction, length in zip(*self._rays(len(points)), strict=True):
            outward = np.asarray(sum(map(np.multiply, direction, points)))
            aside = squared - outward**2
            near = (outward > 0) & (outward < length) & (aside < 9 * self.width**2)
            left = 1 - outward[near] / length
            ridge = np.sqrt(left) * np.exp(
                -2 * aside[near] / np.square(self.width * (0.3 + 0.7 * left))
            )
            spicules[near] = np.maximum(spicules[near], ridge)
        dome = np.sqrt(core)
        return np.asarray(dome + self.contrast * spicules * (1 - dome))


class CalcificationsSignal(Signal):
    """A cluster of microcalcifications: small disks, or in a volume balls, that do not touch."""

    kind = "calcifications"
    count: int = Field(default=5, ge=1, le=200, description="How many specks.")
    radius: float = Field(default=1.0, ge=0.05, le=1e3, description="A speck's, in pixels.")
    spread: float = Field(default=12.0, ge=0, le=1e4, description="The cluster's radius.")
    layout: Layout = 0

    @lru_cache(maxsize=8)  # noqa: B019  (every pose asks again)
    def specks(self, axes: int) -> Array:
        """Each speck's offset from the cluster's centre, (count, axes)."""
        tries = self.spread * (2 * _fractions(self.layout, 50 * self.count + 50, axes) - 1)
        kept = np.empty((0, axes))
        for place in tries[np.linalg.norm(tries, axis=1) <= self.spread]:
            if (np.linalg.norm(kept - place, axis=1) >= 3 * self.radius).all():
                kept = np.vstack([kept, place])
            if len(kept) == self.count:
                return kept
        raise InputError(f"spread: {self.count} specks do not fit apart; make it larger")

    def reach(self, axes: int) -> float:
        return float(np.linalg.norm(self.specks(axes), axis=1).max()) + self.radius

    def image(self, shape: Shape, system: System, pose: Pose) -> Array:
        # Each speck has its own small grid, so that it is sampled finely however wide the cluster.
        speck, image = DiskSignal(amplitude=1, radius=(self.radius,)), np.zeros(shape)
        for offset in pose.size * self.specks(len(shape)) @ pose.turn().T:
            image += speck.image(shape, system, pose._replace(center=tuple(pose.center + offset)))
        return image


class ArraySignal(Signal):
    """Your own object, given on the pixels."""

    kind = "array"
    array: ArrayOption = Field(description="An array, or a file that holds one.")
    amplitude: Amplitude = Field(default=1.0, description="A factor on the array.")

    def check(self, shape: Shape) -> None:
        if self.array.ndim != len(shape) or not self.array.any():
            raise InputError(
                f"array: expected an image with {len(shape)} axes that is not all 0, "
                f"got {format_shape(self.array.shape)}"
            )
        super().check(shape)

    def centers(self, shape: Shape) -> list[tuple[float, ...]]:
        if self.center is not None:
            return super().centers(shape)
        # As near the middle as it can be with its pixels on the image's.
        sides = zip(shape, self.array.shape, strict=True)
        return [tuple((side - own) // 2 + (own - 1) / 2 for side, own in sides)]

    def reach(self, axes: int) -> float:
        return math.hypot(*self.array.shape) / 2 + 2

    def blur_of(self, system: System, axes: int) -> Blur:
        return system.pixel_blur(axes)

    def profile(self, offsets: Sequence[Array]) -> Array:
        import scipy.ndimage

        sides = zip(offsets, self.array.shape, strict=True)
        indices = np.array(np.broadcast_arrays(*(along + (n - 1) / 2 for along, n in sides)))
        order = 0 if (abs(indices - indices.round()) < 1e-9).all() else 3
        return np.asarray(
            scipy.ndimage.map_coordinates(self.array, indices, order=order, mode="grid-constant")
        )
