"""What commands print: results on stdout, progress on stderr."""

import json
import math
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import click

from fastobs.progress import Advance, reporting_to


def _finite(value: Any) -> Any:
    """JSON has no infinity or NaN, so they become null."""
    if isinstance(value, Mapping):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def as_text(value: Any) -> str:
    """Format one value for a person to read."""
    if isinstance(value, float):
        return f"{value:.4f}" if 1e-3 <= abs(value) < 1e4 else f"{value:.4g}"
    if isinstance(value, Mapping):
        return ", ".join(f"{key}={as_text(item)}" for key, item in value.items())
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(as_text, value))}]"
    text = "" if value is None else str(value)
    return text if text.isprintable() else repr(text)


def print_json(result: Mapping[str, Any]) -> None:
    click.echo(json.dumps(_finite(result), indent=2))


def print_table(rows: Iterable[Sequence[Any]]) -> None:
    """Print rows in aligned columns."""
    cells = [[as_text(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())


def print_result(result: Mapping[str, Any], *, as_json: bool) -> None:
    """Print a result as JSON, or as one line for each entry that has a value."""
    if as_json:
        print_json(result)
    else:
        print_table(entry for entry in result.items() if as_text(entry[1]) not in ("", "[]"))


@contextmanager
def progress_bars() -> Iterator[None]:
    """Draw the library's progress on stderr, if that is a terminal."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    bars = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)

    @contextmanager
    def listen(label: str, total: float | None) -> Iterator[Advance]:
        bars.start()
        bar = bars.add_task(escape(label), total=total)
        try:
            yield lambda amount: bars.advance(bar, amount)
        finally:
            bars.remove_task(bar)
            if not bars.tasks:
                bars.stop()

    with reporting_to(listen):
        yield
