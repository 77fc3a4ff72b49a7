"""Tasks from presets, TOML files and stored recipes."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import PlainValidator

from fastobs.errors import InputError, unknown_name
from fastobs.files import PathLike, read_toml
from fastobs.named import from_folder, named_file
from fastobs.registry import Table
from fastobs.tasks.base import Task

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


def _merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Apply changes, given as tables or dotted names. A table of another kind starts afresh."""
    merged = dict(base)
    for dotted, value in changes.items():
        name, _, rest = dotted.partition(".")
        old, new = merged.get(name, {}), {rest: value} if rest else value
        if isinstance(old, Mapping) and isinstance(new, Mapping):
            other_kind = "kind" in new and new["kind"] != old.get("kind")
            new = _merged({} if other_kind else old, new)
        merged[name] = new
    return merged


def _recipe(source: PathLike | Mapping[str, Any] | Task) -> dict[str, Any]:
    if isinstance(source, Task):
        return source.recipe()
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


def load_task(
    source: PathLike | Mapping[str, Any] | Task, changes: Mapping[str, Any] | None = None
) -> Task:
    """Return a preset, or the task of a TOML file or a recipe.

    `changes` replaces parameters by their dotted names, as in ``{"noise.sd": 10}``.
    """
    if isinstance(source, Task) and not changes:
        return source
    recipe = _merged(_recipe(source), changes or {})
    task: Task = TASK_KINDS.load(recipe.pop("kind", "signal"))(**recipe)
    return task


# An option that takes a task, a preset's name or a TOML file.
TaskOption = Annotated[Task, PlainValidator(lambda source: load_task(source))]
