"""How well a trained observer does on images that it has not seen."""

from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from fastobs import roc
from fastobs.arrays import LABELS, Array, format_shape
from fastobs.errors import InputError
from fastobs.files import PathLike
from fastobs.images.groups import groups_of
from fastobs.images.sets import Images, as_pair, on_device
from fastobs.moments.summary import Sample
from fastobs.observers.base import Observer
from fastobs.observers.linear import LinearObserver
from fastobs.tasks.base import Task
from fastobs.tasks.exact import NoClosedForm
from fastobs.tasks.loading import load_task


@dataclass(frozen=True)
class Evaluation:
    """The interval is for this one trained observer: it leaves out the luck of training."""

    auc: float
    se: float
    ci: tuple[float, float]
    snr: float
    # The template's true SNR² over the exact Hotelling SNR², where both are known.
    efficiency: float | None
    fit: "roc.Fit | None"
    absent_scores: Array = field(repr=False)
    present_scores: Array = field(repr=False)
    # Each score's scan, where the images have groups.
    clusters: tuple[Array, Array] | None = field(repr=False)


def efficiency(observer: Observer, task: Task | PathLike) -> float:
    """A linear observer's true SNR² over the task's Hotelling SNR². It needs no test images."""
    task = load_task(task)
    if not isinstance(observer, LinearObserver):
        raise NoClosedForm(f"{observer.name} is not linear, so it has no exact efficiency")
    if observer.internal_variance:
        raise NoClosedForm("efficiency is that of a template; set the internal noise to 0")
    template, roi = observer.template, observer.fitted.roi
    if roi and template.shape != task.shape:
        template = np.zeros(task.shape)
        template[roi.within(task.shape, roi.center, roi.size).slices] = observer.template
    if template.shape != task.shape:
        raise InputError(
            f"the task {task.name!r} makes images of {format_shape(task.shape)}, and the observer "
            f"takes {format_shape(template.shape)}; give the task that made its images"
        )
    return task.moments().efficiency(template)


def evaluate(
    observer: Observer,
    absent: Images,
    present: Images,
    *,
    task: Task | PathLike | None = None,
    fit: str | None = None,
    level: float = 0.95,
    device: str | None = None,
) -> Evaluation:
    """Score test images, and return the AUC with its DeLong interval, and the SNR.

    Images seen in training are refused. Efficiency needs the `task` that made the images, which
    simulated sets and their files already know. `fit` adds a "binormal" or "proper" ROC model.
    """
    sets = as_pair(absent, present, "test")
    with on_device(device, *sets):
        seen = observer.fitted.seen
        samples = [
            Sample(observer.conform(images), f"{label} test images")
            for label, images in zip(LABELS, sets, strict=True)
        ]
        for sample in samples:
            seen.refuse_recipe(sample)
        scores = []
        for sample in samples:
            scores.append(observer.score_blocks(sample.blocks(), sample.what))
            seen.refuse_pixels(sample)
    clusters = groups_of(*sets)
    area = roc.auc(scores[0], scores[1], level=level, clusters=clusters)
    origin, exact = sets[1].origin, None
    if task is None and origin and origin.noise and samples[1].images.roi == observer.fitted.roi:
        task = origin.task
    if task is not None:
        with suppress(NoClosedForm):
            exact = efficiency(observer, task)
    model = roc.fit(scores[0], scores[1], fit, level=level, clusters=clusters) if fit else None
    measures = area.auc, area.se, area.ci, roc.snr(*scores), exact
    return Evaluation(*measures, model, scores[0], scores[1], clusters)
