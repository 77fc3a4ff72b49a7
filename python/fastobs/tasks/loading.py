"""Tasks from presets, TOML files and stored recipes."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import PlainValidator

from fastobs.arrays import Array
from fastobs.compute import Draws
from fastobs.errors import InputError, unknown_name
from fastobs.files import PathLike, read_toml
from fastobs.named import from_folder, is_stored, named_file
from fastobs.registry import Table
from fastobs.tasks.base import Task
from fastobs.tasks.kept import Kept
from fastobs.tasks.signal_task import PARTS, as_table, kind_of

TASK_KINDS = Table(
    "kind of task",
    "fastobs.tasks",
    {
        "signal": "fastobs.tasks.signal_task:SignalTask",
        "texture": "fastobs.tasks.texture:TextureTask",
    },
)

_PRESETS = Path(__file__).with_name("presets")


def task_names() -> list[str]:
    return sorted(path.stem for path in _PRESETS.glob("*.toml"))


def _names_kind(dotted: str, value: Any) -> bool:
    role, _, rest = dotted.partition(".")
    table = {rest: value} if rest else as_table(value)
    return role in PARTS and isinstance(table, Mapping) and "kind" in table


def _merged(
    base: Mapping[str, Any], changes: Mapping[str, Any], *, top: bool = True
) -> dict[str, Any]:
    """Apply changes, given as tables or dotted names. A part of another kind starts afresh."""
    merged = Kept(base, base.live) if isinstance(base, Kept) else dict(base)
    # Kinds come first, so that none wipes out the options that were given before it.
    for dotted, value in sorted(changes.items(), key=lambda change: not _names_kind(*change)):
        name, _, rest = dotted.partition(".")
        old, new = merged.get(name, {}), {rest: value} if rest else value
        if is_part := top and name in PARTS:
            old, new = as_table(old), as_table(new)
        if name == "processing" and not isinstance(old, Mapping) and isinstance(new, Mapping):
            old = {} if old in (None, "none") else {"function": old}
        if isinstance(old, Mapping) and isinstance(new, Mapping) and not isinstance(new, Kept):
            other_kind = is_part and "kind" in new and new["kind"] != kind_of(name, old)
            new = _merged({} if other_kind else old, new, top=False)
        merged[name] = new
    return merged


def _recipe(source: PathLike | Mapping[str, Any] | Task) -> dict[str, Any]:
    if isinstance(source, Task):
        source = source.recipe()
    if isinstance(source, Kept) and isinstance(source.live, _TaskWithoutCode):
        raise source.live.needs()  # its options were never checked, and might name code
    if isinstance(source, Mapping):
        recipe = dict(source)
    elif isinstance(source, str | os.PathLike):
        path = _PRESETS / f"{source}.toml" if source in task_names() else named_file(source)
        if not path.suffix and not path.is_file():
            raise unknown_name("task", str(source), task_names())
        recipe = {"name": path.stem, **from_folder(read_toml(path), path.parent)}
    else:
        raise InputError(f"expected a task's name or a TOML file, got {source!r:.60}")
    if (base := recipe.pop("base", None)) is None:
        return recipe
    if base not in task_names():
        raise unknown_name("base task", str(base), task_names())
    return _merged({**_recipe(base), "description": ""}, recipe)


class _TaskWithoutCode(Task):
    """A stored task that uses a class which this Python does not have."""

    stored: dict[str, Any]
    missing: str

    def recipe(self) -> dict[str, Any]:
        return Kept(self.stored, self)

    def render(self, draws: Draws, *, noise: bool = True) -> Array:
        raise self.needs()

    def needs(self) -> InputError:
        return InputError(
            f"the task {self.name!r} needs the {self.missing}, which is not installed; "
            "install its package, or make the task again in the script that defines it"
        )


def _missing_kind(recipe: Mapping[str, Any]) -> str | None:
    tables = [(TASK_KINDS, recipe), *((PARTS[role], recipe.get(role)) for role in PARTS)]
    for table, options in tables:
        if isinstance(options, Mapping) and "kind" in options and str(options["kind"]) not in table:
            return f"{table.kind} {options['kind']!r:.60}"
    return None


def load_task(
    source: PathLike | Mapping[str, Any] | Task, changes: Mapping[str, Any] | None = None
) -> Task:
    """Return a preset, or the task of a TOML file or a recipe.

    `changes` replaces parameters by their dotted names, as in ``{"noise.sd": 10}``.
    """
    if isinstance(source, Task) and not changes:
        return source
    recipe = _merged(_recipe(source), changes or {})
    if is_stored() and (missing := _missing_kind(recipe)):
        labels = {key: recipe[key] for key in ("name", "description", "shape") if key in recipe}
        return _TaskWithoutCode(**labels, stored=recipe, missing=missing)
    task: Task = TASK_KINDS.load(recipe.pop("kind", "signal"))(**recipe)
    return task


# An option that takes a task, a preset's name or a TOML file.
TaskOption = Annotated[Task, PlainValidator(lambda source: load_task(source))]
