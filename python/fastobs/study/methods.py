"""A method: an observer with one setting of its options, and the way that it is trained."""

import hashlib
import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field, StrictBool, StrictInt, field_validator

from fastobs.arrays import Array, as_finite
from fastobs.channels.base import ChannelSet
from fastobs.errors import InputError
from fastobs.observers.base import Observer
from fastobs.observers.factory import make_observer, observer_class, observer_options
from fastobs.readers import read_array
from fastobs.registry import CHANNELS
from fastobs.settings import Settings, digest_of
from fastobs.study.sources import Source, derived_seed
from fastobs.study.spec import MOST_PAIRS


class Protocol(Settings):
    """The keys of an `observers` item that belong to the study and not to the observer."""

    signal: Any = "estimated"
    start: StrictInt = Field(default=0, ge=0)
    drop_channels: StrictBool = False

    @field_validator("signal")
    @classmethod
    def _check_signal(cls, signal: Any) -> Any:
        is_count = type(signal) is int and 2 <= signal <= MOST_PAIRS
        if not (is_count or isinstance(signal, Path) or str(signal) in ("estimated", "task")):
            raise ValueError(
                'expected "estimated", "task", a number of pairs or a file that exists, '
                f"got {signal!r:.60}"
            )
        return signal


@dataclass(frozen=True)
class Method:
    """A recipe, small enough to send to a worker."""

    name: str
    options: dict[str, Any]
    protocol: Protocol
    signal: Array | None  # a known signal
    needs_training: bool
    digest: str

    @property
    def signal_pairs(self) -> int:
        """The training pairs that the signal is estimated from, if that is set apart; else 0."""
        return self.protocol.signal if isinstance(self.protocol.signal, int) else 0

    def observer(self, seed: int = 0) -> Observer:
        seeds = open_seeds(self.options, observer_options(self.name), seed)
        return make_observer(self.name, **self.options, **seeds)


def open_seeds(options: Mapping[str, Any], takes: Mapping[str, Any], seed: int) -> dict[str, int]:
    """Values for the seed options left unset, which would otherwise be fresh in every run."""
    given = {name.rpartition(".")[2] for name in options}
    names = [name for name in takes if name.rpartition("_")[2] == "seed" and name not in given]
    return {name: derived_seed(seed, name) for name in names}


def with_files(options: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Turn the options that name a file, relative to the study's folder, into full paths."""
    return {
        name: folder / value
        if isinstance(value, str | Path) and Path(value).suffix and (folder / value).is_file()
        else value
        for name, value in options.items()
    }


def with_task(
    options: Mapping[str, Any], takes: Mapping[str, Any], source: Source, name: str
) -> dict[str, Any]:
    """Hand over the source's task where it is required, or asked for with `task = true`."""
    is_ideal = name.rpartition("+")[2] == "ideal" and source.task is not None
    given = {"task": is_ideal or ("task" in takes and takes["task"].is_required()), **options}
    for key in [key for key in given if key.rpartition(".")[2] == "task"]:
        if given[key] is False:
            del given[key]
        elif given[key] is True:
            if source.task is None:
                raise InputError(f"{name} needs a task, and {source.name} is files; set its task")
            given[key] = source.task
    return given


def _outside_code(name: str) -> list[str]:
    """Hashes of the files that define another package's observer, so that an edit is noticed."""
    *views, last = name.split("+")
    classes = [observer_class(last), *map(CHANNELS.load, views)]
    modules = {
        inspect.getmodule(base)
        for cls in classes
        for base in cls.__mro__
        if issubclass(base, Settings) and not base.__module__.startswith("fastobs.")
    }
    files = [Path(file) for module in modules if (file := getattr(module, "__file__", None))]
    return sorted(hashlib.sha256(file.read_bytes()).hexdigest() for file in files if file.is_file())


def _known_signal(signal: Any, source: Source) -> Array | None:
    if isinstance(signal, Path):
        return as_finite(read_array(signal), "signal", source.shape)
    if signal != "task":
        return None
    if source.task is None:
        raise InputError(f'signal = "task" needs a simulated task; give {source.name} a file')
    return source.task.mean_signal()


def make_method(name: str, settings: Mapping[str, Any], source: Source, folder: Path) -> Method:
    """Check an observer's name and options against a source, before any work."""
    options = with_files(settings, folder)
    protocol = Protocol(
        **{key: options.pop(key) for key in Protocol.model_fields if key in options}
    )
    takes = observer_options(name)
    options = with_task(options, takes, source, name)
    try:
        observer = make_observer(name, **options, **open_seeds(options, takes, 0))
    except InputError as error:
        lists = [key for key in options if isinstance(options[key], list) and key in str(error)]
        hint = f"; to try each value, write grid.{lists[0]}" if lists else ""
        raise InputError(f"{error}{hint}") from None
    if protocol.drop_channels and not hasattr(type(observer), "channels"):
        raise InputError(f"{name} has no channels; leave out drop_channels")
    signal = _known_signal(protocol.signal, source)
    decisive = [name, observer.recipe(), _outside_code(name), protocol.recipe(), signal]
    return Method(name, options, protocol, signal, observer.needs_training, digest_of(decisive))


def make_view(item: Mapping[str, Any], source: Source, folder: Path) -> ChannelSet:
    """The channel set that an item of `views` names."""
    options = with_files(item, folder)
    cls: type[ChannelSet] = CHANNELS.load(name := options.pop("name", ""))
    return cls(**with_task(options, cls.option_fields(), source, name))
