from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fastobs.errors import InputError
from fastobs_cli import options
from fastobs_cli.output import as_text, print_json, print_result, print_table

if TYPE_CHECKING:
    from fastobs.study.results import StudyResult

_MOST_FAILURES_SHOWN = 10


@click.group("study")
def command() -> None:
    """Run a grid of tasks and observers, and write a report."""


@command.command("init")
@click.argument("path", metavar="[FILE]", type=options.OUTPUT, default="study.toml")
@click.option("--from", "preset", metavar="NAME", help="Copy a built-in study instead.")
@options.force_option
def init(path: Path, preset: str | None, force: bool) -> None:
    """Write a commented study file to start from. [default: study.toml]"""
    from fastobs.study.spec import init_study

    init_study(path, preset, force=force)
    click.echo(as_text(path))


def _dry_run(source: str, output: Path | None, seed: int | None, as_json: bool) -> None:
    from fastobs.compute.backend import format_bytes
    from fastobs.study.folder import StudyFolder
    from fastobs.study.runner import plan_for

    folder = StudyFolder(output) if output else None
    plan = plan_for(source, folder, seed)
    saved = {cell.key for cell in plan.cells if folder and folder.cell_path(cell.key).exists()}
    rows: list[dict[str, Any]] = [
        {
            "experiment": number,
            "task": point.setting.name,
            "observer": point.name,
            "train_pairs": point.train_pairs,
            "cells": len(point.cells),
            "saved": sum(cell.key in saved for cell in point.cells),
            "memory": point.cells[0].memory,
        }
        for number, grid in enumerate(plan.grids, 1)
        for point in grid.points
    ]
    if as_json:
        totals = {"cells": len(plan.cells), "saved": len(saved), "memory": plan.memory}
        print_json({**totals, "points": rows})
        return
    shown = [{**row, "memory": format_bytes(row["memory"])} for row in rows]
    print_table([list(rows[0]), *(list(row.values()) for row in shown)])
    click.echo(
        f"{len(plan.cells):,} cells, {len(saved):,} saved. The largest needs about "
        f"{format_bytes(plan.memory)} of memory; images that do not fit are streamed."
    )


def _print_summary(result: "StudyResult") -> None:
    for grid in result.plan.grids:
        rows: list[list[Any]] = [["task", "observer", "train_pairs", "auc", "se", "efficiency"]]
        for point in grid.points:
            if auc := result.estimate(point):
                share = result.estimate(point, "efficiency")
                place = [point.setting.name, point.name, point.train_pairs]
                rows.append([*place, auc.value, auc.se, share and f"{share.value:.3f}"])
        if len(rows) > 1:
            if grid.title:
                click.echo(as_text(grid.title))
            print_table(rows)
            click.echo()
    click.echo(f"report: {as_text(result.report)}")


def _print_failures(failures: list[str]) -> None:
    for message in failures[:_MOST_FAILURES_SHOWN]:
        click.echo(f"fastobs: failed: {as_text(message)}", err=True)
    click.echo(f"fastobs: {len(failures):,} results failed; results.csv lists them", err=True)


@command.command("run")
@click.argument("source", metavar="NAME|FILE|FOLDER")
@click.option("-o", "--output", type=click.Path(path_type=Path), help="The folder to write to.")
@click.option("--dry-run", is_flag=True, help="Show the cells and the memory needed; run nothing.")
@click.option("--scheduler", metavar="ADDRESS", help="Spread the cells over this Dask cluster.")
@options.seed_option
@options.force_option
@options.json_option
@options.computes
def run(
    source: str,
    output: Path | None,
    dry_run: bool,
    scheduler: str | None,
    seed: int | None,
    force: bool,
    as_json: bool,
) -> None:
    """Run a built-in study or a study file. After a stop, the same command goes on.

    A folder or a manifest of scans gives a study of detectability against dose. The exit code is
    1 if some cells failed.
    """
    from fastobs.scans.study import is_scan_study, run_scan_study
    from fastobs.study.spec import study_names

    context = click.get_current_context()
    is_of_scans = source not in study_names() and is_scan_study(source)
    if is_of_scans and (dry_run or scheduler is not None or seed is not None):
        raise InputError(
            "a study of scans takes no --dry-run, --scheduler or --seed; its file can set the seed"
        )
    if dry_run:
        _dry_run(source, output, seed, as_json)
        return
    if output is None:
        raise click.UsageError("Missing option '-o' / '--output'.", context)
    if is_of_scans:
        print_result({"report": str(run_scan_study(source, output, force=force))}, as_json=as_json)
        return
    from fastobs.report.study import run_study

    threads = context.params["threads"]
    result = run_study(source, output, seed=seed, force=force, scheduler=scheduler, threads=threads)
    if as_json:
        counts = {"computed": result.computed, "reused": result.reused}
        found = {"summary": result.summary, "failures": result.failures}
        print_json({"report": str(result.report), "seed": result.plan.seed, **counts, **found})
    else:
        _print_summary(result)
    if result.failures:
        _print_failures(result.failure_messages())
        context.exit(1)
