"""Where the signals are: from coordinates, a table, or a ground-truth image."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from fastobs.arrays import Array, Shape, as_finite, format_shape, to_host
from fastobs.errors import InputError
from fastobs.files import PathLike
from fastobs.images.opening import open_images
from fastobs.images.roi import Roi
from fastobs.readers import read_array
from fastobs.tables import TRUTH_WORDS, Table, read_table, truth_word

MOST_TARGETS = 200
# A value that fills this share of a ground-truth image may be the background of inserts.
_BACKGROUND_SHARE = 0.05
_IS_PRESENT = {word: bool(label) for pair in TRUTH_WORDS for label, word in enumerate(pair)}


@dataclass(frozen=True)
class Target:
    """A signal's place, as [slice,] row, column from 0, and the ROI around it.

    A `center` of floats is exact, and fixed channels sit on it. With whole numbers they sit in the
    ROI's middle. `absent_centers` are other places that give signal-absent ROIs.
    """

    center: Sequence[float] | None = None
    size: int | Sequence[int] | None = None
    diameter: float | None = None  # the insert's, in pixels
    name: str = ""
    absent_centers: Sequence[Sequence[int]] = ()

    def roi(self, shape: Shape) -> Roi:
        """The box in images of this shape: by default twice the diameter, or the whole image."""
        size = self.size
        if self.diameter is not None and not 0 < self.diameter < math.inf:
            raise InputError(f"the diameter is {self.diameter}; give it in pixels, above 0")
        if size is None and self.diameter and self.center is not None:
            size = _odd_side(self.diameter)
        if self.center is None:
            return Roi.within(shape, None, shape if size is None else size)
        if size is None:
            raise InputError("an ROI with a center needs a size or the insert's diameter too")
        return Roi.within(shape, _nearest_pixel(self.center), size)

    def channel_center(self, roi: Roi) -> tuple[float, ...] | None:
        """The exact centre within the ROI, if there is one."""
        if self.center is None or np.asarray(self.center).dtype.kind != "f":
            return None
        return tuple(float(at - cut.start) for at, cut in zip(self.center, roi.slices, strict=True))

    def channel_width(self, roi: Roi) -> float:
        """The Laguerre-Gauss width: two thirds of the diameter, as in LCD_CT."""
        return 2 / 3 * (self.diameter or min(roi.size[-2:]) / 2)


def _nearest_pixel(center: ArrayLike) -> list[int]:
    return [math.floor(at + 0.5) for at in as_finite(center, "center").ravel()]


def _odd_side(diameter: float) -> int:
    return 2 * max(round(diameter), 4) + 1


def with_defaults(
    targets: Sequence[Target],
    size: int | Sequence[int] | None,
    diameter: float | None,
    absent_centers: Sequence[Sequence[int]],
) -> list[Target]:
    """Fill in what each target leaves open. Those without a size share the largest one's."""
    if not 0 < len(targets) <= MOST_TARGETS:
        raise InputError(f"there are {len(targets)} ROIs; give from 1 to {MOST_TARGETS}")
    filled = [
        dataclasses.replace(
            target,
            size=size if target.size is None else target.size,
            diameter=diameter if target.diameter is None else target.diameter,
            name=target.name or _place_name(target.center),
            absent_centers=[*target.absent_centers, *absent_centers],
        )
        for target in targets
    ]
    names = [target.name for target in filled]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"two ROIs are both {twice[0]!r}; give each its own name and place")
    widest = max((t.diameter for t in filled if t.diameter and t.diameter < math.inf), default=0)
    return [
        dataclasses.replace(t, size=_odd_side(widest))
        if t.size is None and t.diameter and t.center is not None
        else t
        for t in filled
    ]


def _place_name(center: Sequence[float] | None) -> str:
    return "middle" if center is None else ",".join(map(str, _nearest_pixel(center)))


def truth_column(table: Table) -> list[bool]:
    """Whether each row of a table is signal-present."""
    cells = table.text("truth")
    words = list(map(truth_word, cells))
    for index, word in enumerate(words):
        if word not in _IS_PRESENT:
            raise table.error(index, f"the truth is {cells[index][:40]!r}; write absent or present")
    return [_IS_PRESENT[word] for word in words]


def read_targets(path: PathLike) -> list[Target]:
    """Read a table with the columns row and column, and any of slice, size, diameter and name.

    Rows whose `truth` is absent are places that give signal-absent ROIs to every target.
    """
    table = read_table(
        path,
        {"row": ["row", "y"], "column": ["column", "col", "x"]},
        {
            "slice": ["slice", "z"],
            "size": ["size"],
            "diameter": ["diameter", "diameter_px", "diameter (px)", "diameter (pixels)"],
            "name": ["name", "insert", "roi"],
            "truth": ["truth"],
        },
    )
    centers = np.column_stack([table.numbers(n) for n in ("slice", "row", "column") if n in table])
    blank = [""] * len(table)
    names, sizes = (
        table.text(name, allow_empty=True) if name in table else blank for name in ("name", "size")
    )
    diameters = table.numbers("diameter", default=0) if "diameter" in table else [0] * len(table)
    is_present = np.array(truth_column(table) if "truth" in table else [True] * len(table))
    if not is_present.any():
        raise InputError(f"{path}: every place is absent; add a row for each signal")
    others = [_nearest_pixel(center) for center in centers[~is_present]]
    return [
        Target(
            tuple(center.tolist() if (center % 1).any() else map(int, center)),
            _sides(table, index, sizes[index]),
            float(diameters[index]) or None,
            names[index],
            others,
        )
        for index, center in enumerate(centers)
        if is_present[index]
    ]


def _sides(table: Table, index: int, cell: str) -> Shape | None:
    parts = [
        part.strip().removesuffix(".0").removesuffix(",0")
        for part in cell.lower().replace("×", "x").split("x")
    ]
    if cell and not all(part.isdecimal() for part in parts):
        raise table.error(index, f"the size is {cell[:40]!r}; write it as 29 or as 5x29x29")
    return tuple(map(int, parts)) if cell else None


def read_truth(truth: ArrayLike | PathLike) -> Array:
    """A ground-truth image from an array, a file or a folder."""
    in_matlab = False
    if isinstance(truth, str | Path):
        path = Path(truth)
        truth = to_host(open_images(path).to_array()) if path.is_dir() else read_array(path)
        in_matlab = path.suffix.lower() == ".mat"
    image = np.squeeze(as_finite(truth, "the ground truth"))
    if in_matlab and image.ndim == 3:  # (row, column, slice), as its images are
        image = np.moveaxis(image, -1, 0)
    if image.ndim not in (2, 3):
        raise InputError(f"the ground truth is {format_shape(image.shape)}; give one image")
    return image


def find_inserts(truth: ArrayLike | PathLike) -> list[Target]:
    """Find each insert in a noise-free image or a mask: an island in a flat background.

    The centre is the centroid of its contrast, and the diameter that of a disc of equal area.
    """
    from scipy import ndimage

    image = read_truth(truth)
    values, counts = np.unique(image, return_counts=True)
    islands: list[tuple[tuple[slice, ...], Array]] = []
    for background in values[counts >= _BACKGROUND_SHARE * image.size]:
        labels, _ = ndimage.label(image != background, np.ones((3,) * image.ndim))
        islands += [
            (box, (image[box] - background) * (labels[box] == label))
            for label, box in enumerate(ndimage.find_objects(labels), 1)
            if all(
                cut.start > 0 and cut.stop < side
                for cut, side in zip(box[-2:], image.shape[-2:], strict=True)
            )
        ]
    if not 0 < len(islands) <= MOST_TARGETS:
        raise InputError(
            f"the ground truth has {len(islands):,} islands in a flat background; give a "
            "noise-free image or a mask of the inserts, or their coordinates"
        )
    # The phantom is itself an island, in air.
    inserts = [
        _insert(box, contrast)
        for box, contrast in islands
        if not any(other != box and _holds(box, other) for other, _ in islands)
    ]
    inserts.sort(key=lambda insert: round(insert.diameter or 0))
    names = [insert.name for insert in inserts]
    return [
        dataclasses.replace(insert, name=f"{name} at {_place_name(insert.center)}")
        if names.count(name) > 1
        else insert
        for name, insert in zip(names, inserts, strict=True)
    ]


def _holds(outer: tuple[slice, ...], inner: tuple[slice, ...]) -> bool:
    return all(a.start <= b.start and b.stop <= a.stop for a, b in zip(outer, inner, strict=True))


def _insert(box: tuple[slice, ...], contrast: Array) -> Target:
    weights = np.abs(contrast) / np.abs(contrast).max()
    center = [float(np.average(grid, weights=weights)) for grid in np.mgrid[box]]
    area = weights.sum(axis=(-2, -1)).max()
    name = f"contrast {contrast.flat[weights.argmax()]:g}"
    return Target(tuple(center), None, 2 * math.sqrt(area / math.pi), name)
