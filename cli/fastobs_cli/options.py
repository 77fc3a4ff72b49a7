"""Options that several commands share."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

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
