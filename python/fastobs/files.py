"""Files of settings, and output files that appear whole or not at all."""

import fcntl
import os
import shutil
import tomllib
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fastobs.errors import InputError

PathLike = str | os.PathLike[str]

_PARTIAL = ".fastobs-partial-"


def read_toml(path: PathLike) -> dict[str, Any]:
    if not Path(path).is_file():
        raise InputError(f"{path} is not a file; check the path")
    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not TOML in UTF-8: {error}") from error


def check_writable(path: PathLike, *, force: bool = False) -> Path:
    """Refuse an output path now, before the work that would fill it."""
    target = Path(path)
    if target.exists() and not target.is_file():
        raise InputError(f"{target} is not a regular file; give the name of a file to write")
    if target.exists() and not force:
        raise InputError(f"{target} exists; replace it with --force (force=True in Python)")
    if not target.parent.is_dir():
        raise InputError(f"the folder {target.parent} does not exist; create it first")
    return target


@contextmanager
def _locked(folder: Path) -> Iterator[bool]:
    """Yield whether a lock was had; the system releases it if the process dies."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            locked = True
        except OSError:
            locked = False
        yield locked
    finally:
        os.close(descriptor)


def remove_abandoned(folder: Path, prefix: str = _PARTIAL) -> None:
    """Remove what killed writers left in a folder."""
    for earlier in folder.glob(f"{prefix}*"):
        with suppress(OSError), _locked(earlier) as abandoned:
            if abandoned:
                shutil.rmtree(earlier)


@contextmanager
def _scratch_beside(target: Path) -> Iterator[Path]:
    """A hidden folder, locked while it is in use."""
    prefix = f"{_PARTIAL}{zlib.crc32(os.fsencode(target.name)):08x}-"
    remove_abandoned(target.parent, prefix)
    with TemporaryDirectory(prefix=prefix, dir=target.parent) as folder, _locked(Path(folder)):
        yield Path(folder)


@contextmanager
def atomic_write(path: PathLike, *, force: bool = False) -> Iterator[Path]:
    """Yield a temporary path of the same name, and move it to `path` if all goes well."""
    target = check_writable(path, force=force).resolve()
    try:
        with _scratch_beside(target) as folder:
            yield (partial := folder / Path(path).name)
            with partial.open("rb") as written:
                os.fsync(written.fileno())
            check_writable(path, force=force)  # another process may have written it meanwhile
            if target.exists():
                shutil.copymode(target, partial)  # a private file stays private
            partial.replace(target)
    except OSError as error:
        if error.errno and (not error.filename or _PARTIAL in str(error.filename)):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from error
        raise
