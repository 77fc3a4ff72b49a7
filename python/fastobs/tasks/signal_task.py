"""A task made of parts: a background and a signal, seen through a system, with noise."""

import dataclasses
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, model_validator

from fastobs.arrays import Array
from fastobs.compute import Draws, Finish, active_backend
from fastobs.compute.draws import BACKGROUND, NOISE, SIGNAL
from fastobs.registry import Table
from fastobs.tasks.base import Task
from fastobs.tasks.exact import Covariance, ExactMoments, WhiteCovariance
from fastobs.tasks.lumpy import LumpyBackground
from fastobs.tasks.noise import GaussianNoise
from fastobs.tasks.signals import GaussianSignal
from fastobs.tasks.system import GaussianSystem

PARTS = {
    "background": Table(
        "background", "fastobs.backgrounds", {"lumpy": "fastobs.tasks.lumpy:LumpyBackground"}
    ),
    "signal": Table(
        "signal", "fastobs.signals", {"gaussian": "fastobs.tasks.signals:GaussianSignal"}
    ),
    "system": Table(
        "system", "fastobs.systems", {"gaussian": "fastobs.tasks.system:GaussianSystem"}
    ),
    "noise": Table("noise", "fastobs.noises", {"gaussian": "fastobs.tasks.noise:GaussianNoise"}),
}


def _from_table(role: str) -> BeforeValidator:
    def build(value: Any) -> Any:
        if not isinstance(value, Mapping):
            return value
        options = dict(value)
        return PARTS[role].load(options.pop("kind", PARTS[role].names()[0]))(**options)

    return BeforeValidator(build)


class SignalTask(Task):
    """Is a signal present in a noisy image of a random background?"""

    kind = "signal"
    background: Annotated[LumpyBackground, _from_table("background")]
    signal: Annotated[GaussianSignal, _from_table("signal")]
    system: Annotated[GaussianSystem, _from_table("system")] = GaussianSystem()
    noise: Annotated[GaussianNoise, _from_table("noise")]

    @model_validator(mode="after")
    def _check_signal_fits(self) -> Self:
        _ = self.signals
        return self

    @cached_property
    def signals(self) -> Array:
        """The equally likely images of the signal, (shapes, *shape)."""
        return self.signal.shapes(self.shape, self.system)

    def mean_signal(self) -> Array:
        return np.asarray(self.signals.mean(axis=0))

    def render(self, draws: Draws, *, noise: bool = True) -> Array:
        signals = None
        if draws.label:
            table = self.signals.reshape(-1, self.pixels)
            table = np.where(np.abs(table) < 1e-30, 0, table)  # denormals are slow
            choices = (draws.branch(SIGNAL).uniform(1)[:, 0] * len(table)).astype(np.int32)
            signals = active_backend().asarray(table, np.float32), choices
        finish = Finish(draws.branch(NOISE), self.noise.sd if noise else 0.0, signals)
        return self.background.render(self.shape, self.system, draws.branch(BACKGROUND), finish)

    def noise_covariance(self) -> Covariance:
        """The covariance of the noise alone, averaged over backgrounds and classes."""
        return WhiteCovariance(self.shape, self.noise.sd**2)

    def moments(self) -> ExactMoments:
        return self._moments

    @cached_property
    def _moments(self) -> ExactMoments:
        mean, covariance = self.background.moments(self.shape, self.system)
        difference = self.mean_signal()
        spread = (self.signals - difference).reshape(-1, self.pixels) / np.sqrt(len(self.signals))
        noisy = dataclasses.replace(covariance, white_variance=self.noise.sd**2)
        return ExactMoments(mean, difference, noisy, spread)
