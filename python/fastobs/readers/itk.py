"""The formats that SimpleITK reads: DICOM, MetaImage, NIfTI, NRRD, TIFF, PNG and more."""

import functools
import gzip
import math
import os
import re
import tempfile
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK

from fastobs.arrays import Array
from fastobs.compute.memory import available_memory
from fastobs.errors import InputError
from fastobs.readers.formats import format_of
from fastobs.readers.stored import ReadOptions, Stored, damaged, reading

# Naming the reader spares ITK from trying each in turn.
_IO = {
    "DICOM": "GDCMImageIO",
    "MetaImage": "MetaImageIO",
    "NRRD": "NrrdImageIO",
    **{kind: f"{kind}ImageIO" for kind in ("TIFF", "PNG", "JPEG", "BMP")},
}
# An uncompressed file with more pixels is read a few slices at a time.
_WHOLE_PIXELS = 2**25

_stderr_lock = threading.RLock()


@contextmanager
def _quietly(path: Path) -> Iterator[None]:
    """ITK's libraries print their complaints from C++, so the descriptor itself is diverted."""
    with _stderr_lock, tempfile.TemporaryFile() as complaints:
        usual = os.dup(2)
        os.dup2(complaints.fileno(), 2)
        try:
            with reading(path, RuntimeError, zlib.error):
                yield
        finally:
            os.dup2(usual, 2)
            os.close(usual)
        # A cut-off TIFF stack opens with fewer pages, and only libtiff's complaint tells.
        if b"Failed to read directory" in os.pread(complaints.fileno(), 2**20, 0):
            raise damaged(path)


def _reader(path: Path) -> Any:
    reader: Any = SimpleITK.ImageFileReader()
    reader.SetFileName(str(path))
    reader.SetImageIO(_IO.get(format_of(path) or "", ""))
    return reader


def read_header(path: Path) -> Any:
    """A SimpleITK reader that has read the file's header."""
    reader = _reader(path)
    with _quietly(path):
        reader.ReadImageInformation()
    return reader


def _check_nifti_length(path: Path, header: Any) -> None:
    """ITK fills what is missing from a cut-off NIfTI file with zeros."""
    needed = math.prod(header.GetSize()) * int(header.GetMetaData("bitpix")) // 8
    needed += int(float(header.GetMetaData("vox_offset")))
    with reading(path, zlib.error):
        if path.suffix.lower() == ".gz":
            with gzip.open(path) as file:
                size = file.seek(0, os.SEEK_END)
        else:
            size = (path.with_suffix(".img") if path.suffix == ".hdr" else path).stat().st_size
    if size < needed:
        raise damaged(path)


def _read(path: Path, slices: range | None = None) -> Array:
    reader = _reader(path)
    with _quietly(path):
        if slices is not None:
            reader.ReadImageInformation()
            *others, _ = reader.GetSize()
            reader.SetExtractIndex([0] * len(others) + [slices.start])
            reader.SetExtractSize([*others, len(slices)])
        image = reader.Execute()
    pixels: Array = SimpleITK.GetArrayFromImage(image)
    if (components := image.GetNumberOfComponentsPerPixel()) == 1:
        return pixels
    colours = pixels[..., : 1 if components == 2 else 3]  # without the alpha channel
    if components > 4 or (colours != colours[..., :1]).any():
        raise InputError(f"{path} has colours or vectors for pixels; save it as grey values")
    return pixels[..., 0]


def _reads_in_parts(path: Path, kind: str | None) -> bool:
    """Compressed pixels would be unpacked from the start for every part."""
    if kind != "MetaImage":
        return kind == "NIfTI" and path.suffix.lower() != ".gz"
    with path.open("rb") as file:
        return not re.search(rb"CompressedData\s*=\s*[Tt1]", file.read(2**16))


def stored_image(path: Path, header: Any, *, keep: bool = True) -> Stored:
    """With `keep`, a file that has to be read whole is read only once."""
    shape, kind = tuple(header.GetSize()[::-1]), format_of(path)
    pixels = math.prod(shape)
    if kind == "NIfTI":
        _check_nifti_length(path, header)
    if pixels > _WHOLE_PIXELS and len(shape) > 2 and _reads_in_parts(path, kind):

        def fetch(index: tuple[Any, ...]) -> Array:
            return _read(path, range(shape[0])[slice(None) if index[0] is ... else index[0]])

        return Stored(path, shape, fetch)
    if pixels > _WHOLE_PIXELS and 8 * pixels > available_memory():
        raise InputError(
            f"{path} is too large to read whole; save it uncompressed, as .npy or .mha"
        )
    whole = functools.partial(_read, path)
    load = functools.cache(whole) if keep else whole
    return Stored(path, shape, lambda index: np.reshape(load(), shape)[index])


def open_itk(path: Path, options: ReadOptions) -> Stored:
    return stored_image(path.absolute(), read_header(path))
