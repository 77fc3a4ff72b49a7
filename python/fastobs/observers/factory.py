"""Observers by name, and from files."""

import functools
from typing import Any

from pydantic.fields import FieldInfo

from fastobs.errors import located, unknown_name
from fastobs.files import PathLike
from fastobs.images.roi import Roi
from fastobs.observers.base import Fitted, Observer
from fastobs.observers.seen import SeenImages
from fastobs.registry import CHANNELS, OBSERVERS


def observer_names() -> list[str]:
    """Every name but the pairs "CHANNELS+OBSERVER"."""
    derived = [f"cho-{name}" for name in CHANNELS.names() if name != "given"]
    return list(dict.fromkeys(OBSERVERS.names() + derived))


@functools.cache
def observer_class(name: str) -> type[Observer]:
    if name in OBSERVERS:
        cls: type[Observer] = OBSERVERS.load(name)
        return cls
    if name not in observer_names():
        raise unknown_name("observer", name, observer_names())
    from fastobs.observers.cho import ChannelizedHotelling

    channel_set = CHANNELS.load(name.removeprefix("cho-"))
    namespace = {"__module__": __name__, "__doc__": channel_set.__doc__}
    return type(f"{channel_set.__name__}Cho", (ChannelizedHotelling, channel_set), namespace)


def observer_options(name: str) -> dict[str, FieldInfo]:
    """The options that `make_observer(name)` takes."""
    channels, plus, rest = name.partition("+")
    if plus:
        return {**observer_options(rest), **CHANNELS.load(channels).option_fields()}
    return observer_class(name).option_fields()


def make_observer(name: str, /, **options: Any) -> Observer:
    """Return a new observer. `fastobs list` shows the names and their options."""
    if "+" in name:
        from fastobs.observers.channelized import make_channelized

        return make_channelized(name, options)
    cls = observer_class(name)
    with located(name):
        return cls(**options)


def load_observer(path: PathLike) -> Observer:
    """Read what `Observer.save` wrote. No code in the file is run."""
    from fastobs.storage import open_hdf5, read_contents

    with open_hdf5(path) as file:
        saved = read_contents(file, "model")
        roi = saved["roi"] and Roi(tuple(saved["roi"]["center"]), tuple(saved["roi"]["size"]))
        shape, seen = tuple(saved["image_shape"]), SeenImages(**saved["seen"])
        fitted = Fitted(shape, saved["state"], saved["details"], seen, roi)
        return make_observer(saved["observer"], **saved["options"]).restore(fitted)
