"""A study's images: samples, their parts, views of them, channels and reconstructions."""

import dataclasses
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from fastobs.arrays import LABELS, Array, to_host
from fastobs.channels.selection import select_channels
from fastobs.images.sets import ImageSet
from fastobs.images.simulated import SimulatedImages
from fastobs.moments.scatter import project
from fastobs.moments.training import Training
from fastobs.report.figures import Tile, montage
from fastobs.study.methods import make_view
from fastobs.study.plan import Grid, Plan, Point, Setting, described
from fastobs.study.results import StudyResult
from fastobs.study.sources import Pair, derived_seed
from fastobs.tasks.exact import NoClosedForm

_SAMPLES = 3


def _images(plan: Plan, setting: Setting) -> Pair:
    return setting.source.split(derived_seed(plan.seed, "repeat", 0), 0, 0).training


def _first(images: ImageSet, count: int = _SAMPLES) -> Array:
    return to_host(images.read(0, min(count, len(images))))


def _both_classes(stacks: list[Array]) -> list[Tile]:
    """Absent and present images on one grey scale."""
    low, high = np.percentile(np.concatenate(stacks), [0.1, 99.9])
    return [
        Tile(label, image, (low, high))
        for label, stack in zip(LABELS, stacks, strict=True)
        for image in stack
    ]


def _grey(title: str, image: Array) -> Tile:
    return Tile(title, image, (float(image.min()), float(image.max())))


def samples(plan: Plan, settings: list[Setting]) -> Figure:
    return montage(
        {
            setting.name: _both_classes([_first(images) for images in _images(plan, setting)])
            for setting in settings
        }
    )


def _mean_signal(setting: Setting) -> Array | None:
    with suppress(NoClosedForm):
        if (task := setting.source.task) and (signal := task.mean_signal()).any():
            return signal
    return None


def parts(plan: Plan, settings: list[Setting]) -> Figure | None:
    """The mean signal, one background, its noise, and their sum, for tasks that are such a sum."""
    rows = {}
    for setting in settings:
        absent = _images(plan, setting)[0]
        if absent.origin and (signal := _mean_signal(setting)) is not None:
            noiseless = SimulatedImages(dataclasses.replace(absent.origin, noise=False), 1)
            noisy, clean = _first(absent, 1)[0], _first(noiseless)[0]
            images = {"mean signal": signal, "background": clean, "noise": noisy - clean}
            images["sum"] = noisy + signal
            rows[setting.name] = [_grey(title, image) for title, image in images.items()]
    return montage(rows) if rows else None


def _as_pictures(outputs: Array) -> Array:
    """Each image's outputs, row by row in a square that ends in zeros if they do not fill it."""
    side = int(np.ceil(np.sqrt(outputs.shape[1])))
    return np.pad(outputs, [(0, 0), (0, side**2 - outputs.shape[1])]).reshape(-1, side, side)


def _view_tiles(plan: Plan, grid: Grid, setting: Setting, view: Mapping[str, Any]) -> list[Tile]:
    channel_set, pair = make_view(view, setting.source, plan.study.folder), _images(plan, setting)
    pairs = max(grid.experiment.train_pairs, default=100)
    training = Training.of(pair[0][:pairs], pair[1][:pairs], seed=plan.seed)
    channels = select_channels(channel_set, training).channels
    return _both_classes([_as_pictures(project(s[:_SAMPLES], channels)) for s in pair])


def views(plan: Plan, grid: Grid, settings: list[Setting]) -> Figure:
    """The sample images through each of the experiment's `views`."""
    rows = {}
    for setting in settings:
        for view in grid.experiment.views:
            options = {key: value for key, value in view.items() if key not in ("name", "task")}
            title = f"{setting.name} through {described(view['name'], options)}"
            rows[title] = _view_tiles(plan, grid, setting, view)
    return montage(rows)


def _title(point: Point) -> str:
    return point.name + (f", {point.train_pairs:,} pairs" if point.train_pairs else "")


def channels(result: StudyResult, points: list[Point]) -> Figure | None:
    """Every template, then each observer's channels."""
    saved = {point: result.saved(point.cells[0]) for point in points}
    templates = [Tile(p.name, each["template"]) for p, each in saved.items() if "template" in each]
    rows = {"Templates": templates} if templates else {}
    for point, each in saved.items():
        if "channels" in each:
            tiles = [Tile(str(number), image) for number, image in enumerate(each["channels"], 1)]
            rows[f"Channels of {_title(point)}"] = tiles
    return montage(rows, side=0.9) if rows else None


def reconstructions(result: StudyResult, setting: Setting, points: list[Point]) -> Figure | None:
    """W Wᵀg for one present test image g and each observer's channels W."""
    cell = points[0].cells[0]
    test = setting.source.split(cell.seed, cell.validation_pairs, max(cell.test_pairs, 2)).test
    image, tiles = _first(test[1], 1)[0], []
    for point in points:
        if (stack := result.saved(point.cells[0]).get("channels")) is not None:
            rows = stack.reshape(len(stack), -1)
            tiles.append(_grey(point.name, (rows @ image.ravel() @ rows).reshape(image.shape)))
    given = [_grey("present image", image)]
    if (signal := _mean_signal(setting)) is not None:
        given.append(_grey("mean signal", signal))
    return montage({setting.name: given + tiles}, side=1.7) if tiles else None
