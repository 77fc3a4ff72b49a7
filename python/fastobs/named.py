"""Files and code that settings name. A stored recipe may name neither."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from fastobs.errors import InputError
from fastobs.files import PathLike

_stored: ContextVar[bool] = ContextVar("stored", default=False)


@contextmanager
def reading_stored() -> Iterator[None]:
    """Enclose the making of tasks and observers from a data set's or a model's own recipe."""
    token = _stored.set(True)
    try:
        yield
    finally:
        _stored.reset(token)


def is_stored() -> bool:
    """Whether the settings being read come from a data set or a model."""
    return _stored.get()


class _TextInFolder(str):
    folder: Path


def from_folder(settings: Any, folder: PathLike) -> Any:
    """Mark the text in settings from a file, so that a path in it starts at that file's folder."""
    if type(settings) is dict:
        return {name: from_folder(value, folder) for name, value in settings.items()}
    if isinstance(settings, list):
        return [from_folder(value, folder) for value in settings]
    if type(settings) is str:
        settings = _TextInFolder(settings)
        settings.folder = Path(folder).absolute()
    return settings


def folder_of(name: PathLike) -> Path:
    """Where to look for what an option names. Every such look-up starts here."""
    if is_stored():
        raise InputError(
            f"the stored recipe names {os.fspath(name)!r:.80}, which fastobs never writes and "
            "will not open; get the file again from its source"
        )
    return name.folder if isinstance(name, _TextInFolder) else Path()


def named_file(name: PathLike) -> Path:
    """The path of a file that an option names."""
    return folder_of(name) / Path(name).expanduser()
