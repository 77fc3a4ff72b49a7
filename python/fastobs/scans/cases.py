"""One target's ROIs, and the scan that each came from."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fastobs.arrays import LABELS, Array, Shape, to_host
from fastobs.compute.backend import kernel_type, real_type
from fastobs.errors import InputError, located
from fastobs.images.roi import CroppedImages, Roi
from fastobs.images.sets import ArrayImages, ImageSet
from fastobs.images.stored import FetchedImages, joined
from fastobs.moments.scatter import project
from fastobs.scans.source import Pair, Source
from fastobs.scans.targets import Target

# Several ROIs of images in files are cut in one pass if the box around them is this small.
_MOST_HELD_PIXELS = 2**25
_MOST_ABSENT_PLACES = 100


def _as_seen(images: ImageSet, *, remove_mean: bool) -> ImageSet:
    def fetch(start: int, stop: int) -> Array:
        rois = to_host(images.read(start, stop))
        if not remove_mean:
            return rois
        with np.errstate(invalid="ignore"):  # infinite pixels are named by whoever reads these
            means = rois.mean(tuple(range(1, rois.ndim)), np.float64, keepdims=True)
            return np.asarray(rois - means, real_type(kernel_type(rois.dtype)))

    return FetchedImages(len(images), images.image_shape, fetch)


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
        both = self.absent_places, [self.present]
        for places, scans in zip(both, self.of_rois(self.scans), strict=True):
            parts = [_as_seen(place, remove_mean=self.remove_mean) for place in places]
            seen = joined(list(map(len, parts)), self.roi.size, parts.__getitem__).cached()
            seen.groups = scans
            sets.append(seen)
        return sets[0], sets[1]

    def outputs(self, channels: Array) -> Pair:
        """The outputs of a well-conditioned basis for the channels: a CHO is the same in any."""
        basis = channel_basis(channels, remove_mean=self.remove_mean)
        outputs = []
        for label, places in zip(LABELS, (self.absent_places, [self.present]), strict=True):
            with located(f"{label} ROIs"):
                outputs.append(np.concatenate([project(images, basis) for images in places]))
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
    if len(target.absent_centers) > _MOST_ABSENT_PLACES:
        raise InputError(f"there are over {_MOST_ABSENT_PLACES} absent places; give fewer")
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


def cut_cases(source: Source, targets: Sequence[Target], *, remove_mean: bool) -> list[Cases]:
    """Cut every target's ROIs."""
    absent, present, scans, strata, _ = source
    shape, own = present.image_shape, absent is not present
    rois = [target.roi(shape) for target in targets]
    places = [_absent_rois(target, targets, shape, own) for target in targets]
    every_place = list(itertools.chain(*places))
    with_signal = _held(present, rois if own else rois + every_place)
    without = _held(absent, every_place) if own else with_signal
    return [
        Cases(
            target,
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
