"""Singular vectors of the imaging system (Park, Witten and Myers)."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from fastobs.arrays import Array
from fastobs.channels.base import Candidates, ChannelSet, leading_rows
from fastobs.compute import active_backend
from fastobs.errors import InputError
from fastobs.images.roi import roi_in
from fastobs.moments.training import Training
from fastobs.tasks.exact import along_axes
from fastobs.tasks.loading import TaskOption
from fastobs.tasks.signal_task import SignalTask
from fastobs.tasks.system import Blur

# Each channel is one wave across the whole image, so a small signal needs many.
_MOST_OPEN = 200


def _profiles(kernel: Array) -> list[Array] | None:
    """One profile for each axis, if the point response is their product."""
    peak: tuple[Any, ...] = np.unravel_index(abs(kernel).argmax(), kernel.shape)
    profiles = [
        kernel[(*peak[:axis], slice(None), *peak[axis + 1 :])] / kernel[peak]
        for axis in range(kernel.ndim)
    ]
    product = reduce(np.multiply.outer, profiles)
    return profiles if np.allclose(product, kernel / kernel[peak], rtol=0, atol=1e-7) else None


def _axis_vectors(profile: Array, fineness: int, side: int) -> Array:
    """Rows that are the eigenvectors of H Hᵀ, for the blur and sampling H along one axis."""
    import scipy.linalg

    overlaps = np.zeros(side)
    known = np.correlate(profile, profile, "full")[len(profile) - 1 :: fineness][:side]
    overlaps[1 : len(known)] = known[1:]  # the diagonal moves no eigenvector
    if not overlaps.any():  # any basis fits a system without blur; take the limit of a slight one
        overlaps[1:2] = 1
    return np.asarray(np.linalg.eigh(scipy.linalg.toeplitz(overlaps))[1].T[::-1])


def _largest(weights: Array, count: int) -> Array:
    """The flat indices of the largest weights that are not rounding error, ties in order."""
    sizes = np.round(abs(weights).ravel() / abs(weights).max(), 9)
    order = np.argsort(-sizes, kind="stable")[:count]
    return np.asarray(order[sizes[order] > 0])


def _separable(signal: Array, bases: Sequence[Array], count: int) -> Array:
    weights = along_axes(bases, signal[None])[0]
    return np.array(
        [
            np.sign(weights[place])
            * reduce(np.multiply.outer, map(np.ndarray.__getitem__, bases, place))
            for place in zip(*np.unravel_index(_largest(weights, count), signal.shape), strict=True)
        ]
    )


def _periodic(signal: Array, count: int) -> Array:
    """Waves. Those of one frequency share a singular value, so the signal's phase is chosen."""
    spectrum, indices = np.fft.fftn(signal), np.indices(signal.shape).reshape(signal.ndim, -1)
    mirrored = np.ravel_multi_index(tuple(-indices), signal.shape, mode="wrap")
    copies = np.sign(mirrored - np.arange(signal.size)) + 1  # 2 for the first of f and -f, then 0
    chosen = _largest(spectrum.ravel() * np.sqrt(copies), count)
    turns = (indices[:, chosen].T / signal.shape) @ indices
    waves = np.cos(2 * np.pi * turns + np.angle(spectrum.ravel()[chosen, None]))
    return np.asarray(waves / np.linalg.norm(waves, axis=1, keepdims=True))


def singular_channels(blur: Blur, signal: Array, count: int) -> tuple[Array, str]:
    """Up to `count` channels (k, pixels), those with most of the signal first, and how made."""
    if (profiles := _profiles(blur.kernel)) is None:
        return _periodic(signal, count), "of the system with wrap-around"
    sides = zip(profiles, signal.shape, strict=True)
    bases = [_axis_vectors(profile, blur.fineness, side) for profile, side in sides]
    return _separable(signal, bases, count).reshape(-1, signal.size), "exact"


class SingularVectors(ChannelSet):
    """The imaging system's singular vectors that carry most of the noise-free signal."""

    task: TaskOption = Field(description="Gives the imaging system and the signal.")
    n_channels: int | None = Field(
        default=None, ge=1, le=2048, description="At most this many; by default chosen, up to 200."
    )

    @model_validator(mode="after")
    def _check_task(self) -> Self:
        if not isinstance(self.task, SignalTask):
            raise ValueError(
                f"the task {self.task.name!r} has no imaging system; use cho-pls or fkt+cqo"
            )
        return self

    def is_open(self) -> bool:
        return self.n_channels is None

    def is_learned(self, training: Training) -> bool:
        return False

    def _signal(self, training: Training) -> Array:
        if training.signal is not None:
            return training.signal.reshape(training.image_shape)
        signal = self.task.mean_signal()[roi_in(self.task.shape, training.present.images).slices]
        if not signal.any():
            raise InputError("the task's signal is 0 in these images; check the task and the ROI")
        return signal

    def candidates(self, training: Training) -> Candidates:
        assert isinstance(self.task, SignalTask)
        signal = self._signal(training)
        count = self.n_channels or max(1, min(_MOST_OPEN, training.count // 4))
        active_backend().require_memory(24 * count * signal.size, "the channels", "use fewer")
        channels, how = singular_channels(self.task.system.blur(signal.ndim), signal, count)
        choices = leading_rows(len(channels), every=self.is_open())
        if len(choices) > 20:  # in steps of a tenth or so, which is as fine as the data can tell
            counts = np.unique(np.geomspace(1, len(choices), 40).round().astype(int))
            choices = [choices[k - 1] for k in counts]
        return Candidates(channels, choices, details={"singular_vectors": how})
