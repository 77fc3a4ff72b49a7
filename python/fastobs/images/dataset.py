"""Data sets: HDF5 files with /absent and /present, and the recipe if they were simulated."""

import shutil
from typing import Any, Literal

import h5py
import numpy as np

from fastobs.arrays import LABELS, to_host
from fastobs.compute.backend import format_bytes, kernel_type
from fastobs.compute.draws import GENERATOR_VERSION
from fastobs.errors import InputError
from fastobs.files import PathLike, atomic_write
from fastobs.images.roi import Roi
from fastobs.images.sets import Images, ImageSet, Origin, as_images, on_device
from fastobs.images.stored import as_stack, stored_images
from fastobs.progress import track
from fastobs.readers.hdf5 import stored_dataset
from fastobs.readers.stored import ReadOptions
from fastobs.storage import open_hdf5, read_contents, write_contents
from fastobs.tasks.loading import load_task


def _describe(images: ImageSet) -> dict[str, Any]:
    origin = images.origin
    recipe = origin and {**vars(origin), "task": origin.task.recipe()}
    groups = None if images.groups is None else images.groups.tolist()
    roi = origin and images.roi and vars(images.roi)  # without it, the recipe is of other pixels
    return {"origin": recipe, "generator_version": GENERATOR_VERSION, "groups": groups, "roi": roi}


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


def load_dataset(
    path: PathLike, *, axis: Literal["first", "last"] | None = None
) -> tuple[ImageSet, ImageSet]:
    """Open any HDF5 file with /absent and /present. The images stay on disk."""
    with open_hdf5(path) as file:
        ours = str(file.attrs.get("format", "")).startswith("fastobs-")
        contents = read_contents(file, "images") if ours else {}
        if not all(label in file for label in LABELS):
            raise InputError(f"{path} has no /absent and /present; give --absent and --present")
        stored = [stored_dataset(file[label]) for label in LABELS]
        # Our own files hold (count, *image_shape), whatever that looks like.
        absent, present = (
            as_stack(array) if ours else stored_images(array, ReadOptions(axis=axis))
            for array in stored
        )
        for label, images in zip(LABELS, (absent, present), strict=True):
            described = contents.get(label, {})
            if recipe := described.get("origin"):
                images.origin = Origin(**{**recipe, "task": load_task(recipe["task"])})
                if roi := described.get("roi"):
                    images.roi = Roi.within(images.origin.task.shape, **roi)
            if groups := described.get("groups"):
                images.groups = np.asarray(groups)
    return absent, present
