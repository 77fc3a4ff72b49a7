"""The Hotelling observer on the pixels: estimated, decomposed and exact."""

import dataclasses
from functools import partial
from typing import Any

from pydantic import Field

from fastobs.compute import active_backend
from fastobs.errors import InputError
from fastobs.images.roi import CroppedImages, roi_in
from fastobs.images.sets import ImageSet, Origin
from fastobs.images.simulated import SimulatedImages
from fastobs.moments.summary import Sample
from fastobs.moments.template import cosine_variances, hotelling_template
from fastobs.moments.training import Training
from fastobs.observers.base import Fitted
from fastobs.observers.linear import LinearObserver, with_template
from fastobs.observers.seen import SeenImages
from fastobs.tasks.base import Task
from fastobs.tasks.exact import Covariance, ExactMoments, WhiteCovariance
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


def _simulated_like(images: ImageSet, origin: Origin, *, noise: bool) -> Sample:
    """As many images from a recipe, in the same ROI."""
    made: ImageSet = SimulatedImages(dataclasses.replace(origin, noise=noise), len(images))
    roi = roi_in(made.image_shape, images)
    if roi.size != made.image_shape:
        made = CroppedImages(made, roi)
    return Sample(made, "simulated images" if noise else "noise-free images")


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

    def _noise(self, task: Task | None, images: ImageSet) -> Covariance:
        if task is not None and not isinstance(task, SignalTask):
            raise InputError(f"ho-cmd: the task {task.name!r} has no separate noise; use ho")
        if self.noise_sd:
            return WhiteCovariance(images.image_shape, self.noise_sd**2)
        if task is None:
            raise InputError("ho-cmd needs to know the noise; set task or noise_sd")
        return task.noise_covariance().within(roi_in(task.shape, images).slices)

    def learn(self, training: Training) -> Fitted:
        sets = [sample.images for sample in training.samples]
        origins = [images.origin for images in sets if images.origin]
        task = self.task or (origins[0].task if origins else None)
        noise = self._noise(task, training.present.images)
        details: dict[str, Any] = {}
        clean, seen = training, SeenImages()
        if len(origins) < 2 and cosine_variances(training).min() > 0.25 * noise.diagonal().min():
            if not task:
                raise InputError("ho-cmd needs noise-free images, and these have noise; use ho")
            origins = [Origin(task, training.seed, label) for label in (0, 1)]
            details = {"backgrounds": "drawn from the task", "seed": training.seed}
            # Test images from this seed would have the same backgrounds.
            seen = SeenImages.of(list(map(partial(_simulated_like, noise=True), sets, origins)))
        if len(origins) == 2:
            absent, present = map(partial(_simulated_like, noise=False), sets, origins)
            clean = dataclasses.replace(training, absent=absent, present=present)
        if task and training.signal is None:
            signal = task.mean_signal()[roi_in(task.shape, training.present.images).slices]
            clean = dataclasses.replace(clean, signal=signal.ravel())
            details["signal"] = "the task's"
        solution = hotelling_template(clean, noise)
        fitted = with_template(training, solution.template, solver=solution.method, **details)
        return dataclasses.replace(fitted, seen=seen)


class ExactHotelling(LinearObserver):
    """The Hotelling observer from a task's exact moments. It needs no training."""

    task: TaskOption = Field(description="A task whose moments have a closed form.")

    @property
    def needs_training(self) -> bool:
        return False

    @staticmethod
    def _of(moments: ExactMoments) -> Fitted:
        template = moments.template
        return Fitted(template.shape, {"template": template}, {"snr2": moments.snr2})

    def derive(self) -> Fitted:
        return self._of(self.task.moments())

    def learn(self, training: Training) -> Fitted:
        roi, whole = roi_in(self.task.shape, training.present.images), self.task.moments()
        moments = whole.within(roi.slices)
        if whole.difference.any() and not moments.difference.any():
            raise InputError("the task's signal is 0 in this ROI; move it onto the signal")
        return self._of(moments)
