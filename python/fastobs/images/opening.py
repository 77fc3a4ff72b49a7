"""Users' files and folders as image sets."""

import functools
import hashlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from fastobs.arrays import Shape, format_shape
from fastobs.errors import InputError
from fastobs.files import PathLike
from fastobs.images.sets import ImageSet
from fastobs.images.stored import Volumes, joined, stored_images
from fastobs.progress import track
from fastobs.readers.folders import image_files
from fastobs.readers.formats import open_file
from fastobs.readers.stored import ReadOptions, Stored


class _Scan(NamedTuple):
    label: str
    size: int
    shape: Shape
    open: Callable[[], ImageSet]


def _scan(label: str, open_slices: Callable[[], ImageSet], options: ReadOptions) -> _Scan:
    def open_scan() -> ImageSet:
        images = open_slices()
        is_volume = options.volumes and len(images.image_shape) == 2 and len(images) > 1
        return Volumes(images, len(images)) if is_volume else images

    images = open_scan()
    return _Scan(label, len(images), images.image_shape, open_scan)


def _join(scans: list[_Scan]) -> ImageSet:
    if other := next((scan for scan in scans if scan.shape != scans[0].shape), None):
        raise InputError(
            f"{scans[0].label} holds images of {format_shape(scans[0].shape)} and {other.label} "
            f"of {format_shape(other.shape)}; keep one shape in a folder"
        )
    sizes = [scan.size for scan in scans]
    images = joined(sizes, scans[0].shape, lambda index: scans[index].open())
    if len(scans) > 1 and max(sizes) > 1:
        # Hashed, so that no path or DICOM identifier ends up in a saved file.
        labels = [hashlib.sha256(scan.label.encode(errors="replace")).hexdigest() for scan in scans]
        images.groups = np.repeat([label[:12] for label in labels], sizes)
    return images


def _series(files: list[Stored], options: ReadOptions) -> ImageSet:
    def frames(index: int) -> ImageSet:
        # A file is decoded whole, so it is kept for as long as it is the one that is open.
        stored = files[index]
        whole = functools.cache(lambda: stored.fetch((...,)))
        return stored_images(replace(stored, fetch=lambda part: whole()[part]), options)

    sizes = [len(frames(index)) for index in range(len(files))]
    return joined(sizes, frames(0).image_shape, frames)


def _file(path: Path, options: ReadOptions) -> ImageSet:
    return stored_images(open_file(path, options), options)


def _folder(folder: Path, options: ReadOptions) -> ImageSet:
    kind, paths = image_files(folder, options)
    if kind == "DICOM":
        from fastobs.readers.dicom import dicom_scans

        series = dicom_scans(folder, paths, options.series).items()
        return _join([_scan(k, functools.partial(_series, v, options), options) for k, v in series])
    scans = []
    with track(f"Opening {kind} files", len(paths)) as advance:
        for path in map(Path.resolve, paths):
            scans.append(_scan(str(path), functools.partial(_file, path, options), options))
            advance(1)
    return _join(scans)


def open_images(
    path: PathLike,
    *,
    axis: Literal["first", "last"] | None = None,
    key: str | None = None,
    shape: Sequence[int] | None = None,
    dtype: Any = None,
    series: int | Sequence[int] | None = None,
    volumes: bool = False,
) -> ImageSet:
    """Open an image file or a folder of them. Pixels are read when they are needed.

    `axis` says which end of an array counts its images, and `key` names one array of several.
    `shape` (of one image) and `dtype` describe raw files. `series` picks DICOM series by number.
    With `volumes`, each 3-D file or DICOM series of a folder is one volume, not a stack of slices.
    """
    given: dict[str, Any] = {"shape": shape, "dtype": dtype, "series": series}
    options = ReadOptions(axis=axis, key=key, volumes=volumes, **given)
    source = Path(path)
    if source.is_dir():
        return _folder(source, options)
    if not source.is_file():
        raise InputError(f"{path} is not a file or a folder; check the path")
    return _file(source, options)
