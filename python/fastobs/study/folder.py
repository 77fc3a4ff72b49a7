"""A study's output folder: locked while it is written, and resumable after any kind of stop."""

import fcntl
import io
import json
import platform
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import h5py

from fastobs.arrays import LABELS
from fastobs.errors import InputError
from fastobs.files import PathLike, atomic_write, remove_abandoned
from fastobs.storage import FORMAT_VERSION, open_hdf5, read_contents, write_contents
from fastobs.version import __version__

_FORMAT = "fastobs-study"
_OUTPUTS = (
    "record.json",
    "results.csv",
    "summary.csv",
    "comparisons.csv",
    "dose_savings.csv",
    "report.html",
    "figures",
)
_PACKAGES = ("numpy", "scipy", "torch", "distributed", "SimpleITK")


def versions() -> dict[str, str]:
    """Of fastobs, Python and those installed libraries that can decide a number."""
    found = {"fastobs": __version__, "python": platform.python_version()}
    for name in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


def _read_record(folder: Path) -> dict[str, Any]:
    try:
        record = json.loads((folder / "record.json").read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return {}
    if not isinstance(record, dict) or record.get("format") != _FORMAT:
        return {}
    if (version := record.get("format_version", 1)) > FORMAT_VERSION:
        raise InputError(f"{folder} has format version {version}; upgrade fastobs")
    return record


class StudyFolder:
    """Saved cells and the record of a study. Get one to write to from `open_folder`."""

    def __init__(self, path: PathLike, *, force: bool = False) -> None:
        self.path, self._force = Path(path), force
        self.record = _read_record(self.path)  # the last run's, or empty

    def claim(self, identity: str, record: Mapping[str, Any]) -> None:
        """Write record.json. A new `identity` (a hash of what decides the numbers) needs force."""
        if self.record and self.record.get("identity") != identity and not self._force:
            raise InputError(
                f"{self.path} holds a study with other settings, images or fastobs version; choose "
                "another folder, or replace its results with --force (force=True in Python)"
            )
        header = {"format": _FORMAT, "format_version": FORMAT_VERSION, "identity": identity}
        self.record = {**header, **record, "versions": versions()}
        with atomic_write(self.path / "record.json", force=True) as partial:
            partial.write_text(json.dumps(self.record, indent=2, default=str), encoding="utf-8")

    def cell_path(self, key: str) -> Path:
        return self.path / "cells" / f"{key}.h5"

    def save(self, key: str, contents: dict[str, Any]) -> None:
        """Keep plain data and arrays under a key, a hash of all that decides them."""
        buffer = io.BytesIO()  # HDF5 cannot close a file cleanly once the disk is full
        with h5py.File(buffer, "w") as file:
            write_contents(file, "cell", contents)
            stored = json.loads(file["contents"][()])
            for name in (f"{label}_scores" for label in LABELS):  # for other programs to read
                if stored.get(name):
                    file[name] = file["arrays"][stored[name]["$array"]]
        self.cell_path(key).parent.mkdir(exist_ok=True)
        with atomic_write(self.cell_path(key), force=True) as partial:
            partial.write_bytes(buffer.getbuffer())

    def load(self, key: str) -> dict[str, Any] | None:
        """What was saved under a key; None if it is missing or damaged, and so to be made again."""
        try:
            with open_hdf5(self.cell_path(key)) as file:
                return read_contents(file, "cell")
        except InputError:
            return None


@contextmanager
def open_folder(path: PathLike, *, force: bool = False) -> Iterator[StudyFolder]:
    """Create and lock a folder. Call `claim` first; after it, outputs may be replaced."""
    folder = Path(path)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is not a folder; give the name of a folder to write to")
    taken = [name for name in _OUTPUTS if (folder / name).exists()]
    if taken and not force and not _read_record(folder):
        raise InputError(
            f"{folder / taken[0]} exists and is not from a study; choose another folder, "
            "or replace it with --force (force=True in Python)"
        )
    folder.mkdir(parents=True, exist_ok=True)
    # The kernel drops this lock when the process ends, however it ends.
    with (folder / ".lock").open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"another run is writing to {folder}; wait for it, or choose another folder"
            ) from None
        for place in (folder, folder / "cells", folder / "figures"):
            remove_abandoned(place)
        try:
            yield StudyFolder(folder, force=force)
        finally:
            fcntl.flock(lock, fcntl.LOCK_UN)  # a forked child may still hold the descriptor
