"""The base of tasks, channel sets and observers: frozen, validated keyword options."""

import hashlib
import json
import os
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError
from pydantic.fields import FieldInfo

from fastobs.arrays import Array
from fastobs.errors import InputError, unknown_name


def _as_sequence(value: Any) -> Any:
    if isinstance(value, str):
        return value.split(",")
    return value if np.ndim(value) else (value,)


# Lets a tuple option take one value, or "1,2" from the command line.
OneOrMore = BeforeValidator(_as_sequence)


class Settings(BaseModel):
    """Options that are checked once, never change, and can be written down as a recipe."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        arbitrary_types_allowed=True,
        defer_build=True,
    )

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        # pydantic gives each frozen subclass a hash of its fields, which an array cannot have.
        cls.__hash__ = object.__hash__ if cls.__eq__ is object.__eq__ else Settings.__hash__  # type: ignore[method-assign]

    def __init__(self, /, **options: Any) -> None:
        try:
            super().__init__(**options)
        except ValidationError as error:
            raise self._explain(error) from None
        for name, value in options.items():  # pydantic would take true for 1
            if isinstance(value, bool) and not isinstance(self.options()[name], bool):
                raise InputError(f"{name}: expected a number, got {value}")

    @classmethod
    def option_fields(cls) -> dict[str, FieldInfo]:
        """The options, by the names that users give them."""
        return {field.alias or name: field for name, field in cls.model_fields.items()}

    @classmethod
    def _explain(cls, error: ValidationError) -> InputError:
        # A mistyped name comes first: it is also why a required option is missing.
        problem = min(error.errors(), key=lambda item: item["type"] != "extra_forbidden")
        where = str(problem["loc"][0]) if problem["loc"] else ""
        if problem["type"] == "extra_forbidden":
            return unknown_name("option", where, cls.option_fields())
        if problem["type"] == "missing":
            return InputError(f"option {where!r} is required; give it a value")
        if cause := problem.get("ctx", {}).get("error"):
            return InputError(f"{where}: {cause}" if where else str(cause))
        expected = problem["msg"].replace("Input should be", "expected")
        return InputError(f"{where}: {expected}, got {problem['input']!r:.60}")

    def options(self) -> dict[str, Any]:
        """The keyword arguments that make this object."""
        fields = type(self).model_fields
        return {field.alias or name: getattr(self, name) for name, field in fields.items()}

    def recipe(self) -> dict[str, Any]:
        """The options as nested plain data and arrays."""
        return {name: as_recipe(value) for name, value in self.options().items()}

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some options changed."""
        return type(self)(**{**self.options(), **changes})

    def digest(self) -> str:
        """A hash of the recipe."""
        return digest_of(self.recipe())

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self.digest() == other.digest()

    def __hash__(self) -> int:
        return hash(self.digest())


def as_recipe(value: Any) -> Any:
    """Turn settings, at any depth, into plain data and arrays."""
    if isinstance(value, Settings):
        return value.recipe()
    if isinstance(value, Mapping):
        return {key: as_recipe(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_recipe(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def digest_of(recipe: Any) -> str:
    """A SHA-256 hash of plain data and arrays."""

    def hash_array(array: Array) -> list[Any]:
        return [array.shape, array.dtype.str, hashlib.sha256(array.tobytes()).hexdigest()]

    text = json.dumps(recipe, sort_keys=True, default=hash_array)
    return hashlib.sha256(text.encode()).hexdigest()
