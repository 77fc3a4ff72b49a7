"""The entry point: finds the command, and turns a user's mistake into one line."""

import importlib
import signal
import sys
from typing import NoReturn

import click

from fastobs.errors import InputError, unknown_name
from fastobs.version import __version__

# Each name is a module here with a `command`. It is imported only to run, so --help stays quick.
COMMANDS = {
    "detect": "Measure detectability in your own scans.",
    "simulate": "Write a task's images to an HDF5 file.",
    "train": "Fit an observer to images and save it.",
    "evaluate": "Measure a saved observer on images that it has not seen.",
    "roc": "Analyse a file of scores: AUC, intervals, fits, comparisons.",
    "mrmc": "Analyse a multi-reader multi-case study.",
    "study": "Run a grid of tasks and observers, and write a report.",
    "list": "Show the tasks, observers and studies, with their options.",
}


class LazyCommands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in COMMANDS:
            raise unknown_name("command", cmd_name, COMMANDS)
        command: click.Command = importlib.import_module(f"fastobs_cli.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group(cls=LazyCommands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="fastobs")
def cli() -> None:
    """Measure image quality by how well a model observer detects a signal."""


def _fail(message: str, code: int = 2) -> NoReturn:
    printable = "".join(letter if letter.isprintable() else " " for letter in message)
    click.echo(f"fastobs: error: {printable}", err=True)
    sys.exit(code)


def run(arguments: list[str] | None = None) -> None:
    """Run one command line. A mistake prints one line and exits with code 2."""
    try:
        code = cli.main(arguments, prog_name="fastobs", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(2)
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "fastobs"
        _fail(f"{error.format_message()} See '{command} --help'.")
    except (InputError, OSError) as error:
        _fail(str(error))
    except MemoryError:
        _fail("out of memory; use fewer or smaller images")
    except click.Abort:
        _fail("interrupted", code=130)
    if code:
        sys.exit(code)


def main() -> None:
    # A batch system's SIGTERM then removes partial files, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    run()
