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
from fastobs.named import from_folder, named_file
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
        is_file = isinstance(signal, str | Path) and Path(signal).suffix
        if not (is_count or is_file or str(signal) in ("estimated", "task")):
            raise ValueError(
                f'expected "estimated", "task", a number of pairs or a file, got {signal!r:.60}'
            )
        return signal


@dataclass(frozen=True)
class Method:
    """A recipe, small enough to send to a worker."""

    name: str
    options: dict[str, Any]
    protocol: Protocol
    needs_training: bool
    digest: str

    @property
    def signal_pairs(self) -> int:
        """The training pairs that the signal is estimated from, if that is set apart; else 0."""
        return self.protocol.signal if isinstance(self.protocol.signal, int) else 0

    def observer(self, source: Source, seed: int = 0) -> Observer:
        return _observer(self.name, self.options, source, seed)


def _with_task(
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


def _observer(name: str, options: Mapping[str, Any], source: Source, seed: int) -> Observer:
    takes, given = observer_options(name), {key.rpartition(".")[2] for key in options}
    # Left unset, these would be fresh in every run.
    unset = [key for key in takes if key.rpartition("_")[2] == "seed" and key not in given]
    seeds = {key: derived_seed(seed, key) for key in unset}
    return make_observer(name, **_with_task(options, takes, source, name), **seeds)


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


def known_signal(signal: Any, source: Source) -> Array | None:
    """The image that a protocol's `signal` stands for, unless it is to be estimated."""
    if signal == "estimated" or isinstance(signal, int):
        return None
    if signal != "task":
        return as_finite(read_array(named_file(signal)), "signal", source.shape)
    if source.task is None:
        raise InputError(f'signal = "task" needs a simulated task; give {source.name} a file')
    return source.task.mean_signal()


def make_method(name: str, settings: Mapping[str, Any], source: Source, folder: Path) -> Method:
    """Check an observer's name and options against a source, before any work."""
    options = from_folder(settings, folder)
    protocol = Protocol(
        **{key: options.pop(key) for key in Protocol.model_fields if key in options}
    )
    try:
        observer = _observer(name, options, source, 0)
    except InputError as error:
        lists = [key for key in options if isinstance(options[key], list) and key in str(error)]
        hint = f"; to try each value, write grid.{lists[0]}" if lists else ""
        raise InputError(f"{error}{hint}") from None
    if protocol.drop_channels and not hasattr(type(observer), "channels"):
        raise InputError(f"{name} has no channels; leave out drop_channels")
    signal = known_signal(protocol.signal, source)
    decisive = [name, observer.recipe(), _outside_code(name), protocol.recipe(), signal]
    return Method(name, options, protocol, observer.needs_training, digest_of(decisive))


def make_view(item: Mapping[str, Any], source: Source, folder: Path) -> ChannelSet:
    """The channel set that an item of `views` names."""
    options = from_folder(item, folder)
    cls: type[ChannelSet] = CHANNELS.load(name := options.pop("name", ""))
    return cls(**_with_task(options, cls.option_fields(), source, name))
