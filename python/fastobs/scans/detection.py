"""Detectability of one or more signals in users' own images."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastobs.arrays import Array, as_finite
from fastobs.channels.fixed import FixedChannels
from fastobs.channels.laguerre import LaguerreGauss, laguerre_gauss
from fastobs.compute import serial_blas
from fastobs.compute.draws import as_seed
from fastobs.errors import InputError, unknown_name
from fastobs.files import PathLike
from fastobs.images.sets import Images, ImageSet, as_pair, on_device
from fastobs.moments.training import Training
from fastobs.observers.base import Observer
from fastobs.observers.cho import ChannelizedHotelling
from fastobs.observers.factory import make_observer, observer_options
from fastobs.progress import track
from fastobs.roc.inputs import check_fraction
from fastobs.scans import estimates, independence
from fastobs.scans.cases import Cases, Pair, as_labels, cut_cases, scan_labels
from fastobs.scans.estimates import Estimate
from fastobs.scans.splits import Splits, folds, make_splits
from fastobs.scans.targets import Target, find_inserts, read_targets, read_truth, with_defaults

DEFAULT_CHANNELS = 5
METHODS = {
    "exact": "the CHO with unlimited training: bias-corrected estimate, exact interval",
    "by scan": "the CHO with unlimited training: bias-corrected estimate, interval between scans",
    "cross-validated": "the observer as trained on these images, tested on scans that it left out",
    "splits": "the mean over splits of the observer as trained on each",
}
COLUMNS = (
    *("roi", "observer", "auc", "auc_low", "auc_high", "snr", "snr_low", "snr_high", "snr2"),
    *("method", "absent_rois", "present_rois", "absent_scans", "present_scans"),
)
Observers = str | Observer | Sequence[str | Observer]


@dataclass(frozen=True)
class Detection(Estimate):
    """One observer's result on one target."""

    roi: str
    center: tuple[int, ...]
    size: tuple[int, ...]
    observer: str
    images: tuple[int, int]  # ROIs, absent and present
    scans: tuple[int, int]
    details: dict[str, Any]

    @property
    def negative(self) -> bool:
        """Whether the SNR is 0 because its bias-corrected square is negative."""
        return self.snr2 < 0 and self.snr == 0

    def cells(self) -> list[str]:
        """The AUC, the SNR, the ROIs, the scans and the method, for a person to read."""
        measured = with_interval(self.auc, self.ci, 3), with_interval(self.snr, self.snr_ci, 2)
        counts = (f"{absent} + {present}" for absent, present in (self.images, self.scans))
        return [*measured, *counts, self.method + "*" * self.negative]

    def row(self) -> list[Any]:
        """The values of COLUMNS."""
        measured = [self.auc, *self.ci, self.snr, *self.snr_ci, self.snr2]
        return [self.roi, self.observer, *measured, self.method, *self.images, *self.scans]

    def summary(self) -> dict[str, Any]:
        """The result as plain data."""
        plain = {name: value for name, value in vars(self).items() if name != "effects"}
        return {"roi": self.roi, "observer": self.observer, **plain, "negative": self.negative}


@dataclass(frozen=True)
class Detectability:
    """A result for each target and observer. Read `notes`: they say what the checks found."""

    results: list[Detection]
    notes: list[str]
    absent_places: dict[str, independence.PlaceTest]  # by target
    level: float
    seed: int | None  # if anything was drawn
    cases: list[Cases] = field(repr=False)
    probes: list[Pair] = field(repr=False)  # each target's outputs of the default channels

    def summary(self) -> dict[str, Any]:
        """The results as plain data."""
        places = [
            {"roi": name, **vars(test), "differ": test.differ}
            for name, test in self.absent_places.items()
        ]
        results = [result.summary() for result in self.results]
        shared = {"notes": self.notes, "level": self.level, "seed": self.seed}
        return {"results": results, "absent_places": places, **shared}


def with_interval(value: float, limits: tuple[float, float], digits: int) -> str:
    return f"{value:.{digits}f} ({limits[0]:.{digits}f} to {limits[1]:.{digits}f})"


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
    observers: Observers = "cho-lg",
    options: Mapping[str, Any] | None = None,
    known_signal: bool = False,
    remove_mean: bool = True,
    scans: int | tuple[ArrayLike, ArrayLike] | None = None,
    strata: tuple[ArrayLike, ArrayLike] | None = None,
    splits: Splits | None = None,
    level: float = 0.95,
    seed: int | None = None,
    device: str | None = None,
) -> Detectability:
    """Measure AUC and SNR, with intervals, for each target and observer.

    The targets are `rois` (a table's path or Targets), one `center`, or the inserts of a noise-free
    `truth` image; else the whole image is one. Without `absent` images, the absent ROIs come from
    `absent_centers` in the present ones. `scans` is the number of consecutive images in each scan,
    or a label for each image. `options` go to each named observer that has them. `known_signal`
    hands the observers the truth's ROI in place of the difference of the means.

    A CHO with fixed channels gets the bias-corrected estimate, and other observers are
    cross-validated. `splits` trains and tests all of them on so many random halves, or on a list
    (or JSON file) of {"train": indices, "test": indices}.
    """
    check_fraction("level", level)
    same = absent is None or absent is present
    sets = as_pair(present if absent is None else absent, present)
    sets = (sets[1], sets[1]) if same else sets
    chosen, seed = _observers(observers, options or {}), as_seed(seed)
    image = None if truth is None else read_truth(truth, sets[1].image_shape)
    if known_signal and image is None:
        raise InputError("a known signal is cut from the ground truth; give that image too")
    targets = with_defaults(_targets(rois, center, image), size, diameter, absent_centers)
    labels, known = scan_labels(*sets, scans)
    layers = None if strata is None else as_labels(strata, *sets, "strata")
    with on_device(device, *sets):
        cases = cut_cases(*sets, targets, remove_mean=remove_mean, scans=labels, strata=layers)
        probes = [_probe(each) for each in cases]
        labels, notes = independence.regrouped(cases, probes, known=known)
        cases = [dataclasses.replace(each, scans=labels) for each in cases]
        results, places = [], {}
        with track("Measuring", len(cases) * len(chosen)) as advance:
            for each, probe in zip(cases, probes, strict=True):
                signal = _signal(each, image) if known_signal and image is not None else None
                for observer in chosen:
                    with naming(f"{observer.name} at ROI {each.target.name}"):
                        job = _Job(_adapted(observer, each), each, probe, signal, seed)
                        results.append(job.run(splits, level))
                    advance(1)
                with naming(f"the absent places of ROI {each.target.name}"):
                    if test := independence.compare_places(each, probe[0]):
                        places[each.target.name] = test
    notes += [
        f"ROI {name}: the absent places {test.centers[0]} and {test.centers[1]} can be told apart "
        f"(AUC {test.auc:.2f}, p = {test.p:.1g}), so the result may measure the place and not the "
        "signal. Use absent scans at the signal's own place."
        for name, test in places.items()
        if test.differ
    ]
    notes += [
        f"ROI {result.roi}: to {result.observer} the classes are more alike than chance mostly "
        "leaves them, so its interval has no width. Read it as no sign of a signal."
        for result in results
        if result.snr_ci == (0, 0)
    ]
    drew = any(result.method in ("splits", "cross-validated") for result in results)
    return Detectability(results, notes, places, level, seed if drew else None, cases, probes)


@contextmanager
def naming(what: str) -> Iterator[None]:
    """Say which of many things a user's mistake is in."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{what}: {error}") from None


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
    listed = [observers] if isinstance(observers, str | Observer) else list(observers)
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
        for each in dict.fromkeys(listed)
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


def _default_channels(cases: Cases) -> Array:
    target, roi = cases.target, cases.roi
    width, center = target.channel_width(roi), target.channel_center(roi)
    return laguerre_gauss(roi.size, DEFAULT_CHANNELS, width, center).reshape(DEFAULT_CHANNELS, -1)


def _probe(cases: Cases) -> Pair:
    with naming(f"ROI {cases.target.name}"):
        outputs = cases.outputs(_default_channels(cases))
        independence.refuse_repeats(outputs)
    return outputs


def _signal(cases: Cases, truth: Array) -> Array:
    """The truth's ROI, less the background that its edge shows."""
    signal = as_finite(truth[cases.roi.slices], "the ground truth")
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

    def run(self, splits: Splits | None, level: float) -> Detection:
        cases, scans = self.cases, self.cases.of_rois(self.cases.scans)
        details = {
            name: value
            for name, value in self.observer.options().items()
            if isinstance(value, int | float | str) and value != self._default(name)
        }
        parts = None if splits is None else make_splits(cases, splits, self.seed)
        outputs = self._fixed_outputs()
        if outputs is None:
            train = functools.partial(self._scores, cases.images())
            estimate = (
                estimates.over_splits(train, parts, scans, level)
                if parts
                else estimates.cross_validated(train, folds(cases, self.seed), scans, level)
            )
        else:
            details["channels"] = channels = outputs[0].shape[1]
            for part in parts or ():
                estimates.require_images(list(map(len, part.train)), channels, 2, "training ")
            train = functools.partial(estimates.hotelling_scores, outputs)
            with serial_blas():
                estimate = (
                    estimates.over_splits(train, parts, scans, level)
                    if parts
                    else estimates.unlimited(outputs, scans, level)
                )
        return Detection(
            **vars(estimate),
            roi=cases.target.name,
            center=cases.roi.center,
            size=cases.roi.size,
            observer=self.observer.name,
            images=cases.counts,
            scans=(len(set(cases.scans[0].tolist())), len(set(cases.scans[1].tolist()))),
            details=details,
        )

    def _default(self, option: str) -> Any:
        return self.observer.option_fields()[option].default

    def _fixed_outputs(self) -> Pair | None:
        """The channel outputs, if the observer is a plain CHO whose channels owe these nothing."""
        cho, cases = self.observer, self.cases
        if not isinstance(cho, ChannelizedHotelling) or cho.is_open() or self.signal is not None:
            return None
        training = Training.of(cases.absent_places[0], cases.present, seed=self.seed)
        if cho.is_learned(training) or cho.channel_noise or cho.score_noise:
            return None
        channels = cho.candidates(training).channels
        is_default = np.array_equal(channels, _default_channels(cases))
        return self.probe if is_default else cases.outputs(channels)

    def _scores(self, images: tuple[ImageSet, ImageSet], train: Pair) -> Pair:
        absent, present = (each[which].cached() for each, which in zip(images, train, strict=True))
        self.observer.fit(absent, present, signal=self.signal, seed=self.seed)
        return self.observer.scores(images[0]), self.observer.scores(images[1])
