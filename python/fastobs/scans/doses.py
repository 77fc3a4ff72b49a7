"""A dose study's numbers: each condition's results, their differences, and the dose saved."""

import itertools
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastobs.arrays import format_shape
from fastobs.errors import InputError, located
from fastobs.progress import track
from fastobs.scans.contrasts import Difference, Measured, Saving, difference, dose_saving
from fastobs.scans.detection import detect
from fastobs.scans.figures import roi_figure
from fastobs.scans.independence import same_pattern, share_noise
from fastobs.scans.layouts import Condition, ScanStudy, conditions_of
from fastobs.scans.results import Detection
from fastobs.scans.source import Pair

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Images with a longer side are whole scans rather than ROIs that were cut already.
_LARGEST_ROI = 128


class Point(NamedTuple):
    """One observer's result on one ROI of one condition."""

    reconstruction: str
    dose: float
    result: Detection
    measured: Measured

    @property
    def task(self) -> tuple[str, str]:
        return self.result.roi, self.result.observer


class Compared(NamedTuple):
    first: Point
    second: Point
    difference: Difference
    repeats: int | None


class Saved(NamedTuple):
    reconstruction: str
    reference: Point
    saving: Saving


@dataclass(frozen=True)
class DoseResults:
    points: list[Point]
    comparisons: list[Compared]
    savings: list[Saved]
    notes: list[str]
    picture: tuple[str, "Figure"]  # a condition's name, and its ROIs


class _Done(NamedTuple):
    """What outlasts a condition's images."""

    results: list[Detection]
    scans: Pair  # of the ROIs, by names that hold for the whole study
    probes: list[Pair]


def _study_names(scans: Pair, probes: list[Pair], earlier: list[_Done]) -> Pair:
    """Name unnamed scans: as an earlier condition's if the two share their noise, else anew."""
    for other in earlier:
        if all(map(same_pattern, scans, other.scans)) and share_noise(
            pair
            for ours, theirs in zip(probes, other.probes, strict=True)
            for pair in zip(ours, theirs, strict=True)
        ):
            return other.scans
    first, second = (np.char.add(f"{len(earlier)}:", each.astype(str)) for each in scans)
    return first, second


def measure_study(study: ScanStudy, seed: int) -> DoseResults:
    """Run `detect` on each condition, and compare the reconstructions."""
    conditions = conditions_of(study)
    reference = _reference(study, conditions)
    done: list[_Done] = []
    notes, shapes = [], {}
    with track("Conditions", len(conditions)) as advance:
        for condition in conditions:
            with located(condition.name):
                absent, present, strata = condition.open(study.read)
                shapes[present.image_shape] = condition.name
                _check_shapes(study, shapes)
                found = detect(
                    absent,
                    present,
                    study.rois,
                    center=study.center,
                    size=study.size,
                    diameter=study.diameter,
                    truth=study.truth,
                    absent_centers=study.absent_centers,
                    slices=study.slices,
                    absent_slices=study.absent_slices,
                    observers=study.observers,
                    options=study.observer_options,
                    known_signal=study.known_signal,
                    remove_mean=study.remove_mean,
                    scans=None if condition.names_scans else study.images_per_scan,
                    strata=strata,
                    splits=study.splits,
                    level=study.level,
                    seed=seed,
                )
            if condition is reference:
                picture = condition.name, roi_figure(found)
            scans = found.cases[0].scans
            if not condition.names_scans:
                scans = _study_names(scans, found.probes, done)
            done.append(_Done(found.results, scans, found.probes))
            notes += [f"{condition.name}: {note}" for note in found.notes]
            advance(1)
    points = _points(conditions, done)
    savings = _savings(points, reference, study.level)
    return DoseResults(points, _comparisons(points, study.level), savings, notes, picture)


def _reference(study: ScanStudy, conditions: list[Condition]) -> Condition:
    name = conditions[0].reconstruction
    doses = {each.dose: each for each in conditions if each.reconstruction == name}
    if study.reference_dose is None:
        return list(doses.values())[-1]
    if study.reference_dose not in doses:
        raise InputError(f"{name} has no dose {study.reference_dose:g}; correct reference_dose")
    return doses[study.reference_dose]


def _check_shapes(study: ScanStudy, shapes: dict[tuple[int, ...], str]) -> None:
    shape, *others = shapes
    if others:
        raise InputError(
            f"its images are {format_shape(others[0])}, and those of {shapes[shape]} are "
            f"{format_shape(shape)}; the same ROIs need one shape, so make a study of each"
        )
    if max(shape) > _LARGEST_ROI and not (study.rois or study.center or study.truth or study.size):
        raise InputError(
            f"nothing says where the signals lie in these images of {format_shape(shape)}; put "
            "rois.csv or a ground_truth image beside the manifest, or name one in a study file"
        )


def _points(conditions: list[Condition], done: list[_Done]) -> list[Point]:
    names = np.unique(np.concatenate([labels for each in done for labels in each.scans]))
    points = []
    for condition, each in zip(conditions, done, strict=True):
        absent, present = (np.searchsorted(names, labels) for labels in each.scans)
        for result in each.results:
            # The absent ROIs run through the images once for each place.
            scans = np.resize(absent, result.images[0]), present
            measured = Measured.of(result, scans, len(names))
            points.append(Point(condition.reconstruction, condition.dose, result, measured))
    return points


def _comparisons(points: list[Point], level: float) -> list[Compared]:
    alike: dict[object, list[Point]] = {}
    for point in points:
        alike.setdefault((point.task, point.dose), []).append(point)
    comparisons = []
    for group in alike.values():
        for second, first in itertools.combinations(group, 2):
            gap = difference(first.measured, second.measured, level)
            repeats = gap.repeats_to_settle(min(*first.result.scans, *second.result.scans), level)
            comparisons.append(Compared(first, second, gap, repeats))
    return comparisons


def _savings(points: list[Point], reference: Condition, level: float) -> list[Saved]:
    curves: dict[tuple[str, tuple[str, str]], dict[float, Measured]] = {}
    targets = {}
    for point in points:
        if point.reconstruction != reference.reconstruction:
            curves.setdefault((point.reconstruction, point.task), {})[point.dose] = point.measured
        elif point.dose == reference.dose:
            targets[point.task] = point
    return [
        Saved(
            name, targets[task], dose_saving(targets[task].measured, reference.dose, curve, level)
        )
        for (name, task), curve in curves.items()
        if len(curve) > 1
    ]
