"""Run a dose study into a folder: tables, figures and a page."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fastobs.compute.draws import as_seed
from fastobs.files import PathLike
from fastobs.roc.intervals import critical_value
from fastobs.scans.layouts import is_scan_study, load_scan_study
from fastobs.settings import digest_of
from fastobs.study.folder import open_folder
from fastobs.tables import write_table

if TYPE_CHECKING:
    from fastobs.scans.doses import DoseResults

__all__ = ["is_scan_study", "run_scan_study"]

_Table = tuple[list[str], list[list[Any]]]


def run_scan_study(source: PathLike, folder: PathLike, *, force: bool = False) -> Path:
    """Measure LCD_CT's folders, a manifest or a study file, and return the report's path."""
    # Every study's source is looked at by this module, so it stays light until one is its own.
    from fastobs.scans.doses import measure_study
    from fastobs.scans.report import write_report

    study = load_scan_study(source)
    settings = json.loads(json.dumps(study.recipe(), default=str))
    with open_folder(folder, force=force) as output:
        earlier = output.record
        if earlier and earlier.get("settings") != settings and not force:
            output.claim(digest_of(settings), {})  # refuses, and before the work
        seed = as_seed(earlier.get("seed") if study.seed is None else study.seed)
        found = measure_study(study, seed)
        outcome = [round(point.result.snr2, 3) for point in found.points]
        output.claim(digest_of([settings, outcome]), {"seed": seed, "settings": settings})
        for name, (header, rows) in _tables(found, study.level).items():
            write_table(output.path / name, header, rows, force=True)
        return write_report(output.path, study, found, output.record)


def _tables(found: "DoseResults", level: float) -> dict[str, _Table]:
    from fastobs.scans.results import COLUMNS

    place = ["reconstruction", "dose", "roi"]
    return {
        "summary.csv": (
            [*place[:2], *COLUMNS],
            [[point.reconstruction, point.dose, *point.result.row()] for point in found.points],
        ),
        "results.csv": (
            ["task", "observer", "train_pairs", "repeat", "auc", "se", "snr", *place],
            list(_result_rows(found, level)),
        ),
        "comparisons.csv": (
            [
                *("roi", "observer", "dose", "first", "second"),
                *("snr_difference", "low", "high", "paired", "verdict", "scans_to_settle"),
            ],
            [
                [
                    *(*first.task, first.dose, first.reconstruction, second.reconstruction),
                    *(gap.snr, *gap.ci, gap.paired, gap.verdict, repeats),
                ]
                for first, second, gap, repeats in found.comparisons
            ],
        ),
        "dose_savings.csv": (
            [
                *("roi", "observer", "reconstruction", "reference", "reference_dose"),
                *("equal_dose", "saving", "low", "high", "remark"),
            ],
            [
                [*at.task, name, at.reconstruction, at.dose, s.dose, s.saving, *s.ci, s.remark]
                for name, at, s in found.savings
            ],
        ),
    }


def _result_rows(found: "DoseResults", level: float) -> Iterator[list[Any]]:
    """The first columns are those of every study. A split is a repeat, and has no error."""
    for name, dose, result, _ in found.points:
        task = f"{name}, dose {dose:g}, {result.roi}"
        se = (result.ci[1] - result.ci[0]) / (2 * critical_value(level))
        whole = {"auc": result.auc, "se": se, "snr": result.snr}
        for repeat, each in enumerate(result.splits or [whole]):
            measured = [each.get(column) for column in whole]
            yield [task, result.observer, None, repeat, *measured, name, dose, result.roi]
