"""Files of settings, and output files that appear whole or not at all."""

import os
import secrets
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fastobs.errors import InputError

PathLike = str | os.PathLike[str]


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
def atomic_write(path: PathLike, *, force: bool = False) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, and move it to `path` if all goes well."""
    target = check_writable(path, force=force).resolve()
    partial = target.with_name(f".fastobs-{secrets.token_hex(6)}.partial{target.suffix}")
    try:
        yield partial
        with partial.open("rb") as written:
            os.fsync(written.fileno())
        check_writable(path, force=force)  # another process may have written it meanwhile
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
