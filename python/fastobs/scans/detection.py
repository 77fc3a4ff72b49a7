"""Detectability of one or more signals in users' own images."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastobs.arrays import Array, format_shape
from fastobs.channels.fixed import FixedChannels
from fastobs.channels.laguerre import LaguerreGauss
from fastobs.compute.draws import as_seed
from fastobs.errors import InputError, located, unknown_name
from fastobs.files import PathLike
from fastobs.images.sets import Images, ImageSet, on_device
from fastobs.moments.training import Training
from fastobs.observers.base import Observer
from fastobs.observers.cho import ChannelizedHotelling, LaguerreGaussCho
from fastobs.observers.factory import make_observer, observer_options
from fastobs.progress import track
from fastobs.roc.inputs import check_fraction
from fastobs.scans import estimates, independence
from fastobs.scans.cases import Cases, cut_cases
from fastobs.scans.results import Detectability, Detection
from fastobs.scans.source import Pair, Scans, as_source, count_scans
from fastobs.scans.splits import Splits, folds, make_splits
from fastobs.scans.targets import Target, find_inserts, read_targets, read_truth, with_defaults

DEFAULT_CHANNELS = 5
Observers = str | Observer | Sequence[str | Observer]


def detect(
    absent: Images | None,
    present: Images,
    rois: PathLike | Target | Sequence[Target] | None = None,
    *,
    center: Sequence[float] | None = None,
    size: int | Sequence[int] | None = None,
    diameter: float | None = None,
    truth: ArrayLike | PathLike | None = None,
    absent_centers: Sequence[Sequence[int]] = (),
    slices: tuple[int, int] | None = None,
    absent_slices: tuple[int, int] | None = None,
    observers: Observers = "cho-lg",
    options: Mapping[str, Any] | None = None,
    known_signal: bool = False,
    remove_mean: bool = True,
    scans: Scans | None = None,
    strata: tuple[ArrayLike, ArrayLike] | None = None,
    splits: Splits | None = None,
    level: float = 0.95,
    seed: int | None = None,
    device: str | None = None,
) -> Detectability:
    """Measure AUC and SNR, with intervals, for each target and observer.

    The targets are `rois` (a table's path or Targets), one `center`, or the inserts of a noise-free
    `truth` image; else the whole image is one. `scans` is the number of consecutive images in each
    scan, or a label for each image, and `slices` the first and the last to take of each scan.
    Without `absent` images, the absent ROIs come from `absent_centers` or `absent_slices` of the
    present ones.

    `options` go to each named observer that has them. `known_signal` hands the observers the
    truth's ROI in place of the difference of the means.

    A CHO with fixed channels gets the bias-corrected estimate, and other observers are
    cross-validated. `splits` trains and tests all of them on so many random halves, or on a list
    (or JSON file) of {"train": indices, "test": indices}.
    """
    check_fraction("level", level)
    chosen, seed = _observers(observers, options or {}), as_seed(seed)
    image = None if truth is None else read_truth(truth)
    if known_signal and image is None:
        raise InputError("a known signal is cut from the ground truth; give that image too")
    source = as_source(absent, present, scans, strata).sliced(slices, absent_slices)
    wants_slices = rois is None and max(np.size(size), np.size(center)) < 3  # type: ignore[arg-type]
    if image is not None and image.shape[1:] == source.present.image_shape and wants_slices:
        image = image[0] if (image == image[0]).all() else image  # a stack of slices through rods
    targets = with_defaults(_targets(rois, center, image), size, diameter, absent_centers)
    axes = max(np.size(value) for each in targets for value in (each.center, each.size))  # type: ignore[arg-type]
    if (axes, len(source.present.image_shape)) == (3, 2):
        source = source.as_volumes()
    if image is not None and image.shape != source.present.image_shape:
        raise InputError(
            f"the ground truth is {format_shape(image.shape)}, and the images are "
            f"{format_shape(source.present.image_shape)}; give one of their shape"
        )
    with on_device(device, source.absent, source.present):
        cases = cut_cases(source, targets, remove_mean=remove_mean)
        probes = [_probe(each) for each in cases]
        labels, notes = independence.regrouped(cases, probes, known=source.known)
        cases = [dataclasses.replace(each, scans=labels) for each in cases]
        results, places = [], {}
        with track("Measuring", len(cases) * len(chosen)) as advance:
            for each, probe in zip(cases, probes, strict=True):
                signal = _signal(each, image) if known_signal and image is not None else None
                for observer in chosen:
                    with located(f"{observer.name} at ROI {each.target.name}"):
                        job = _Job(_adapted(observer, each), each, probe, signal, seed)
                        results.append(job.run(splits, level))
                    advance(1)
                with located(f"the absent places of ROI {each.target.name}"):
                    if test := independence.compare_places(each, probe[0]):
                        places[each.target.name] = test
    notes += _warnings(results, places)
    drew = any(result.method in ("splits", "cross-validated") for result in results)
    drew |= not all(isinstance(observer, FixedChannels) for observer in chosen)
    return Detectability(
        results, notes, places, level, seed if drew else None, source, cases, probes
    )


def _warnings(results: list[Detection], places: dict[str, independence.PlaceTest]) -> Iterator[str]:
    for name, test in places.items():
        if test.differ:
            yield (
                f"ROI {name}: the absent places {test.centers[0]} and {test.centers[1]} can be "
                f"told apart (AUC {test.auc:.2f}, p = {test.p:.1g}), so the result may measure the "
                "place and not the signal. Use absent scans at the signal's own place."
            )
    for result in results:
        if result.snr_ci == (0, 0):
            yield (
                f"ROI {result.roi}: to {result.observer} the classes are more alike than chance "
                "mostly leaves them, so its interval has no width. Read it as no sign of a signal."
            )


def _targets(
    rois: PathLike | Target | Sequence[Target] | None,
    center: Sequence[float] | None,
    truth: Array | None,
) -> Sequence[Target]:
    if rois is None:
        return find_inserts(truth) if truth is not None and center is None else [Target(center)]
    if center is not None:
        raise InputError("there are both ROIs and a center; give one or the other")
    if isinstance(rois, str | Path):
        return read_targets(rois)
    targets = list(rois) if isinstance(rois, Sequence) else [rois]
    return [each if isinstance(each, Target) else Target(each) for each in targets]  # type: ignore[arg-type]


def _observers(observers: Observers, options: Mapping[str, Any]) -> list[Observer]:
    given = [observers] if isinstance(observers, str | Observer) else list(observers)
    listed = [each for i, each in enumerate(given) if each not in given[:i]]
    takes = {name: observer_options(name) for name in listed if isinstance(name, str)}
    known = {option for fields in takes.values() for option in fields}
    if unknown := [option for option in options if option not in known]:
        raise unknown_name("option", unknown[0], known)
    if not listed:
        raise InputError("there are no observers; name one, such as cho-lg")
    return [
        make_observer(each, **{name: options[name] for name in options if name in takes[each]})
        if isinstance(each, str)
        else each
        for each in listed
    ]


def _adapted(observer: Observer, cases: Cases) -> Observer:
    """A copy with its open options set by the target's geometry, and never by its pixels."""
    changes: dict[str, Any] = {}
    if isinstance(observer, LaguerreGauss):
        changes["width"] = observer.width or cases.target.channel_width(cases.roi)
        changes["n_channels"] = observer.n_channels or DEFAULT_CHANNELS
    if isinstance(observer, FixedChannels) and observer.center is None:
        changes["center"] = cases.target.channel_center(cases.roi)
    return observer.replace(**changes)


def _default_observer(cases: Cases) -> LaguerreGaussCho:
    width, center = cases.target.channel_width(cases.roi), cases.target.channel_center(cases.roi)
    return LaguerreGaussCho(n_channels=DEFAULT_CHANNELS, width=width, center=center)


def _probe(cases: Cases) -> Pair:
    with located(f"ROI {cases.target.name}"):
        training = Training.of(cases.absent_places[0], cases.present, seed=0)
        outputs = cases.outputs(_default_observer(cases).candidates(training).channels)
        independence.refuse_repeats(outputs)
    return outputs


def _signal(cases: Cases, truth: Array) -> Array:
    """The truth's ROI, less the background that its edge shows."""
    signal = truth[cases.roi.slices]
    edge = np.concatenate([signal[..., [0, -1]].ravel(), signal[..., [0, -1], :].ravel()])
    return signal - (signal.mean() if cases.remove_mean else np.median(edge))  # type: ignore[no-any-return]


@dataclass
class _Job:
    """One observer on one target."""

    observer: Observer
    cases: Cases
    probe: Pair
    signal: Array | None
    seed: int
    chosen: dict[str, list[Any]] = field(default_factory=dict)  # open options, in each training

    def run(self, splits: Splits | None, level: float) -> Detection:
        cases, scans = self.cases, self.cases.of_rois(self.cases.scans)
        defaults = {name: each.default for name, each in self.observer.option_fields().items()}
        details = {
            name: value
            for name, value in self.observer.options().items()
            if isinstance(value, int | float | str) and value != defaults.get(name)
        }
        parts = None if splits is None else make_splits(cases, splits, self.seed)
        if outputs := self._fixed_outputs():
            details["channels"] = outputs[0].shape[1]
            train = functools.partial(estimates.hotelling_scores, outputs)
        else:
            train = functools.partial(self._scores, cases.images())
        if parts:
            estimate = estimates.over_splits(train, parts, scans, level)
        elif outputs:
            estimate = estimates.unlimited(outputs, scans, level)
        else:
            estimate = estimates.cross_validated(train, folds(cases, self.seed), scans, level)
        return Detection(
            **vars(estimate),
            roi=cases.target.name,
            center=cases.roi.center,
            size=cases.roi.size,
            observer=self.observer.name,
            images=cases.counts,
            scans=(count_scans(cases.scans[0]), count_scans(cases.scans[1])),
            details=details | self.chosen,
        )

    def _fixed_outputs(self) -> Pair | None:
        """The channel outputs, if the observer is a plain CHO whose channels owe these nothing."""
        cho, cases = self.observer, self.cases
        if not isinstance(cho, ChannelizedHotelling) or cho.is_open() or self.signal is not None:
            return None
        training = Training.of(cases.absent_places[0], cases.present, seed=self.seed)
        if cho.is_learned(training) or cho.channel_noise or cho.score_noise:
            return None
        if type(cho) is LaguerreGaussCho and cho.options() == _default_observer(cases).options():
            return self.probe
        return cases.outputs(cho.candidates(training).channels)

    def _scores(self, images: tuple[ImageSet, ImageSet], train: Pair) -> Pair:
        scores = np.empty(train[0].shape), np.empty(train[1].shape)
        with track("Training", len(train[0])) as advance:
            for row, (absent, present) in enumerate(zip(*train, strict=True)):
                taught = images[0][absent].cached(), images[1][present].cached()
                self.observer.fit(*taught, signal=self.signal, seed=self.seed)
                scores[0][row], scores[1][row] = map(self.observer.scores, images)
                for name, value in self.observer.options().items():
                    if value is None and name in self.observer.details:
                        self.chosen.setdefault(name, []).append(self.observer.details[name])
                advance(1)
        return scores
