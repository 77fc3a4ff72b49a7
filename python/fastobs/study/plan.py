"""From a study's grids to its points and cells, with every check that needs no training."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fastobs.compute.draws import as_seed
from fastobs.errors import InputError, located, unknown_name
from fastobs.observers.linear import LinearObserver
from fastobs.settings import digest_of
from fastobs.study.cells import Cell
from fastobs.study.methods import Method, make_method, make_view
from fastobs.study.sources import Source, derived_seed, load_source
from fastobs.study.spec import (
    Entry,
    Experiment,
    Study,
    StudySource,
    experiment_name,
    load_study,
)

MOST_CELLS = 100_000

Values = dict[str, Any]


def value_text(value: Any) -> str:
    """A setting as the study file would give it."""
    if isinstance(value, Mapping):
        return ", ".join(f"{name}={value_text(item)}" for name, item in value.items())
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(value_text, value))}]"
    return str(value).lower() if isinstance(value, bool) else str(value)


def described(name: str, values: Values) -> str:
    return f"{name} ({value_text(values)})" if values else name


@dataclass(frozen=True, eq=False)
class Setting:
    """A task at one point of the sweep."""

    source: Source
    sweep: Values

    @property
    def name(self) -> str:
        return described(self.source.name, self.sweep)


@dataclass(frozen=True, eq=False)
class Point:
    """One method at one setting and training size, with a cell for each repeat."""

    setting: Setting
    label: str
    grid: Values
    cells: list[Cell]

    @property
    def name(self) -> str:
        return described(self.label, self.grid)

    @property
    def train_pairs(self) -> int:
        return self.cells[0].train_pairs

    @property
    def coordinates(self) -> Values:
        """What a figure can put on its x axis. An untrained observer has no training size."""
        values = {**self.cells[0].method.options, **self.setting.sweep, **self.grid}
        if self.train_pairs:
            values |= {"train_pairs": self.train_pairs, "train_images": 2 * self.train_pairs}
        if count := values.get("n_channels"):
            values["compression"] = math.prod(self.setting.source.shape) / int(count)
        return values


@dataclass(frozen=True, eq=False)
class Grid:
    """An experiment, laid out."""

    title: str
    experiment: Experiment
    settings: list[Setting]
    points: list[Point]


@dataclass(frozen=True, eq=False)
class Plan:
    study: Study
    seed: int
    grids: list[Grid]

    @cached_property
    def cells(self) -> list[Cell]:
        """Each cell once, in the order that makes each set of images once."""
        every = [cell for grid in self.grids for point in grid.points for cell in point.cells]
        cells = {cell.key: cell for cell in every} | {c.key: c for c in every if c.keep_pictures}
        turns = {
            key: i for i, key in enumerate(dict.fromkeys(c.images_key for c in cells.values()))
        }
        return sorted(cells.values(), key=lambda cell: (turns[cell.images_key], -cell.pool_pairs))

    @property
    def identity(self) -> str:
        return digest_of(sorted(cell.key for cell in self.cells))

    @property
    def memory(self) -> int:
        """About the most bytes that one cell needs."""
        return max((cell.memory for cell in self.cells), default=0)


def _crossed(axes: Mapping[str, list[Any]]) -> Iterator[Values]:
    for values in itertools.product(*axes.values()):
        yield dict(zip(axes, values, strict=True))


def _count(experiment: Experiment) -> int:
    """An upper bound on the cells, without making them."""
    linked = max(map(len, experiment.linked.values()), default=1)
    settings = len(experiment.tasks) * linked * math.prod(map(len, experiment.sweep.values()))
    methods = sum(
        len(entry.name)
        * math.prod(map(len, entry.grid.values()))
        * max(len(entry.train_pairs or experiment.train_pairs), 1)
        * (entry.repeats or experiment.repeats)
        for entry in experiment.observers
    )
    return settings * max(methods, 1)


def _settings(experiment: Experiment, study: Study) -> list[Setting]:
    rows = zip(*experiment.linked.values(), strict=True)
    linked = [dict(zip(experiment.linked, row, strict=True)) for row in rows] or [{}]
    sweeps = [{**one, **other} for one in linked for other in _crossed(experiment.sweep)]
    settings: dict[str, Setting] = {}
    for item, sweep in itertools.product(experiment.tasks, sweeps):
        with located(f"tasks at {value_text(sweep)}" if sweep else "tasks"):
            setting = Setting(load_source(item, sweep, study.folder), sweep)
        if settings.setdefault(setting.name, setting) is not setting:
            raise InputError(f"the task {setting.name} comes twice; give each its own name")
    return list(settings.values())


def _label(name: str, entry: Entry, experiment: Experiment) -> str:
    """The observer's name, with the options that set it apart from its other entries."""
    if entry.label:
        return f"{name} {entry.label}" if len(entry.name) > 1 else entry.label
    others = [each for each in experiment.observers if name in each.name and not each.label]
    own = {
        key: value
        for key, value in entry.fixed.items()
        if any(value_text(other.fixed.get(key)) != value_text(value) for other in others)
    }
    return described(name, own)


def _check_exact(source: Source, method: Method) -> None:
    cls = type(method.observer(source))
    if not (source.bound and (issubclass(cls, LinearObserver) or hasattr(cls, "exact_auc"))):
        raise InputError(
            f"{method.name} has no exact AUC on {source.name}; give test_pairs a number"
        )


def _cells(
    experiment: Experiment, entry: Entry, source: Source, method: Method, seed: int
) -> Iterator[list[Cell]]:
    """For each training size, the repeats."""
    sizes = (entry.train_pairs or experiment.train_pairs) if method.needs_training else [0]
    if not sizes:
        raise InputError(f"{method.name} learns from images; give train_pairs")
    if not experiment.test_pairs:
        _check_exact(source, method)
    is_random = method.needs_training or experiment.test_pairs
    repeats = (entry.repeats or experiment.repeats) if is_random else 1
    held_out = entry.validation_pairs or experiment.validation_pairs
    uses_validation = bool(held_out and method.needs_training and entry.validation_pairs != 0)
    if 1 in (held_out, experiment.test_pairs):
        raise InputError("validation_pairs and test_pairs: expected 0, or at least 2")
    for size in sorted(set(sizes)):
        yield [
            Cell(
                source,
                method,
                size,
                held_out,
                uses_validation,
                experiment.test_pairs,
                derived_seed(seed, "repeat", repeat),
                experiment.fit,
                keep_pictures=not repeat and size == max(sizes),
            )
            for repeat in range(repeats)
        ]


def _points(experiment: Experiment, setting: Setting, study: Study, seed: int) -> Iterator[Point]:
    for entry in experiment.observers:
        for name, grid in itertools.product(entry.name, _crossed(entry.grid)):
            with located("observers"):
                method = make_method(name, {**entry.fixed, **grid}, setting.source, study.folder)
            for cells in _cells(experiment, entry, setting.source, method, seed):
                yield Point(setting, _label(name, entry, experiment), grid, cells)


def _check(experiment: Experiment, points: list[Point]) -> None:
    places: dict[tuple[Any, ...], Point] = {}
    for point in points:
        if places.setdefault((point.setting, point.name, point.train_pairs), point) is not point:
            raise InputError(f"the observer {point.name} comes twice; give each its own label")
    labels = {point.label for point in points}
    if points and experiment.baseline and experiment.baseline not in labels:
        raise unknown_name("baseline", experiment.baseline, labels)
    axes = {name for point in points for name in point.coordinates} | {"observer"}
    if points and experiment.x and experiment.x not in axes:
        raise unknown_name("x", experiment.x, axes)


def _check_images_suffice(plan: Plan) -> None:
    largest = {cell.images_key: cell for cell in reversed(plan.cells) if cell.source.pairs}
    for cell in largest.values():
        split = cell.source.split(cell.seed, cell.validation_pairs, cell.test_pairs)
        if (left := min(map(len, split.training))) < cell.pool_pairs:
            raise InputError(
                f"{cell.source.name} has {left:,} pairs left after test_pairs and "
                f"validation_pairs, and training asks for {cell.pool_pairs:,}; lower one of them"
            )


def plan_study(source: StudySource | Study, *, seed: int | None = None) -> Plan:
    """Check a study and lay out its cells, without running any. `seed` replaces the study's."""
    study = source if isinstance(source, Study) else load_study(source)
    if (count := sum(map(_count, study.experiments))) > MOST_CELLS:
        raise InputError(f"the study has {count:,} cells, over {MOST_CELLS:,}; split it")
    if not any(experiment.observers for experiment in study.experiments):
        raise InputError('the study has no observers; add some, as in observers = ["cho-lg"]')
    seed, grids = as_seed(study.seed if seed is None else seed), []
    for number, experiment in enumerate(study.experiments):
        where = experiment_name(number, len(study.experiments))
        with located(where):
            settings = _settings(experiment, study)
            points = [p for each in settings for p in _points(experiment, each, study, seed)]
            _check(experiment, points)
            for setting, view in itertools.product(settings, experiment.views):
                with located("views"):
                    make_view(view, setting.source, study.folder)
        grids.append(Grid(experiment.title or where.capitalize(), experiment, settings, points))
    plan = Plan(study, seed, grids)
    _check_images_suffice(plan)
    return plan
