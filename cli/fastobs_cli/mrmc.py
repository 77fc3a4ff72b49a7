"""fastobs mrmc"""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from fastobs import roc
from fastobs.files import check_writable
from fastobs_cli import options
from fastobs_cli.output import print_json, print_result, print_table
from fastobs_cli.roc import SCORES, read, score_file_options


@click.command()
@click.argument("file", type=SCORES)
@click.option(
    "--method",
    type=click.Choice(["or", "u-statistic"], case_sensitive=False),
    default="or",
    show_default=True,
    help="Obuchowski-Rockette-Hillis, or the U-statistic variance, which takes any design.",
)
@click.option(
    "--covariance",
    type=click.Choice(["jackknife", "delong", "unbiased"], case_sensitive=False),
    help="For the method 'or'. [default: jackknife]",
)
@click.option(
    "--fixed",
    type=click.Choice(["readers", "cases"]),
    help="Draw conclusions for these only. [default: both are random samples]",
)
@click.option("--score-column", metavar="HEADER", help="[default: score or rating]")
@score_file_options
@options.computes
def command(
    file: Path,
    score_column: str | None,
    output: Path | None,
    force: bool,
    as_json: bool,
    **rest: Any,
) -> None:
    """Compare the treatments of the reader study in FILE.

    FILE is in iMRMC's format, or CSV or TSV with columns reader, treatment, case, truth and score.
    """
    wanted = ("method", "covariance", "fixed", "level", "interval")
    analysis = {name: rest.pop(name) for name in wanted}
    if output:
        roc.check_format(check_writable(output, force=force))
    ratings = read(file, score_column, **rest)
    result = roc.mrmc(ratings, **analysis)
    if output:
        roc.write_ratings(output, ratings, force=force)
    if as_json:
        only = result.differences[0] if len(result.differences) == 1 else None
        print_json(
            asdict(result) | ({"difference": only.difference, "ci": only.ci} if only else {})
        )
    else:
        _print_tables(result)


def _print_tables(result: roc.Mrmc) -> None:
    names = (
        "method",
        "covariance",
        "fixed",
        "design",
        "level",
        "F",
        "chi2",
        "df1",
        "df2",
        "p",
        "note",
    )
    print_result({name: getattr(result, name) for name in names}, as_json=False)
    treatments = result.treatments
    readers = dict.fromkeys(reader for each in treatments for reader in each.readers)
    tables: list[list[list[Any]]] = [
        [
            ["difference", "auc", "se", "df", "ci", "p"],
            *(
                [f"{d.first} - {d.second}", d.difference, d.se, d.df, d.ci, d.p]
                for d in result.differences
            ),
        ],
        [
            ["treatment", "auc", "se", "df", "ci"],
            *([each.treatment, each.auc, each.se, each.df, each.ci] for each in treatments),
        ],
        [
            ["reader", *(f"auc {each.treatment}" for each in treatments)],
            *([reader, *(each.readers.get(reader) for each in treatments)] for reader in readers),
        ],
    ]
    for table in tables:
        if len(table) > 1:
            click.echo()
            print_table(table)
