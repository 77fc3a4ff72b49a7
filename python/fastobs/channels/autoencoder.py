"""Linear autoencoder channels (Granstedt, Zhou and Anastasio)."""

from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from fastobs.arrays import Array
from fastobs.channels.base import MOST_OPEN_CHANNELS, Candidates, ChannelSet, Choice, leading_rows
from fastobs.channels.tied_loss import TiedLoss
from fastobs.compute import serial_blas
from fastobs.errors import InputError, import_extra
from fastobs.moments.krylov import krylov_space
from fastobs.moments.training import ClassMoments, Training

_ADAM_OPTIONS = ("tied", "epochs", "learning_rate", "batch_size", "initial_sd", "burn_in")
# Each count is a run of its own, so Adam tries only these.
_ADAM_COUNTS = (5, 10, 20)


def _stacked(sets: dict[int, Array]) -> tuple[Array, list[Choice]]:
    starts = np.cumsum([0, *map(len, sets.values())])
    choices = [
        Choice({"n_channels": count}, range(start, stop))
        for count, start, stop in zip(sets, starts[:-1], starts[1:], strict=True)
    ]
    return np.concatenate(list(sets.values())), choices


def _second_moment_space(
    training: Training, start: Array, steps: int
) -> tuple[Array, ClassMoments, Array]:
    """The Krylov space of C = mean(g gᵀ), the images' moments in it, and C there."""
    sums = np.stack([sample.summary.total / len(sample) ** 0.5 for sample in training.samples])
    basis, moments = krylov_space(training, start, steps, lambda rows: rows @ sums.T @ sums)
    total = sum(m.scatter + m.count * np.outer(m.mean, m.mean) for m in moments)
    return basis, moments, np.asarray(total) / training.count


class Autoencoder(ChannelSet):
    """The encoder of a linear autoencoder that reconstructs the signal from each image.

    The task loss is mean ‖W Wᵀg - y·Δg‖² for images g with labels y; the traditional loss has
    the target g. The channels are the rows of Wᵀ at their trained scale.
    """

    n_channels: int | None = Field(
        default=None, ge=1, le=256, description="At most this many; by default chosen, up to 20."
    )
    loss: Literal["task", "traditional"] = Field(
        default="task", description="Reconstruct the signal, or the image."
    )
    solver: Literal["krylov", "adam"] = Field(
        default="krylov", description="krylov is fast and has no random start; adam is the paper's."
    )
    steps: int = Field(default=15, ge=1, le=100, description="krylov: passes over the images.")
    tied: bool = Field(default=True, description="adam: the decoder is the encoder's transpose.")
    epochs: int = Field(default=500, ge=1, description="adam: passes over the images.")
    learning_rate: float = Field(default=1e-5, gt=0, description="adam: its rate.")
    batch_size: int = Field(default=250, ge=2, description="adam: images, half of each class.")
    initial_sd: float = Field(default=5e-6, gt=0, description="adam: the random start's scale.")
    burn_in: int = Field(default=0, ge=0, description="adam: epochs on 500 images, run first.")

    @model_validator(mode="after")
    def _check_solver(self) -> Self:
        for name in _ADAM_OPTIONS:
            if (
                self.solver != "adam"
                and getattr(self, name) != Autoencoder.model_fields[name].default
            ):
                raise ValueError(f"{name} belongs to the paper's recipe; also set solver=adam")
        return self

    def is_open(self) -> bool:
        return self.n_channels is None

    def candidates(self, training: Training) -> Candidates:
        training.cache()
        if self.solver == "adam":
            return self._by_adam(training)
        return self._for_task(training) if self.loss == "task" else self._for_images(training)

    def _for_task(self, training: Training) -> Candidates:
        signal, present_mean = training.difference, training.present.summary.total / training.count
        start = np.stack([signal, present_mean])
        basis, moments, second_moment = _second_moment_space(training, start, self.steps)
        with serial_blas():
            loss = TiedLoss(second_moment, basis @ signal, basis @ present_mean)
            best = loss.minimum()
            if not len(best):
                raise InputError(
                    "the autoencoder's best weights are zero, as the signal opposes the images' "
                    "mean; subtract the mean absent image, or use cho-pls"
                )
            most = min(self.n_channels or MOST_OPEN_CHANNELS, len(best))
            counts = range(1 if self.is_open() else most, most + 1)
            rows, choices = _stacked(
                {k: best if k == len(best) else loss.refine(best[:k]) for k in counts}
            )
            details: dict[str, Any] = {}
            if not self.is_open():
                constant = len(training.present) / training.count * signal @ signal
                details["training_loss"] = float(loss.value(rows) + constant)
            return Candidates(rows @ basis, choices, moments.through(rows), details)

    def _for_images(self, training: Training) -> Candidates:
        """The traditional loss is least for C's leading eigenvectors."""
        count = min(self.n_channels or MOST_OPEN_CHANNELS, training.pixels, training.count)
        start = np.random.default_rng(0).standard_normal((count + 4, training.pixels))
        basis, moments, second_moment = _second_moment_space(training, start, min(self.steps, 8))
        rows = np.linalg.eigh(second_moment)[1].T[::-1][:count]
        choices = leading_rows(len(rows), every=self.is_open())
        return Candidates(rows @ basis, choices, moments.through(rows))

    def _by_adam(self, training: Training) -> Candidates:
        import_extra("torch", "torch", "solver=adam")
        from fastobs.nets.autoencoder import train_autoencoder

        options = {name: getattr(self, name) for name in _ADAM_OPTIONS}
        target = training.difference if self.loss == "task" else None
        counts = [self.n_channels] if self.n_channels else _ADAM_COUNTS
        return Candidates(
            *_stacked({k: train_autoencoder(training, k, target, **options) for k in counts})
        )
