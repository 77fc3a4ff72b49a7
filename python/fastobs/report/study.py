"""From a study file to a folder of results, with its report."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from fastobs.compute import serial_blas, using
from fastobs.errors import InputError
from fastobs.files import PathLike
from fastobs.progress import track
from fastobs.report import study_pictures
from fastobs.report.figures import roc_curves
from fastobs.report.page import Page
from fastobs.report.study_charts import study_charts
from fastobs.study.cluster import Scheduler
from fastobs.study.folder import StudyFolder, open_folder
from fastobs.study.plan import Grid, Point, Setting
from fastobs.study.results import StudyResult
from fastobs.study.runner import plan_for, run_cells
from fastobs.study.spec import StudySource
from fastobs.study.statistics import Estimate

_MOST_SETTINGS_DRAWN = 4
_MOST_METHODS_DRAWN = 10
_MOST_OPEN_ROWS = 25


def _spread(items: Sequence[Any], most: int) -> list[Any]:
    """At most so many items, evenly from the first to the last."""
    places = np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)
    return [items[place] for place in places]


def _interval(estimate: Estimate, sign: str = "") -> str | None:
    return estimate.ci and f"{estimate.ci[0]:{sign}z.3f} to {estimate.ci[1]:{sign}z.3f}"


def _protocol(grid: Grid) -> str:
    """What the numbers of an experiment rest on."""
    experiment, cells = grid.experiment, [point.cells[0] for point in grid.points]
    if experiment.test_pairs:
        sentences = [f"Each AUC comes from {experiment.test_pairs:,} test pairs."]
    else:
        sentences = ["Each AUC is exact, with no test images: for a template, Φ(SNR/√2)."]
    if held_out := max(cell.uses_validation * cell.validation_pairs for cell in cells):
        sentences.append(f"A further {held_out:,} validation pairs come on top of a training size.")
    if any(cell.total_pairs > cell.train_pairs for cell in cells):
        sentences.append("“All pairs” counts every pair that an observer was given.")
    elif any(cell.train_pairs for cell in cells):
        sentences.append("Every image that an observer saw counts toward its training size.")
    if any(cell.source.pairs for cell in cells):
        sentences.append("Repeats split the same images anew, and the intervals allow for that.")
    if any(len(point.cells) == 1 and point.train_pairs for point in grid.points):
        sentences.append("With one repeat, an interval leaves out the luck of training.")
    return " ".join(sentences)


class _Section:
    """One experiment's part of the page."""

    def __init__(self, page: Page, result: StudyResult, grid: Grid) -> None:
        self.page, self.result, self.grid = page, result, grid
        self.settings: list[Setting] = _spread(grid.settings, _MOST_SETTINGS_DRAWN)

    def figure(self, name: str, figure: Figure | None, caption: str) -> None:
        if figure is not None:
            self.page.figure(f"{self.grid.title[:40]} {name}", figure, caption)

    def table(self, header: list[str], rows: list[list[Any]], caption: str) -> None:
        """Without the columns that are empty."""
        kept = [i for i in range(len(header)) if any(row[i] is not None for row in rows)]
        if kept:
            cells = [[row[i] for i in kept] for row in rows]
            caption += f" ({len(rows):,} rows)" * (folded := len(rows) > _MOST_OPEN_ROWS)
            self.page.table([header[i] for i in kept], cells, caption, folded=folded)

    def images(self) -> None:
        plan, show = self.result.plan, self.grid.experiment.show
        if "samples" in show:
            figure = study_pictures.samples(plan, self.settings)
            self.figure("samples", figure, "Sample images, each row on one grey scale.")
        if "parts" in show:
            caption = "How an image is made. Each part is on its own grey scale."
            self.figure("parts", study_pictures.parts(plan, self.settings), caption)
        if self.grid.experiment.views:
            try:
                figure = study_pictures.views(plan, self.grid, self.settings)
                self.figure("views", figure, "Channel outputs of the sample images, row by row.")
            except InputError as error:
                self.page.text(f"The views could not be drawn: {error}", warning=True)

    def charts(self) -> None:
        captions = {
            "auc": "AUC",
            "efficiency": "The template's true SNR² over the exact Hotelling's",
        }
        for measure, caption in captions.items():
            if measure in self.grid.experiment.show:
                for figure in study_charts(self.result, self.grid, measure):
                    self.figure(measure, figure, f"{caption}; bars are one standard error.")

    def estimates(self) -> None:
        rows = []
        for point in self.grid.points:
            if auc := self.result.estimate(point):
                cell, bound = point.cells[0], point.setting.source.bound
                total = cell.total_pairs if cell.total_pairs > cell.train_pairs else None
                others = [self.result.estimate(point, m) for m in ("fitted_auc", "efficiency")]
                rows.append(
                    [
                        *(point.setting.name, point.name, point.train_pairs or None, total),
                        *(auc.value, _interval(auc), auc.basis),
                        *(each and each.value for each in others),
                        bound and bound[1],
                    ]
                )
        header = ["Task", "Observer", "Training pairs", "All pairs", "AUC", "95% interval"]
        self.table([*header, "From", "Fitted AUC", "Efficiency", "Bound"], rows, "AUC")

    def comparisons(self) -> None:
        rows = [
            [
                *(point.setting.name, point.name, point.train_pairs or None),
                other.name if other.setting is point.setting else other.setting.name,
                *(f"{found.value:+z.4f}", _interval(found, "+")),
                None if found.p is None else f"{found.p:.3f}" if found.p >= 1e-3 else "< 0.001",
                found.basis,
            ]
            for point, other, found in self.result.differences[self.grid]
        ]
        header = ["Task", "Observer", "Training pairs", "Minus", "Difference", "95% interval"]
        caption = "Paired differences in AUC; p is not adjusted for the number of comparisons"
        self.table([*header, "p", "From"], rows, caption)

    def dropped_channels(self) -> None:
        for point in self.grid.points:
            outcome = self.result.outcomes[point.cells[0].key]
            aucs = enumerate(outcome.get("aucs_without", ()), 1)
            rows = [[number, auc, f"{auc - outcome['auc']:+z.4f}"] for number, auc in aucs]
            caption = (
                f"Dropping one channel of {point.name} on {point.setting.name}, "
                f"{point.train_pairs:,} pairs, first repeat"
            )
            self.table(["Without channel", "AUC", "Change"], rows, caption)

    def observers(self, setting: Setting) -> None:
        """Pictures of each method's first repeat, at its largest training size."""
        show, result = self.grid.experiment.show, self.result
        own = [point for point in self.grid.points if point.setting is setting]
        largest = {p.name: p for p in sorted(own, key=lambda point: not point.train_pairs)}
        points: list[Point] = _spread(list(largest.values()), _MOST_METHODS_DRAWN)
        where = f"on {setting.name}: the first repeat, at each observer's largest training size"
        if "roc" in show and self.grid.experiment.test_pairs:
            done = [p for p in points if "error" not in result.outcomes[p.cells[0].key]]
            scores = {p.name: result.cell_scores(p.cells[0].key) for p in done}
            figure = roc_curves(scores) if scores else None
            self.figure(f"roc {setting.name}", figure, f"ROC curves {where}.")
        if "channels" in show:
            caption = f"Templates and channels {where}. Red is positive; each has its own scale."
            self.figure(
                f"channels {setting.name}", study_pictures.channels(result, points), caption
            )
        if "reconstructions" in show:
            figure = study_pictures.reconstructions(result, setting, points)
            caption = "An image g, and W Wᵀg for the channels W. Each is on its own grey scale."
            self.figure(f"reconstructions {setting.name}", figure, caption)

    def write(self) -> None:
        self.page.heading(self.grid.title or "Results")
        self.page.text(self.grid.experiment.text)
        self.images()
        if self.grid.points:
            self.page.text(_protocol(self.grid))
            self.charts()
            self.estimates()
            self.comparisons()
            for setting in self.settings:
                self.observers(setting)
            self.dropped_channels()


def _write_report(result: StudyResult) -> None:
    study = result.plan.study
    page = Page(study.title, result.store.path)
    page.text(study.description)
    if failures := result.failure_messages():
        text = f"{len(failures):,} of {len(result.rows):,} results failed, and are left out below."
        page.text(f"{text} The same command tries them again.", warning=True)
        rows = [[message] for message in failures]
        page.table(["Cell and cause"], rows, "Failures", folded=len(rows) > _MOST_OPEN_ROWS)
    with track("Drawing the report", len(result.plan.grids)) as advance:
        for grid in result.plan.grids:
            _Section(page, result, grid).write()
            advance(1)
    page.heading("Record")
    versions = ", ".join(map(" ".join, result.store.record["versions"].items()))
    page.text(f"Seed {result.plan.seed}. {versions}.")
    page.code(json.dumps(study.settings, indent=2, default=str, ensure_ascii=False), "Settings")
    page.save()


def run_study(
    source: StudySource,
    folder: PathLike,
    *,
    seed: int | None = None,
    force: bool = False,
    scheduler: Scheduler | None = None,
    threads: int | None = None,
    device: str | None = None,
) -> StudyResult:
    """Run a built-in study, a TOML file or a dictionary of its keys, and write its report.

    Cells that `folder` already holds are not run again. `force` lets a changed study replace the
    folder's results. `scheduler` is a Dask client or address; `threads` then counts per worker.
    """
    with using(threads=threads, device=device):
        plan = plan_for(source, StudyFolder(folder), seed)  # a mistake leaves no folder behind
        with open_folder(folder, force=force) as store:
            result = run_cells(plan, store, scheduler, threads)
            with serial_blas():
                result.write_tables()
            _write_report(result)
    return result
