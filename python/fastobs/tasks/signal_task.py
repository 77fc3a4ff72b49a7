"""A task made of parts: a background and a signal, seen through a system, with noise."""

from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, PlainValidator, model_validator

from fastobs.arrays import Array, to_host
from fastobs.compute import Draws, Finish, active_backend
from fastobs.compute.draws import BACKGROUND, NOISE, SIGNAL
from fastobs.errors import located
from fastobs.registry import Table
from fastobs.tasks.backgrounds import Background
from fastobs.tasks.base import Task
from fastobs.tasks.ensemble import SignalEnsemble
from fastobs.tasks.exact import (
    Covariance,
    DiagonalCovariance,
    ExactMoments,
    NoClosedForm,
    WhiteCovariance,
)
from fastobs.tasks.kept import Kept, fingerprint
from fastobs.tasks.noise import GaussianNoise, Noise, refuse_negative_means
from fastobs.tasks.own_images import OwnBackground
from fastobs.tasks.processing import Processing, as_processing
from fastobs.tasks.signals import Signal
from fastobs.tasks.system import GaussianSystem, System

# The first row of each table is the kind that is meant when none is named.
PARTS = {
    "background": Table(
        "background",
        "fastobs.backgrounds",
        {
            "lumpy": "fastobs.tasks.lumpy:LumpyBackground",
            "flat": "fastobs.tasks.backgrounds:FlatBackground",
            "clustered": "fastobs.tasks.clustered:ClusteredBackground",
            "power-law": "fastobs.tasks.spectra:PowerLawBackground",
            "spectrum": "fastobs.tasks.spectra:SpectrumBackground",
            "images": "fastobs.tasks.own_images:OwnBackground",
        },
    ),
    "signal": Table(
        "signal",
        "fastobs.signals",
        {
            "gaussian": "fastobs.tasks.signals:GaussianSignal",
            "disk": "fastobs.tasks.lesions:DiskSignal",
            "mass": "fastobs.tasks.lesions:MassSignal",
            "calcifications": "fastobs.tasks.lesions:CalcificationsSignal",
            "array": "fastobs.tasks.lesions:ArraySignal",
        },
    ),
    "system": Table(
        "system",
        "fastobs.systems",
        {
            "gaussian": "fastobs.tasks.system:GaussianSystem",
            "kernel": "fastobs.tasks.measured:KernelSystem",
            "mtf": "fastobs.tasks.measured:MtfSystem",
        },
    ),
    "noise": Table(
        "noise",
        "fastobs.noises",
        {
            "gaussian": "fastobs.tasks.noise:GaussianNoise",
            "correlated": "fastobs.tasks.noise:CorrelatedNoise",
            "poisson": "fastobs.tasks.noise:PoissonNoise",
            "poisson-gaussian": "fastobs.tasks.noise:PoissonGaussianNoise",
        },
    ),
}


def as_table(value: Any) -> Any:
    """A kind's name stands for a table that has nothing else."""
    return {"kind": value} if isinstance(value, str) else value


def kind_of(role: str, table: Mapping[str, Any]) -> Any:
    return table["kind"] if "kind" in table else PARTS[role].names()[0]


def _from_table(role: str) -> BeforeValidator:
    def build(given: Any) -> Any:
        if not isinstance(value := as_table(given), Mapping):
            return value
        options = {name: item for name, item in value.items() if name not in ("kind", "code")}
        kind = kind_of(role, value)
        return (value.live if isinstance(value, Kept) else PARTS[role].load(kind))(**options)

    return BeforeValidator(build)


class SignalTask(Task):
    """Is a signal present in a noisy image of a random background?"""

    kind = "signal"
    background: Annotated[Background, _from_table("background")]
    signal: Annotated[Signal, _from_table("signal")]
    system: Annotated[System, _from_table("system")] = GaussianSystem()
    noise: Annotated[Noise, _from_table("noise")]
    processing: Annotated[Processing | None, PlainValidator(as_processing)] = None

    @model_validator(mode="after")
    def _check_parts_fit(self) -> Self:
        with located("system"):
            self.system.gain(len(self.shape))
        with located("background"):
            self.background.check(self.shape, self.system)
            if self.noise.variance_per_unit:
                self.background.check_positive(self.shape, self.system)
        with located("signal"):
            self.signal.check(self.shape)
            _ = self._ensemble
        with located("noise"):
            self.noise.check(self.shape)
        return self

    def recipe(self) -> dict[str, Any]:
        recipe = super().recipe()
        for role in PARTS:
            if not (cls := type(getattr(self, role))).__module__.startswith("fastobs."):
                recipe[role] = Kept({**recipe[role], "code": fingerprint(cls)}, cls)
        return recipe

    @property
    def finite_pairs(self) -> int | None:
        own = self.background
        if isinstance(own, OwnBackground) and not own.reuse:
            return own.tile_count(self.shape) // 2
        return None

    def dealt(self, seed: int, pairs: Sequence[int]) -> tuple[Task, list[int]]:
        if not isinstance(self.background, OwnBackground):
            return super().dealt(seed, pairs)
        own = self.background.dealt(self.shape, seed, pairs)
        sizes = [own.pairs_of(number + 1, self.shape) for number in range(len(own.shares))]
        return self.replace(background=own), sizes

    def _require_linear(self, what: str) -> None:
        if self.processing:
            raise NoClosedForm(
                f"{what} after the processing function {self.processing.function.name} has no "
                "closed form; use an observer that learns from the images, such as 'ho'"
            )

    @cached_property
    def _ensemble(self) -> SignalEnsemble:
        return SignalEnsemble(self.signal, self.shape, self.system)

    @cached_property
    def signals(self) -> Array:
        """The equally likely images of the signal, (shapes, *shape)."""
        self._require_linear("the signal")
        return self._ensemble.images()

    def mean_signal(self) -> Array:
        self._require_linear("the mean signal")
        return self._ensemble.mean()

    def _render(self, draws: Draws, noise: bool) -> Array:
        signals = self._ensemble.draw(draws.branch(SIGNAL)) if draws.label else None
        # White noise is added as the background is stored.
        white = self.noise if isinstance(self.noise, GaussianNoise) else None
        finish = Finish(draws.branch(NOISE), white.sd if noise and white else 0.0, signals)
        block = self.background.render_finished(
            self.shape, self.system, draws.branch(BACKGROUND), finish
        )
        if noise and not white:
            self.noise.add_to(block, self.shape, draws.branch(NOISE))
        if self.processing:
            images = self.processing.apply(to_host(block).reshape(-1, *self.shape))
            return active_backend().asarray(images.reshape(block.shape))
        return block

    def render(self, draws: Draws, *, noise: bool = True) -> Array:
        backend = active_backend()
        step = max(1, backend.block_pixels // self.pixels)
        # Anything but this needs room of its own for each block.
        in_place = self._ensemble.is_table and isinstance(self.noise, GaussianNoise)
        if draws.count <= step or (in_place and not self.processing):
            return self._render(draws, noise)
        out: Array = backend.xp.empty((draws.count, self.pixels), np.float32)
        for rows, part in draws.parts(step):
            out[rows] = self._render(part, noise)
        return out

    @property
    def _level(self) -> float:
        return self.background.level * self.system.gain(len(self.shape))

    def _noise_about(self, mean: Array) -> Covariance:
        """The noise's covariance where the noise-free images have this mean."""
        covariance = self.noise.covariance(self.shape)
        if not self.noise.variance_per_unit:
            return covariance
        refuse_negative_means(mean.reshape(1, -1))
        variances = self.noise.variance_per_unit * np.maximum(mean, 0)
        if np.ptp(variances) == 0:
            return covariance + WhiteCovariance(self.shape, float(variances.max()))
        return covariance + DiagonalCovariance(variances)

    def noise_covariance(self) -> Covariance:
        """The covariance of the noise alone, averaged over backgrounds and classes."""
        self._require_linear("the noise's covariance")
        if not self.noise.variance_per_unit:
            return self.noise.covariance(self.shape)
        absent = self.background.mean(self.shape, self.system) + self._level
        return self._noise_about(absent + self.mean_signal() / 2)

    def moments(self) -> ExactMoments:
        return self._moments

    @cached_property
    def _moments(self) -> ExactMoments:
        self._require_linear("the covariance")
        return self._shared_moments()

    @lru_cache(maxsize=2)  # noqa: B019  (a worker gets a new copy of the task with each cell)
    def _shared_moments(self) -> ExactMoments:
        mean, covariance = self.background.moments(self.shape, self.system)
        mean, difference = mean + self._level, self.mean_signal()
        noisy = covariance + self._noise_about(mean)
        self._noise_about(mean + difference)  # refuses a negative Poisson mean in that class too
        signal_noise = self.noise.variance_per_unit * difference
        return ExactMoments(mean, difference, noisy, self._ensemble.spread(), signal_noise)
