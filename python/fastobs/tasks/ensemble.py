"""All the equally likely images of a signal, and each image's choice among them."""

import itertools
import math
from functools import cached_property
from typing import Any

import numpy as np

from fastobs.arrays import Array, Shape, format_shape
from fastobs.compute import Draws, active_backend
from fastobs.errors import InputError
from fastobs.tasks.exact import NoClosedForm
from fastobs.tasks.signals import Pose, Signal, per_axis
from fastobs.tasks.system import System

MOST_POSES = 20_000
# The most pixels, over all of a signal's images, that are ever listed one by one.
_MOST_LISTED = 2**27


class SignalEnsemble:
    """Each pose is drawn once, with a border for the jitter; amplitudes and shifts come cheap."""

    def __init__(self, signal: Signal, shape: Shape, system: System) -> None:
        self.signal, self.shape, self.system = signal, shape, system
        self.amplitudes = np.atleast_1d(signal.amplitude)
        self.jitter = per_axis(signal.jitter, len(shape), "jitter")
        self.shifts = tuple((2 * self.jitter + 1).tolist())
        self.canvas = tuple((shape + 2 * self.jitter).tolist())
        sizes, angles = np.ravel(signal.size).tolist(), np.ravel(signal.angle).tolist()
        self._choices: list[list[Any]] = [signal.centers(shape), sizes, angles]
        self.poses = math.prod(map(len, self._choices))
        if self.poses > MOST_POSES:
            raise InputError(
                f"its centres, sizes and angles make {self.poses:,} combinations, over the limit "
                f"of {MOST_POSES:,}; use fewer steps, or jitter in place of many centres"
            )
        self._tables: dict[str, Array] = {}

    def __len__(self) -> int:
        return self.poses * math.prod(self.shifts) * len(self.amplitudes)

    @cached_property
    def _drawn(self) -> Array:
        """(poses, *canvas) at unit amplitude."""
        active_backend().require_memory(
            24 * self.poses * math.prod(self.canvas),
            f"holding the signal's {self.poses:,} shapes",
            "use fewer sizes, angles or centres",
        )
        drawn = np.empty((self.poses, *self.canvas))
        for image, (center, size, angle) in zip(
            drawn, itertools.product(*self._choices), strict=True
        ):
            pose = Pose(tuple((center + self.jitter).tolist()), size, angle)
            image[...] = self.signal.image(self.canvas, self.system, pose)
        if not drawn.any():
            raise InputError("signal: it is too small to show in any pixel; make it larger")
        return drawn

    def _shifted(self, canvases: Array) -> Array:
        """A view (count, *shifts, *shape)."""
        axes = tuple(range(1, canvases.ndim))
        return np.lib.stride_tricks.sliding_window_view(canvases, self.shape, axes)

    def _listed(self, copies: int) -> Array:
        """(poses·shifts, *shape) at unit amplitude, if that many copies of it are affordable."""
        count = self.poses * math.prod(self.shifts) * copies
        if count > 1 and count * math.prod(self.shape) > _MOST_LISTED:
            raise NoClosedForm(
                f"the signal has {count:,} images of {format_shape(self.shape)}, too many to "
                "list for an exact observer; use fewer steps or less jitter, or train 'ho'"
            )
        return self._shifted(self._drawn).reshape(-1, *self.shape)

    def images(self) -> Array:
        """All of them, (len(self), *shape)."""
        scaled = np.multiply.outer(self.amplitudes, self._listed(len(self.amplitudes)))
        return np.asarray(scaled.reshape(-1, *self.shape))

    @cached_property
    def _unit_mean(self) -> Array:
        mean = self._drawn.mean(axis=0)
        for axis, shifts in enumerate(self.shifts):
            mean = np.lib.stride_tricks.sliding_window_view(mean, shifts, axis).mean(axis=-1)
        return np.asarray(mean)

    def mean(self) -> Array:
        return np.asarray(self.amplitudes.mean() * self._unit_mean)

    def spread(self) -> Array:
        """Rows D, (r, pixels), such that the covariance of the signal's image is DᵀD."""
        rows = self._listed(1) - self._unit_mean
        rows *= math.sqrt(np.square(self.amplitudes).mean() / len(rows))
        if len(self.amplitudes) > 1:
            rows = np.concatenate([rows, self.amplitudes.std() * self._unit_mean[None]])
        return np.asarray(rows.reshape(len(rows), -1))

    @property
    def is_table(self) -> bool:
        """Whether `draw` picks from a table that it holds, so that a block costs no memory."""
        return len(self) == self.poses

    def _table(self) -> Array:
        backend = active_backend()
        if backend.name not in self._tables:
            table = self._drawn.reshape(self.poses, -1) * (self.amplitudes if self.is_table else 1)
            table = np.where(np.abs(table) < 1e-30, 0, table)  # denormals are slow
            self._tables[backend.name] = backend.asarray(table, np.float32)
        return self._tables[backend.name]

    def draw(self, draws: Draws) -> tuple[Array, Array]:
        """A table of signal images and each image's row of it, as `Finish` takes them."""
        backend, table = active_backend(), self._table()
        if self.is_table:
            return table, (draws.uniform(1)[:, 0] * self.poses).astype(np.int32)
        counts = np.array([self.poses, len(self.amplitudes), *self.shifts])
        picks = (draws.uniform(len(counts)) * backend.asarray(counts)).astype(np.int64).T
        canvases = table.reshape(self.poses, *self.canvas)
        windows = backend.xp.lib.stride_tricks.as_strided(
            canvases,
            (self.poses, *self.shifts, *self.shape),
            canvases.strides + canvases.strides[1:],
        )
        images = windows[(picks[0], *picks[2:])].reshape(draws.count, -1)
        images *= backend.asarray(self.amplitudes, np.float32)[picks[1], None]
        return images, backend.xp.arange(draws.count, dtype=np.int32)
