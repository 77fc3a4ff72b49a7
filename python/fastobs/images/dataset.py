"""Data sets: HDF5 files with /absent and /present, and the recipe if they were simulated."""

import shutil
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from fastobs.arrays import LABELS, Array, to_host
from fastobs.compute.backend import format_bytes, kernel_type
from fastobs.compute.draws import GENERATOR_VERSION
from fastobs.errors import InputError
from fastobs.files import PathLike, atomic_write
from fastobs.images.sets import ArrayImages, Images, ImageSet, Origin, as_images, on_device
from fastobs.progress import track
from fastobs.storage import open_hdf5, read_contents, write_contents
from fastobs.tasks.loading import load_task


class Hdf5Images(ImageSet):
    """A chunked or compressed data set, which cannot be mapped."""

    def __init__(self, data: h5py.Dataset) -> None:
        self.path, self.name = Path(data.file.filename).resolve(), data.name
        self._count, self.image_shape = len(data), data.shape[1:]

    def __len__(self) -> int:
        return self._count

    def read(self, start: int, stop: int) -> Array:
        with open_hdf5(self.path) as file:
            return np.asarray(file[self.name][start:stop])


def hdf5_images(data: Any) -> ImageSet:
    """An HDF5 data set as images: mapped into memory if it is contiguous, else streamed."""
    if not isinstance(data, h5py.Dataset) or data.ndim < 2 or data.dtype.kind not in "biuf":
        raise InputError(f"{data.name} in {data.file.filename} is not a stack of images")
    if (offset := data.id.get_offset()) is None:
        return Hdf5Images(data)
    return ArrayImages(
        np.asarray(np.memmap(data.file.filename, data.dtype, "r", offset, data.shape))
    )


def _describe(images: ImageSet) -> dict[str, Any]:
    origin = images.origin
    recipe = origin and {**vars(origin), "task": origin.task.recipe()}
    groups = None if images.groups is None else images.groups.tolist()
    return {"origin": recipe, "generator_version": GENERATOR_VERSION, "groups": groups}


def save_dataset(path: PathLike, absent: Images, present: Images, *, force: bool = False) -> None:
    """Write both classes to one file, a block at a time."""
    sets = [as_images(absent, "absent images"), as_images(present, "present images")]
    with on_device(None, *sets), atomic_write(path, force=force) as partial:
        types = [kernel_type(images.read(0, 1).dtype) for images in sets]
        size = sum(len(s) * s.pixels * t.itemsize for s, t in zip(sets, types, strict=True))
        if size + 2**16 > (free := shutil.disk_usage(partial.parent).free):
            raise InputError(
                f"{path} needs {format_bytes(size)}, and the disk has {format_bytes(free)} free; "
                "write fewer images or make room"
            )
        with partial.open("wb") as raw:
            raw.truncate(size + 2**16)  # meets a limit on file sizes before HDF5 does
        offsets = []
        with h5py.File(partial, "w", alignment_threshold=1, alignment_interval=64) as file:
            write_contents(file, "images", dict(zip(LABELS, map(_describe, sets), strict=True)))
            for label, images, dtype in zip(LABELS, sets, types, strict=True):
                layout = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
                layout.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
                shape = (len(images), *images.image_shape)
                data = file.create_dataset(label, shape, dtype, dcpl=layout, fill_time="never")
                offsets.append(data.id.get_offset())
        # The pixels go in by plain writes: HDF5 cannot close a file cleanly once the disk is full.
        with partial.open("r+b") as raw, track("Writing", sum(map(len, sets))) as advance:
            for offset, images, dtype in zip(offsets, sets, types, strict=True):
                raw.seek(offset)
                for block in images.blocks():
                    raw.write(to_host(block).astype(dtype, "C", casting="safe", copy=False).data)
                    advance(len(block))


def load_dataset(path: PathLike) -> tuple[ImageSet, ImageSet]:
    """Open any HDF5 file with /absent and /present. The images stay on disk."""
    with open_hdf5(path) as file:
        ours = str(file.attrs.get("format", "")).startswith("fastobs-")
        contents = read_contents(file, "images") if ours else {}
        if not all(label in file for label in LABELS):
            raise InputError(f"{path} has no /absent and /present; give --absent and --present")
        absent, present = (hdf5_images(file[label]) for label in LABELS)
        for label, images in zip(LABELS, (absent, present), strict=True):
            described = contents.get(label, {})
            if recipe := described.get("origin"):
                images.origin = Origin(**{**recipe, "task": load_task(recipe["task"])})
            if groups := described.get("groups"):
                images.groups = np.asarray(groups)
    return absent, present
