"""fastobs roc"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from fastobs import roc
from fastobs.errors import InputError
from fastobs.files import check_writable
from fastobs_cli import options
from fastobs_cli.options import Command
from fastobs_cli.output import print_json, print_result

SCORES = click.Path(exists=True, dir_okay=False, path_type=Path)
FRACTION = click.FloatRange(0, 1, min_open=True, max_open=True)

_COLUMNS = {
    "truth": "truth",
    "reader": "reader or observer",
    "treatment": "treatment or modality",
    "case": "case",
    "cluster": "cluster, patient, scan, subject or phantom",
}


def score_file_options(command: Command) -> Command:
    """Add the options that `roc` and `mrmc` share."""
    shared: list[Callable[[Command], Command]] = [
        click.option("--level", type=FRACTION, default=0.95, help="Confidence. [default: 0.95]"),
        click.option(
            "--interval",
            type=click.Choice(["logit", "wald"]),
            default="logit",
            show_default=True,
            help="The scale of an empirical AUC's interval.",
        ),
        click.option("--reader", "readers", multiple=True, help="Keep this reader. Repeatable."),
        click.option("--treatment", "treatments", multiple=True, help="The same for treatments."),
        *(
            click.option(f"--{name}-column", metavar="HEADER", help=f"[default: {default}]")
            for name, default in _COLUMNS.items()
        ),
        click.option("--present-value", help="The truth that means present. [default: 1]"),
        click.option(
            "-o",
            "--output",
            type=options.OUTPUT,
            help="Also write the scores as .csv, .tsv, .lroc (LABROC) or .imrmc.",
        ),
        options.force_option,
        options.json_option,
    ]
    for option in reversed(shared):
        command = option(command)
    return command


def read(
    path: Path,
    score_column: str | None,
    *,
    readers: tuple[str, ...],
    treatments: tuple[str, ...],
    present_value: str | None,
    **headers: str | None,
) -> roc.Ratings:
    """Read a file as the shared options say."""
    given = {"score": score_column} | {name: headers[f"{name}_column"] for name in _COLUMNS}
    columns = {name: header for name, header in given.items() if header is not None}
    ratings = roc.read_ratings(path, columns=columns, present=present_value)
    for label, names in (("reader", readers), ("treatment", treatments)):
        if names:
            ratings = ratings.select(label, *names)
    return ratings


def _fpf_range(_: click.Context, __: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    try:
        low, high = map(float, text.split(","))
    except ValueError:
        raise click.BadParameter("expected two fractions, such as 0,0.2.") from None
    return low, high


@click.command()
@click.argument("file", type=SCORES)
@click.argument("second", type=SCORES, required=False)
@click.option("--fit", type=click.Choice(["binormal", "proper"]), help="Report a fitted AUC.")
@click.option("--partial", metavar="LOW,HIGH", callback=_fpf_range, help="Area over these FPFs.")
@click.option("--specificity", type=FRACTION, help="Sensitivity at this specificity.")
@click.option("--half-width", type=FRACTION, help="Cases needed for an AUC interval of ± this.")
@click.option("--bootstrap", type=int, metavar="N", help="Add intervals from N resamples.")
@options.seed_option
@click.option("--curve", type=options.OUTPUT, help="Write the ROC curve's points as CSV.")
@click.option("--paired/--unpaired", default=None, help="Whether both sets are of the same cases.")
@click.option(
    "--score-column",
    "score_columns",
    metavar="HEADER",
    multiple=True,
    help="Give two to compare them. [default: score or rating]",
)
@score_file_options
@options.computes
def command(
    file: Path,
    second: Path | None,
    score_columns: tuple[str, ...],
    paired: bool | None,
    curve: Path | None,
    output: Path | None,
    force: bool,
    as_json: bool,
    **rest: Any,
) -> None:
    """Analyse the scores in FILE: CSV or TSV with columns truth and score, LABROC or iMRMC.

    A SECOND file, two score columns or two treatments are compared.
    """
    wanted = (
        "level",
        "interval",
        "fit",
        "partial",
        "specificity",
        "half_width",
        "bootstrap",
        "seed",
    )
    analysis = {name: rest.pop(name) for name in wanted}
    for path in filter(None, (curve, output)):
        check_writable(path, force=force)
    if output:
        roc.check_format(output)
    if curve and output and curve.resolve() == output.resolve():
        raise InputError("--curve and --output name one file; give each its own")

    sets = _sets_of_scores([file, second] if second else [file], score_columns, rest)
    if len(sets) == 1:
        if paired is not None:
            raise InputError("--paired and --unpaired need two sets of scores; give a second file")
        ratings = sets[0][1]
        result = roc.summarize(ratings.scores(), **analysis)
        if curve:
            roc.write_curve(curve, _curve(ratings.scores(), analysis["fit"]), force=force)
        if output:
            roc.write_ratings(output, ratings, force=force)
        print_result(result, as_json=as_json)
        return
    if curve or output:
        raise InputError("--curve and --output take one set of scores; run each set on its own")
    if paired is None:
        paired = _pairing(sets[0][1], sets[1][1], bool(second), len(score_columns))
    _print_comparison(sets, paired, analysis, as_json)


def _sets_of_scores(
    paths: list[Path], score_columns: tuple[str, ...], reading: dict[str, Any]
) -> list[tuple[str, roc.Ratings]]:
    """Name each file, score column or treatment that is to be analysed."""
    sets = []
    for path in paths:
        for column in score_columns or [None]:
            ratings = read(path, column, **reading)
            name = str(path) if len(paths) > 1 else column or ""
            if len(treatments := ratings.names("treatment")) == 2:
                sets += [(each, ratings.select("treatment", each)) for each in treatments]
            else:
                sets.append((name, ratings))
    if len(sets) > 2:
        raise InputError(
            f"that makes {len(sets)} sets of scores, and two can be compared; "
            "choose with --treatment or --score-column, or use fastobs mrmc"
        )
    return sets


def _pairing(first: roc.Ratings, second: roc.Ratings, two_files: bool, columns: int) -> bool:
    """Within one file, rows or case names show the pairing. Across files, names may coincide."""
    if not two_files and columns == 2:
        return True
    if not two_files and "case" in first.labels:
        return not set(first.names("case")).isdisjoint(second.names("case"))
    raise InputError(
        "say whether both sets of scores are of the same cases (--paired) or not (--unpaired)"
    )


def _curve(scores: roc.Scores, fit: str | None) -> roc.Curve:
    if fit:
        return roc.fit(scores.absent, scores.present, fit).curve()
    return roc.curve(scores.absent, scores.present)


def _print_comparison(
    sets: list[tuple[str, roc.Ratings]], paired: bool, analysis: dict[str, Any], as_json: bool
) -> None:
    (first_name, first), (second_name, second) = sets
    comparison = asdict(roc.compare_ratings(first, second, paired=paired, level=analysis["level"]))
    each = [{"name": name} | roc.summarize(ratings.scores(), **analysis) for name, ratings in sets]
    if as_json:
        print_json(comparison | {"sets": each})
        return
    for result in each:
        print_result(result, as_json=False)
        click.echo()
    print_result({"empirical AUCs": f"{first_name} - {second_name}"} | comparison, as_json=False)
