"""The mammography ROIs of the FDA's VICTRE trial."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fastobs.arrays import Array
from fastobs.errors import InputError, unknown_name
from fastobs.files import PathLike
from fastobs.images.sets import ImageSet

SIDES = {"mass": 109, "calcs": 65}
# In this order, since the folders are Heterogeneously_dense, Scattered_density and Extremely_dense.
_DENSITIES = ("hetero", "scattered", "fatty", "dense")
_NAME = re.compile(r"roiMAMMO_(S[AP])_(\d+)_(-?\d+)\.raw", re.IGNORECASE)
_PIXEL = np.dtype("<f4")


class Victre(NamedTuple):
    """Each set's `groups` are its phantoms' seeds. `strata` are the breast densities."""

    absent: ImageSet
    present: ImageSet
    strata: tuple[Array, Array]


class _RoiFiles(ImageSet):
    def __init__(self, paths: Sequence[Path], side: int, seeds: Array) -> None:
        self.paths, self.image_shape, self.groups = paths, (side, side), seeds

    def __len__(self) -> int:
        return len(self.paths)

    def read(self, start: int, stop: int) -> Array:
        images = np.empty((stop - start, *self.image_shape), _PIXEL)
        for image, path in zip(images, self.paths[start:stop], strict=True):
            with path.open("rb") as file:
                if file.readinto(image.data) != image.nbytes:
                    raise InputError(f"{path} has been cut off; unpack it again")
        return images


def _density(parent: Path, folder: Path) -> str:
    for name in reversed((folder.resolve().name, *parent.relative_to(folder).parts)):
        for density in _DENSITIES:
            if density in name.casefold():
                return density
    return "unknown"


def open_victre(folder: PathLike, lesion: str = "mass") -> Victre:
    """Open the files roiMAMMO_{SA|SP}_<index>_<seed>.raw at any depth under a folder.

    `lesion` is "mass" or "calcs", which the files' sizes tell apart. The density is taken from the
    folders' names. Nothing is read until it is needed.
    """
    if lesion not in SIDES:
        raise unknown_name("lesion", lesion, SIDES)
    folder, sizes = Path(folder), {_PIXEL.itemsize * n * n: name for name, n in SIDES.items()}
    found: dict[str, dict[tuple[int, int], Path]] = {"SA": {}, "SP": {}}
    for path in sorted(folder.rglob("*")):
        if not (match := _NAME.fullmatch(path.name)):
            continue
        if (size := path.stat().st_size) not in sizes:
            raise InputError(
                f"{path} has {size:,} bytes, and so is neither 109 x 109 nor 65 x 65 float32; "
                "unpack it again"
            )
        if sizes[size] == lesion:
            first = found[match[1].upper()].setdefault((int(match[3]), int(match[2])), path)
            if first != path:
                raise InputError(f"{first} and {path} are the same ROI; remove one")
    sets, strata = [], []
    for kind, files in found.items():
        if not files:
            raise InputError(
                f"{folder} has no files roiMAMMO_{kind}_<index>_<seed>.raw of {SIDES[lesion]} x "
                f"{SIDES[lesion]} pixels; unpack VICTRE's archives of {lesion} there"
            )
        keys = sorted(files)
        paths = [files[key] for key in keys]
        densities = {parent: _density(parent, folder) for parent in {p.parent for p in paths}}
        sets.append(_RoiFiles(paths, SIDES[lesion], np.array([seed for seed, _ in keys])))
        strata.append(np.array([densities[path.parent] for path in paths]))
    return Victre(sets[0], sets[1], (strata[0], strata[1]))
