from collections.abc import Iterator
from typing import Any

import click

import fastobs as fo
from fastobs.errors import unknown_name
from fastobs.observers.factory import observer_class, observer_names
from fastobs.registry import CHANNELS
from fastobs.settings import Settings
from fastobs.study.spec import study_descriptions
from fastobs.tasks.loading import task_names
from fastobs_cli import options
from fastobs_cli.output import as_text, print_json, print_table

Entry = dict[str, Any]


def _dotted(recipe: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in recipe.items():
        if isinstance(value, dict):
            yield from _dotted(value, f"{prefix}{name}.")
        elif value is not None and prefix + name not in ("name", "description", "kind"):
            yield prefix + name, value


def _task(name: str) -> Entry:
    task = fo.load_task(name)
    values = {key: {"default": value} for key, value in _dotted(task.recipe())}
    return {"description": task.description, "options": values}


def _class(cls: type[Settings]) -> Entry:
    values = {
        name: {
            "default": "required" if field.is_required() else field.default,
            "description": field.description,
        }
        for name, field in cls.option_fields().items()
    }
    return {"description": (cls.__doc__ or "").strip().partition("\n")[0], "options": values}


def _sections() -> dict[str, dict[str, Entry]]:
    return {
        "tasks": {name: _task(name) for name in task_names()},
        "observers": {name: _class(observer_class(name)) for name in observer_names()},
        "channels": {name: _class(CHANNELS.load(name)) for name in CHANNELS.names()},
        "studies": {
            name: {"description": description, "options": {}}
            for name, description in study_descriptions().items()
        },
    }


def _print_entry(name: str, entry: Entry) -> None:
    click.echo(f"  {as_text(name)}: {as_text(entry['description'])}")
    rows = [
        ("   ", key, _default_text(option["default"]), option.get("description"))
        for key, option in entry["options"].items()
    ]
    print_table(rows)


def _default_text(value: Any) -> str:
    return "-" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


@click.command("list")
@click.argument("name", required=False)
@options.json_option
def command(name: str | None, as_json: bool) -> None:
    """Show the tasks, observers, channel sets and studies, or only NAME: one of them, or a kind.

    Any channel set goes in front of any observer as CHANNELS+OBSERVER, such as pls+cqo.
    """
    sections = _sections()
    if name:
        known = [*sections, *(key for entries in sections.values() for key in entries)]
        if name not in known:
            raise unknown_name("name", name, known)
        sections = {
            title: entries if name == title else {name: entries[name]}
            for title, entries in sections.items()
            if name == title or name in entries
        }
    if as_json:
        print_json(sections)
        return
    for title, entries in sections.items():
        click.echo(title.capitalize())
        for key, entry in entries.items():
            _print_entry(key, entry)
