"""Options that several commands share."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from fastobs.errors import InputError
from fastobs_cli.output import progress_bars

Command = Callable[..., None]

INPUT = click.Path(exists=True, path_type=Path)
OUTPUT = click.Path(dir_okay=False, path_type=Path)

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
force_option = click.option("--force", is_flag=True, help="Replace output files that exist.")
seed_option = click.option(
    "--seed",
    type=click.IntRange(0, 2**64 - 1),
    metavar="N",
    help="Random seed. [default: a fresh one, which is recorded]",
)


def computes(command: Command) -> Command:
    """Give a command --threads and --device, and progress bars."""

    @click.option("--threads", type=click.IntRange(1), help="CPU threads. [default: all]")
    @click.option("--device", type=click.Choice(["cpu", "cuda"]), default="cpu", show_default=True)
    @functools.wraps(command)
    def configured(threads: int | None, device: str, **arguments: Any) -> None:
        from fastobs.compute import using

        with using(threads=threads, device=device), progress_bars():
            command(**arguments)

    return configured


class WholeNumbers(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    """Numbers between commas, as in 160,160."""

    name = "numbers"

    def convert(self, value: Any, param: Any, ctx: Any) -> tuple[int, ...]:
        try:
            return tuple(int(part) for part in value.split(","))
        except ValueError:
            self.fail(f"expected whole numbers between commas, got {value!r}.", param, ctx)


def _parse_settings(_ctx: Any, _param: Any, settings: tuple[str, ...]) -> dict[str, Any]:
    import tomllib

    parsed = {}
    for setting in settings:
        name, equals, text = setting.partition("=")
        if not equals:
            raise click.BadParameter(f"expected NAME=VALUE, got {setting!r}.")
        try:
            parsed[name.strip()] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:  # a bare word, such as adam
            parsed[name.strip()] = text
    return parsed


set_option = click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_parse_settings,
    help="Set an option; `fastobs list` shows them. Repeatable.",
)


def plot_option(what: str) -> Callable[[Command], Command]:
    return click.option("--plot", type=OUTPUT, help=f"Draw {what} (.png, .svg or .pdf).")


def check_outputs(*paths: Path | None, plot: Path | None, force: bool) -> None:
    """Refuse, before any work, outputs that could not all be written."""
    from fastobs.files import check_writable

    targets = [check_writable(path, force=force).resolve() for path in (*paths, plot) if path]
    if len(set(targets)) < len(targets):
        raise InputError("two outputs have the same name; give each its own")
    context = click.get_current_context()
    for option in context.command.params:
        given = context.params.get(option.name or "") if option.type is INPUT else None
        if isinstance(given, Path) and given.resolve() in targets:
            raise InputError(f"the output {given} is also an input; give it another name")
    if plot:
        from fastobs.report.figures import figure_format

        figure_format(plot)
