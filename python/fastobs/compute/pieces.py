"""Helpers for array code that has to run on any device, in bounded memory, and be saved."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

from fastobs.arrays import Array
from fastobs.compute.context import active_backend


def in_pieces(block: Array, share: int = 1) -> Iterator[Array]:
    """Cut a block, which may be far larger if it is resident, to 1/share of the usual size."""
    step = max(1, active_backend().block_pixels // (share * block.shape[1]))
    return (block[start : start + step] for start in range(0, len(block), step))


@dataclass(frozen=True)
class Stored:
    """The base of a family of dataclasses whose fields are plain data and host arrays."""

    def state(self) -> dict[str, Any]:
        return {"kind": type(self).__name__} | {f.name: getattr(self, f.name) for f in fields(self)}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """The member of this family that had this state. A file keeps tuples as lists."""
        kind = {member.__name__: member for member in cls.__subclasses__()}[state["kind"]]
        values = {field.name: state[field.name] for field in fields(kind)}
        return kind(**{key: tuple(v) if isinstance(v, list) else v for key, v in values.items()})

    @cached_property
    def _copies(self) -> dict[tuple[str, str], Array]:
        return {}

    def on_device(self, name: str) -> Array:
        """The array of that name on the active device, where it then stays."""
        backend = active_backend()
        if (backend.name, name) not in self._copies:
            self._copies[backend.name, name] = backend.asarray(getattr(self, name))
        return self._copies[backend.name, name]
