"""What every signal provides, and the Gaussian one."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import partial, reduce
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field, PlainValidator

from fastobs.arrays import Array, Shape, offsets_from
from fastobs.compute import active_backend
from fastobs.errors import InputError
from fastobs.settings import OneOrMore, Settings
from fastobs.tasks.base import Part
from fastobs.tasks.system import MOST_FINENESS, Blur, GaussianSystem, System

MOST_VALUES = 1000
# A signal's finest feature is sampled this many times across, as far as the points allow.
_SAMPLES_ACROSS, _MOST_POINTS = 24, 2**21


class _Range(Settings):
    low: float
    high: float
    steps: int = Field(default=16, ge=1, le=MOST_VALUES)


def _numbers(value: Any) -> Array:
    try:
        return np.array(value.split(",") if isinstance(value, str) else value, float)
    except (TypeError, ValueError):
        raise ValueError(f"expected numbers, got {value!r:.60}") from None


def _as_values(least: float, most: float, value: Any) -> float | tuple[float, ...]:
    if isinstance(value, Mapping):
        span = _Range(**value)
        value = span.low + (span.high - span.low) * (np.arange(span.steps) + 0.5) / span.steps
    values = _numbers(value)
    if values.ndim > 1 or not 1 <= values.size <= MOST_VALUES:
        raise ValueError(f"expected a number, or a list of 1 to {MOST_VALUES:,} numbers")
    if not ((least <= values) & (values <= most)).all():
        raise ValueError(f"expected {least:g} to {most:g}, got {value!r:.60}")
    return values.item() if values.size == 1 else tuple(values.tolist())


def _drawn(least: float, most: float) -> PlainValidator:
    """An option that is a number, a list of equally likely ones, or a table {low, high, steps}."""
    return PlainValidator(partial(_as_values, least, most))


def _as_places(value: Any) -> tuple[Any, ...]:
    places = _numbers(value)
    if places.ndim not in (1, 2) or not 1 <= len(places) <= MOST_VALUES:
        raise ValueError(f"expected [row, column], or a list of up to {MOST_VALUES:,} such places")
    return tuple(places.tolist() if places.ndim == 1 else map(tuple, places.tolist()))


def per_axis(values: Sequence[float], axes: int, name: str) -> Array:
    """An option that has one number for all axes, or one for each."""
    if len(values) not in (1, axes):
        raise InputError(f"{name}: expected 1 or {axes} numbers, got {len(values)}")
    return np.broadcast_to(values, axes)


Amplitude = Annotated[float | tuple[float, ...], _drawn(-1e9, 1e9)]
Lengths = Annotated[tuple[Annotated[float, Field(ge=1e-3, le=1e6)], ...], OneOrMore]


class Pose(NamedTuple):
    """One choice of a signal's place, size and angle."""

    center: tuple[float, ...]
    size: float
    angle: float

    def turn(self) -> Array:
        """The rotation, in the plane of rows and columns."""
        turn, angle = np.eye(len(self.center)), math.radians(self.angle)
        turn[-2:, -2:] = [[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]]
        return turn

    def own_offsets(self, places: Sequence[Array]) -> list[Array]:
        """The grid of these places along each axis, in the signal's own frame, to broadcast."""
        *slices, rows, columns = (
            (along - middle) / self.size
            for along, middle in zip(np.ix_(*places), self.center, strict=True)
        )
        if self.angle:
            cosine, sine = self.turn()[-2:, -2]
            rows, columns = cosine * rows + sine * columns, cosine * columns - sine * rows
        return [*slices, rows, columns]


class Signal(Part):
    """An object to be detected. A subclass defines `reach`, and `profile` or `image`.

    Its amplitude, place, size and angle, fixed or random, are looked after here.
    """

    amplitude: Amplitude = Field(description="The object's height.")
    size: Annotated[float | tuple[float, ...], _drawn(1e-3, 1e3)] = Field(
        default=1.0, description="A factor on all its lengths."
    )
    angle: Annotated[float | tuple[float, ...], _drawn(-1e6, 1e6)] = Field(
        default=0.0, description="Degrees anticlockwise."
    )
    center: Annotated[tuple[Any, ...], PlainValidator(_as_places)] | None = Field(
        default=None, description="[row, column], or a list of them; by default the middle."
    )
    jitter: Annotated[tuple[Annotated[int, Field(ge=0)], ...], OneOrMore] = Field(
        default=(0,), description="It moves by up to this many whole pixels along each axis."
    )

    def profile(self, offsets: Sequence[Array]) -> Array:
        """The object at unit amplitude and size, at offsets along each axis from its centre."""
        raise NotImplementedError(f"{type(self).__name__} defines neither profile nor image")

    @abstractmethod
    def reach(self, axes: int) -> float:
        """The distance from its centre beyond which it is 0."""

    @property
    def finest_feature(self) -> float:
        """The width of the smallest part with a hard edge; infinite if it is smooth."""
        return math.inf

    def check(self, shape: Shape) -> None:
        """Raise InputError if it cannot be put in such images."""
        jitter = per_axis(self.jitter, len(shape), "jitter")
        for center in self.centers(shape):
            offsets_from(shape, center)
            if (abs(center - (np.array(shape) - 1) / 2) + jitter > np.array(shape) / 2).any():
                raise InputError("jitter: the signal would leave the image; make it smaller")
        self.reach(len(shape))

    def centers(self, shape: Shape) -> list[tuple[float, ...]]:
        if self.center is None:
            return [tuple((side - 1) / 2 for side in shape)]
        return list(self.center) if np.ndim(self.center) == 2 else [self.center]

    def blur_of(self, system: System, axes: int) -> Blur:
        """The system on the grid that the object is drawn on."""
        return system.blur(axes, MOST_FINENESS if axes == 2 else 2)

    def _object(self, places: Sequence[Array], step: float, pose: Pose) -> Array:
        """The object on a grid, a hard edge being averaged over each cell."""
        reach = self.reach(len(places)) * pose.size + step
        inside = [abs(along - at) <= reach for along, at in zip(places, pose.center, strict=True)]
        sides = [int(near.sum()) for near in inside]
        grid = np.zeros(tuple(map(len, places)))
        if not all(sides):
            return grid
        affordable = int((_MOST_POINTS / math.prod(sides)) ** (1 / len(sides)))
        wanted = _SAMPLES_ACROSS * step / (self.finest_feature * pose.size)
        samples = max(1, min(max(math.ceil(wanted), 4 if wanted else 1), affordable))
        within = step * ((np.arange(samples) + 0.5) / samples - 0.5)
        points = [
            np.add.outer(a[near], within).ravel() for a, near in zip(places, inside, strict=True)
        ]
        values = np.broadcast_to(self.profile(pose.own_offsets(points)), tuple(map(len, points)))
        for axis, side in enumerate(sides):
            cells = values.reshape(*sides[:axis], side, samples, -1)
            values = np.asarray(reduce(np.add, np.moveaxis(cells, -2, 0), 0.0))
        grid[np.ix_(*inside)] = values.reshape(sides) / samples ** len(sides)
        return grid

    def image(self, shape: Shape, system: System, pose: Pose) -> Array:
        """Its noise-free image at unit amplitude."""
        blur = self.blur_of(system, len(shape))
        reach = self.reach(len(shape)) * pose.size + np.array(blur.kernel.shape) / blur.fineness / 2
        starts = np.maximum(np.floor(pose.center - reach), 0).astype(int)
        stops = np.minimum(np.ceil(pose.center + reach) + 1, shape).astype(int)
        box, image = tuple((stops - starts).tolist()), np.zeros(shape)
        if min(box) <= 0:
            return image
        active_backend().require_memory(
            64 * math.prod(blur.grid(box)), "drawing the signal", "make it or the blur smaller"
        )
        places = [along + start for along, start in zip(blur.places(box), starts, strict=True)]
        drawn = self._object(places, 1 / blur.fineness, pose)
        image[tuple(map(slice, starts, stops))] = blur.image(drawn[None])[0]
        return image


class GaussianSignal(Signal):
    """An elliptical Gaussian."""

    kind = "gaussian"
    sd: Lengths = Field(description="In pixels: one number, or one for each axis.")

    def reach(self, axes: int) -> float:
        return 7 * float(per_axis(self.sd, axes, "sd").max())

    def profile(self, offsets: Sequence[Array]) -> Array:
        return np.asarray(np.exp(-scaled_squares(offsets, self.sd) / 2))

    def image(self, shape: Shape, system: System, pose: Pose) -> Array:
        if not isinstance(system, GaussianSystem):
            return super().image(shape, system, pose)
        offsets = np.stack(np.broadcast_arrays(*offsets_from(shape, pose.center)), axis=-1)
        turn, variances = pose.turn(), np.square(np.multiply(self.sd, pose.size))
        amplitude, covariance = system.image_gaussian(1.0, (turn * variances) @ turn.T)
        squared = (offsets @ np.linalg.inv(covariance) * offsets).sum(axis=-1)
        return np.asarray(amplitude * np.exp(-squared / 2))


def scaled_squares(offsets: Sequence[Array], lengths: Sequence[float]) -> Array:
    """The squared distance, in units of one length for all axes or one for each."""
    each = np.broadcast_to(lengths, len(offsets))
    return np.asarray(sum(np.square(a / length) for a, length in zip(offsets, each, strict=True)))
