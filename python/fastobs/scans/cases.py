"""One target's ROIs, and the scan that each came from."""

import dataclasses
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastobs.arrays import LABELS, Array, Shape
from fastobs.compute import active_backend
from fastobs.compute.backend import kernel_type, real_type
from fastobs.errors import InputError
from fastobs.files import PathLike
from fastobs.images.roi import CroppedImages, Roi
from fastobs.images.sets import ArrayImages, ImageSet
from fastobs.moments.scatter import project
from fastobs.scans.targets import Target, truth_column
from fastobs.tables import read_table

Pair = tuple[Array, Array]
SCAN_HEADERS = ["scan", "scan_id", "patient", "patient_id", "phantom"]
# Several ROIs of images in files are cut in one pass if the box around them is this small.
_MOST_HELD_PIXELS = 2**25


class Joined(ImageSet):
    """Several sets of one shape, end to end."""

    def __init__(self, parts: Sequence[ImageSet]) -> None:
        self.parts, self.image_shape, self.on_gpu = parts, parts[0].image_shape, parts[0].on_gpu
        self._starts = [0, *itertools.accumulate(map(len, parts))]

    def __len__(self) -> int:
        return self._starts[-1]

    def read(self, start: int, stop: int) -> Array:
        backend = active_backend()
        pieces = [
            backend.asarray(part.read(max(start - first, 0), min(stop, end) - first))
            for part, (first, end) in zip(self.parts, itertools.pairwise(self._starts), strict=True)
            if first < stop and start < end
        ]
        return pieces[0] if len(pieces) == 1 else backend.xp.concatenate(pieces)

    @property
    def read_pixels(self) -> int:
        return max(part.read_pixels for part in self.parts)


def joined(parts: Sequence[ImageSet]) -> ImageSet:
    return parts[0] if len(parts) == 1 else Joined(parts)


class MeanRemoved(ImageSet):
    """Each image of another set, less its own mean."""

    def __init__(self, source: ImageSet) -> None:
        self.source, self.image_shape, self.on_gpu = source, source.image_shape, source.on_gpu
        self.groups = source.groups

    def __len__(self) -> int:
        return len(self.source)

    def read(self, start: int, stop: int) -> Array:
        images = self.source.read(start, stop)
        with np.errstate(invalid="ignore"):  # infinite pixels are named by whoever reads these
            means = images.mean(tuple(range(1, images.ndim)), np.float64, keepdims=True)
            return (images - means).astype(real_type(kernel_type(images.dtype)))  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Cases:
    """The absent ROIs run through all the images at one place, then at the next."""

    target: Target
    roi: Roi
    absent_rois: list[Roi]
    absent_places: list[ImageSet]
    present: ImageSet
    remove_mean: bool
    scans: Pair  # a label for each source image; one label may occur in both classes
    strata: Pair | None

    def of_rois(self, labels: Pair) -> Pair:
        """Turn labels of the source images into labels of the ROIs."""
        return np.tile(labels[0], len(self.absent_places)), labels[1]

    @property
    def counts(self) -> tuple[int, int]:
        return sum(map(len, self.absent_places)), len(self.present)

    def images(self) -> tuple[ImageSet, ImageSet]:
        """The ROIs as an observer sees them, held in memory if they fit."""
        sets = []
        both = joined(self.absent_places), joined([self.present])
        for images, scans in zip(both, self.of_rois(self.scans), strict=True):
            seen = (MeanRemoved(images) if self.remove_mean else Joined([images])).cached()
            seen.groups = scans
            sets.append(seen)
        return sets[0], sets[1]

    def outputs(self, channels: Array) -> Pair:
        """The outputs of a well-conditioned basis for the channels: a CHO is the same in any."""
        basis = channel_basis(channels, remove_mean=self.remove_mean)
        outputs = []
        for label, places in zip(LABELS, (self.absent_places, [self.present]), strict=True):
            try:
                outputs.append(np.concatenate([project(images, basis) for images in places]))
            except InputError as error:
                raise InputError(f"{label} {error}") from None
        return outputs[0], outputs[1]


def channel_basis(channels: Array, *, remove_mean: bool) -> Array:
    """Orthonormal rows with the span of `channels`, (k, pixels), less what rounding would decide.

    Taking the mean from a channel gives the outputs that taking it from every image would.
    """
    rows = channels / np.linalg.norm(channels, axis=1, keepdims=True).clip(1e-300)
    if remove_mean:
        rows -= rows.mean(axis=1, keepdims=True)
    powers, mixes = np.linalg.eigh(rows @ rows.T)
    kept = powers > 1e-11
    if not kept.any():
        raise InputError("the channels see nothing but the ROI's mean; use a larger ROI")
    basis: Array = (mixes[:, kept] / np.sqrt(powers[kept])).T @ rows
    return basis - basis.mean(axis=1, keepdims=True) if remove_mean else basis


def _held(images: ImageSet, rois: Sequence[Roi]) -> tuple[ImageSet, Array]:
    """The part of the images that holds all the ROIs, read once if need be, and its corner."""
    corner = np.min([[cut.start for cut in roi.slices] for roi in rois], axis=0)
    sides = np.max([[cut.stop for cut in roi.slices] for roi in rois], axis=0) - corner
    if isinstance(images, ArrayImages) or len(images) * sides.prod() > _MOST_HELD_PIXELS:
        return images, 0 * corner
    box = Roi(tuple((corner + sides // 2).tolist()), tuple(sides.tolist()))
    return ArrayImages(CroppedImages(images, box).to_array()), corner


def _cut(held: tuple[ImageSet, Array], roi: Roi) -> ImageSet:
    images, corner = held
    if roi.size == images.image_shape:
        return images
    return CroppedImages(images, Roi(tuple((roi.center - corner).tolist()), roi.size))


def _absent_rois(target: Target, targets: Sequence[Target], shape: Shape, own: bool) -> list[Roi]:
    """The places of a target's absent ROIs. With `own` absent images, its place is the first."""
    roi = target.roi(shape)
    others = [Roi.within(shape, center, roi.size) for center in target.absent_centers]
    if own:
        return list(dict.fromkeys([roi, *others]))
    if not others:
        raise InputError("there are no absent ROIs; give absent images, or absent places in these")
    for place, signal in itertools.product(others, targets):
        around = signal.roi(shape)
        reach = np.add(place.size, np.minimum(around.size, 1.5 * signal.channel_width(around))) / 2
        if (np.abs(np.subtract(place.center, around.center)) < reach).all():
            raise InputError(
                f"the absent ROI at {place.center} takes in the signal {signal.name!r}; move it"
            )
    return list(dict.fromkeys(others))


def cut_cases(
    absent: ImageSet,
    present: ImageSet,
    targets: Sequence[Target],
    *,
    remove_mean: bool,
    scans: Pair,
    strata: Pair | None,
) -> list[Cases]:
    """Cut every target's ROIs. If `absent` is `present`, they come from the absent places alone."""
    shape, own = present.image_shape, absent is not present
    rois = [target.roi(shape) for target in targets]
    places = [_absent_rois(target, targets, shape, own) for target in targets]
    every_place = list(itertools.chain(*places))
    with_signal = _held(present, rois if own else rois + every_place)
    without = _held(absent, every_place) if own else with_signal
    return [
        Cases(
            dataclasses.replace(target, size=roi.size),
            roi,
            others,
            [_cut(without, other) for other in others],
            _cut(with_signal, roi),
            remove_mean,
            scans,
            strata,
        )
        for target, roi, others in zip(targets, rois, places, strict=True)
    ]


def as_labels(labels: Any, absent: ImageSet, present: ImageSet, what: str) -> Pair:
    """Check (absent labels, present labels), one for each image, and return them as text."""
    if not isinstance(labels, tuple | list) or len(labels) != 2:
        raise InputError(f"{what}: expected a pair (absent labels, present labels)")
    first, second = (np.asarray(each).astype(str) for each in labels)
    if (first.shape, second.shape) != ((len(absent),), (len(present),)):
        raise InputError(
            f"{what}: there are {first.size} + {second.size} labels for {len(absent)} + "
            f"{len(present)} images; give each image one"
        )
    return first, second


def scan_labels(
    absent: ImageSet, present: ImageSet, scans: int | tuple[ArrayLike, ArrayLike] | None
) -> tuple[Pair, bool]:
    """Each image's scan, and whether that is known or merely assumed to be one scan an image."""
    if scans is None and absent.groups is not None and present.groups is not None:
        scans = absent.groups, present.groups
    if scans is not None and not isinstance(scans, int | np.integer):
        return as_labels(scans, absent, present, "scans"), True
    numbers = []
    for label, images in zip(LABELS, (absent, present), strict=True):
        if scans is not None and (scans < 1 or len(images) % scans):
            raise InputError(
                f"the {len(images)} {label} images do not divide into scans of {scans}; correct it"
            )
        if scans is None and images.groups is not None:
            numbers.append(np.unique(images.groups, return_inverse=True)[1])
        else:
            numbers.append(np.arange(len(images)) // (scans or 1))
    first = 0 if absent is present else len(absent)
    return (numbers[0], first + numbers[1]), scans is not None


def read_scan_table(path: PathLike, *, both: bool) -> tuple[Pair, Pair | None]:
    """Read each image's scan, and its stratum if given, from a table with a row for each image.

    With images of `both` classes, the column truth tells which a row belongs to.
    """
    required = {"scan": SCAN_HEADERS} | ({"truth": ["truth"]} if both else {})
    table = read_table(path, required, ["stratum"])
    present = np.array(truth_column(table) if both else [True] * len(table))

    def by_class(name: str) -> Pair:
        labels = np.array(table.text(name))
        return labels[~present if both else present], labels[present]

    return by_class("scan"), by_class("stratum") if "stratum" in table else None
