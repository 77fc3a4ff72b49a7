"""The images that ROIs are cut from, each with its scan and its stratum."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastobs.arrays import LABELS, Array
from fastobs.errors import InputError
from fastobs.files import PathLike
from fastobs.images.groups import consecutive_groups, groups_of
from fastobs.images.sets import Images, ImageSet, as_pair
from fastobs.images.stored import Volumes
from fastobs.scans.targets import truth_column
from fastobs.tables import SCAN_HEADERS, read_table

Pair = tuple[Array, Array]
Scans = int | tuple[ArrayLike, ArrayLike]
LEAST_SCANS = 3


class Source(NamedTuple):
    """If `absent` is `present`, the absent ROIs come from other places in the same images."""

    absent: ImageSet
    present: ImageSet
    scans: Pair  # one label may occur in both classes
    strata: Pair | None
    known: bool  # whether the scans were told, or each image is merely assumed to be one

    def _with(self, sets: Sequence[ImageSet], kept: Sequence[Array]) -> "Source":
        def part(labels: Pair) -> Pair:
            return labels[0][kept[0]], labels[1][kept[1]]

        strata = self.strata and part(self.strata)
        return Source(sets[0], sets[1], part(self.scans), strata, self.known)

    def sliced(self, slices: Sequence[int] | None, absent_slices: Sequence[int] | None) -> "Source":
        """Keep some slices of each scan, from 0. The absent ones are by default the same."""
        if slices is None and absent_slices is None:
            return self
        if len(self.present.image_shape) > 2:
            raise InputError("these images are volumes; choose slices by the ROI's center and size")
        kept = [
            _slices_of_scans(labels, wanted)
            for labels, wanted in zip(self.scans, (absent_slices or slices, slices), strict=True)
        ]
        present = self.present[kept[1]]
        if self.absent is self.present and absent_slices is None:
            return self._with([present, present], kept)
        if self.absent is self.present and np.isin(kept[0], kept[1]).any():
            raise InputError("some slices are both absent and present; give each class its own")
        return self._with([self.absent[kept[0]], present], kept)

    def as_volumes(self) -> "Source":
        """Stack each scan's slices."""
        starts = [np.flatnonzero(np.append(True, s[1:] != s[:-1])) for s in self.scans]
        depths = np.concatenate(
            [np.diff(at, append=len(s)) for at, s in zip(starts, self.scans, strict=True)]
        )
        if not 1 < depths.min() == depths.max():
            raise InputError(
                f"an ROI with three axes needs scans of one depth, and these have from "
                f"{depths.min()} to {depths.max()} slices; give the images per scan, or row,column"
            )
        present = Volumes(self.present, int(depths[0]))
        absent = present if self.absent is self.present else Volumes(self.absent, int(depths[0]))
        return self._with([absent, present], starts)


def _slices_of_scans(scans: Array, wanted: Sequence[int] | None) -> Array:
    """The indices of those slices. Where each image is a scan, they count through the stack."""
    if wanted is None:
        return np.arange(len(scans))
    _, codes, sizes = np.unique(scans, return_inverse=True, return_counts=True)
    if sizes.max() == 1:
        codes, sizes = 0 * codes, np.array([len(scans)])
    if len(wanted) != 2 or not 0 <= wanted[0] <= wanted[1] < sizes.min():
        raise InputError(
            f"the slices are {tuple(wanted)}, and a scan has {sizes.min()}; give the first and the "
            f"last, from 0 to {sizes.min() - 1}"
        )
    order = np.argsort(codes, kind="stable")
    places = np.arange(len(scans)) - (np.cumsum(sizes) - sizes)[codes[order]]
    return np.sort(order[(wanted[0] <= places) & (places <= wanted[1])])


def count_scans(labels: Array) -> int:
    ordered = np.sort(labels)
    return 1 + int(np.count_nonzero(ordered[1:] != ordered[:-1]))


def _as_labels(labels: Any, absent: ImageSet, present: ImageSet, what: str) -> Pair:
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


def _scan_labels(absent: ImageSet, present: ImageSet, scans: Scans | None) -> tuple[Pair, bool]:
    if scans is None and absent.groups is not None and present.groups is not None:
        scans = absent.groups, present.groups
    if scans is not None and not isinstance(scans, int | np.integer):
        return _as_labels(scans, absent, present, "scans"), True
    if scans is None and (groups := groups_of(absent, present)):
        return groups, False
    first, second = consecutive_groups(absent, present, 1 if scans is None else scans)
    return (first, first if absent is present else second), scans is not None


def as_source(absent: Images | None, present: Images, scans: Scans | None, strata: Any) -> Source:
    """Check users' images and labels."""
    first, second = as_pair(present if absent is None else absent, present)
    first = second if absent is None or absent is present else first
    labels, known = _scan_labels(first, second, scans)
    for label, each in zip(LABELS, labels, strict=True):
        if (count := count_scans(each)) < min(LEAST_SCANS, len(each)):
            raise InputError(
                f"the {len(each)} {label} images come from {count} scan{'s' * (count > 1)}, and an "
                f"interval needs {LEAST_SCANS}; add repeat scans or, if slices N apart are "
                "independent, count each N as a scan with --scans N (images_per_scan in a study)"
            )
    layers = None if strata is None else _as_labels(strata, first, second, "strata")
    return Source(first, second, labels, layers, known)


def read_scan_table(path: PathLike, *, both: bool) -> tuple[Pair, Pair | None]:
    """Read each image's scan, and its stratum if given, from a table with a row for each image.

    With images of `both` classes, the column truth tells which a row belongs to.
    """
    required = {"scan": SCAN_HEADERS} | ({"truth": ["truth"]} if both else {})
    table = read_table(path, required, ["stratum"])
    present = np.array(truth_column(table) if both else [True] * len(table))

    def by_class(name: str) -> Pair:
        labels = np.array(table.labels(name))
        return labels[~present if both else present], labels[present]

    return by_class("scan"), by_class("stratum") if "stratum" in table else None
