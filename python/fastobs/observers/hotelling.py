"""The Hotelling observer on the pixels: estimated, decomposed and exact."""

import dataclasses
from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from fastobs.arrays import format_shape
from fastobs.compute import active_backend
from fastobs.errors import InputError
from fastobs.images.roi import CroppedImages
from fastobs.images.sets import ImageSet, Origin
from fastobs.images.simulated import SimulatedImages
from fastobs.moments.summary import Sample
from fastobs.moments.template import cosine_variances, hotelling_template
from fastobs.moments.training import Training
from fastobs.observers.base import Fitted
from fastobs.observers.linear import LinearObserver, with_template
from fastobs.tasks.exact import Covariance, WhiteCovariance
from fastobs.tasks.loading import TaskOption
from fastobs.tasks.signal_task import SignalTask


def _mean_variance(training: Training) -> float:
    backend, total = active_backend(), 0.0
    for sample, weight in zip(training.samples, training.class_weights, strict=True):
        mean = backend.asarray(sample.summary.mean)
        for block in sample.blocks():
            for start in range(0, len(block), step := max(1, 2**20 // training.pixels)):
                centred = (block[start : start + step] - mean).ravel()
                total += weight * float(centred @ centred)
    return total / training.pixels


class Hotelling(LinearObserver):
    """The Hotelling observer from the images' own covariance (HO-Direct).

    The template solves K w = Δg, K being the mean of the two class covariances. Where K is
    singular, it is the solution of least norm.
    """

    shrinkage: float = Field(
        default=0.0, ge=0, lt=1, description="γ: K becomes (1 - γ)·K + γ·(mean variance)·I."
    )

    def learn(self, training: Training) -> Fitted:
        kept = 1 - self.shrinkage
        ridge = self.shrinkage and self.shrinkage / kept * _mean_variance(training)
        solution = hotelling_template(training, WhiteCovariance(training.image_shape, ridge))
        return with_template(training, solution.template / kept, solver=solution.method)


def _without_noise(images: ImageSet, origin: Origin) -> Sample:
    clean: ImageSet = SimulatedImages(dataclasses.replace(origin, noise=False), len(images))
    if images.roi:
        clean = CroppedImages(clean, images.roi)
    if clean.image_shape != images.image_shape:
        raise InputError(
            f"the task makes images of {format_shape(clean.image_shape)}, and these are "
            f"{format_shape(images.image_shape)}; give the task that made them"
        )
    return Sample(clean, "noise-free images")


class DecomposedHotelling(LinearObserver):
    """The Hotelling observer from noise-free images and a known noise covariance (HO-CMD).

    Simulated images are made again without their noise. Other images must be noise-free, unless
    a task is given to draw as many from.
    """

    task: TaskOption | None = Field(
        default=None, description="Gives the noise and the signal; by default the images' own."
    )
    noise_sd: float | None = Field(
        default=None, gt=0, description="White noise, in place of a task's."
    )

    @model_validator(mode="after")
    def _check_task(self) -> Self:
        if self.task and not isinstance(self.task, SignalTask):
            raise ValueError(f"the task {self.task.name!r} has no separate noise; use ho")
        return self

    def learn(self, training: Training) -> Fitted:
        origins = [sample.images.origin for sample in training.samples]
        task: Any = self.task or (origins[0] and origins[0].task)
        details: dict[str, Any] = {}
        noise: Covariance
        if self.noise_sd:
            noise = WhiteCovariance(training.image_shape, self.noise_sd**2)
        elif isinstance(task, SignalTask):
            noise = task.noise_covariance()
            if isinstance(noise, WhiteCovariance):
                noise = WhiteCovariance(training.image_shape, noise.variance)
            elif training.image_shape != task.shape:
                raise InputError("ho-cmd takes an ROI only with white noise; use whole images")
        else:
            raise InputError("ho-cmd needs to know the noise; set task or noise_sd")
        if not all(origins) and cosine_variances(training).min() > 0.25 * noise.diagonal().min():
            if not task:
                raise InputError("ho-cmd needs noise-free images, and these have noise; use ho")
            origins = [Origin(task, training.seed, label) for label in (0, 1)]
            details = {"backgrounds": "drawn from the task", "seed": training.seed}
        clean = training
        if origins[0] and origins[1]:
            absent = _without_noise(training.absent.images, origins[0])
            present = _without_noise(training.present.images, origins[1])
            clean = dataclasses.replace(training, absent=absent, present=present)
        if task and training.signal is None:
            roi = training.present.images.roi
            signal = np.asarray(task.mean_signal()[roi.slices if roi else ...])
            clean = dataclasses.replace(clean, signal=signal.ravel())
            details["signal"] = "the task's"
        solution = hotelling_template(clean, noise)
        return with_template(training, solution.template, solver=solution.method, **details)


class ExactHotelling(LinearObserver):
    """The Hotelling observer from a task's exact moments. It needs no training."""

    task: TaskOption = Field(description="A task whose moments have a closed form.")

    @property
    def needs_training(self) -> bool:
        return False

    def derive(self) -> Fitted:
        moments = self.task.moments()
        return Fitted(self.task.shape, {"template": moments.template}, {"snr2": moments.snr2})
