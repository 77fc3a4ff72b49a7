"""The image files of a folder."""

import re
from collections import defaultdict
from pathlib import Path

from fastobs.errors import InputError
from fastobs.readers.formats import format_of
from fastobs.readers.stored import ReadOptions, damaged


def _natural_order(path: Path) -> list[str | int]:
    """So that slice2 comes before slice10."""
    parts = re.split(r"(\d+)", str(path).casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def image_files(folder: Path, options: ReadOptions) -> tuple[str, list[Path]]:
    """The format and the files of a folder's images; if it has none itself, its subfolders'."""
    for pattern in ("*", "**/*"):
        found = defaultdict(list)
        for path in sorted(folder.glob(pattern), key=_natural_order):
            is_hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
            if path.is_file() and not is_hidden and path.name.upper() != "DICOMDIR":
                found[format_of(path) or ""].append(path)
        for path in found.pop("", []):  # a numbered DICOM file may be cut off before its mark
            is_numbered = re.search(r"\d$", path.name) and "DICOM" in found
            if is_numbered and path.stat().st_size < 132:
                raise damaged(path)
        if options.shape and "raw" in found:
            return "raw", found["raw"]
        if len(found) > 1 or pattern == "*":
            found.pop("raw", None)  # the headers' pixels, or a viewer's own files
        if len(found) > 1:
            kinds = ", ".join(f"{kind} ({paths[0].name})" for kind, paths in found.items())
            raise InputError(f"{folder} mixes {kinds}; keep one kind of image file in it")
        if found:
            return found.popitem()
    raise InputError(f"{folder} holds no image files; check the path")
