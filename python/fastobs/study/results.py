"""What a study found, as rows and as tables on disk."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from fastobs import roc
from fastobs.arrays import Array
from fastobs.errors import InputError
from fastobs.images.groups import groups_of
from fastobs.study.cells import Cell, Outcome
from fastobs.study.folder import StudyFolder
from fastobs.study.plan import Grid, Plan, Point, value_text
from fastobs.study.statistics import (
    LEVEL,
    Estimate,
    at_least_test_error,
    comparable_pairs,
    over_repeats,
)
from fastobs.tables import write_table

Row = dict[str, Any]

_MEASURES = ("snr", "fitted_auc", "fitted_se", "efficiency", "exact_snr", "exact_auc")
_ONE_TRAINING = "test set only"


def _columns(values: Mapping[str, Any], prefix: str) -> Row:
    """Swept values as columns. The prefix keeps them apart from the fixed columns."""
    return {
        f"{prefix}.{name}": value if type(value) in (int, float) else value_text(value)
        for name, value in values.items()
    }


def _place(grid: Grid, point: Point) -> Row:
    return {
        "experiment": grid.title,
        **_columns(point.setting.sweep, "task"),
        **_columns(point.grid, "observer"),
    }


def _identity(point: Point) -> Row:
    name = point.setting.source.name
    return {"task": name, "observer": point.label, "train_pairs": point.train_pairs}


def _sizes(cell: Cell) -> Row:
    return {
        "validation_pairs": cell.uses_validation * cell.validation_pairs,
        "total_pairs": cell.total_pairs,
        "test_pairs": cell.test_pairs,
    }


def _uncertain(name: str, estimate: Estimate) -> Row:
    low, high = estimate.ci or (None, None)
    return {name: estimate.value, "se": estimate.se, "ci_low": low, "ci_high": high}


@dataclass(frozen=True)
class StudyResult:
    """`rows`, `summary` and `comparisons` are lists of dictionaries, as in the CSV files."""

    plan: Plan = field(repr=False)
    store: StudyFolder = field(repr=False)
    outcomes: Mapping[str, Outcome] = field(repr=False)  # by the cell's key, without arrays
    computed: int  # cells that this run finished
    reused: int

    @property
    def report(self) -> Path:
        return self.store.path / "report.html"

    def saved(self, cell: Cell) -> Outcome:
        """A cell's outcome with its arrays; empty if it failed."""
        return self.store.load(cell.key) or {}

    def scores(self, row: Mapping[str, Any]) -> tuple[Array, Array]:
        """The absent and present test scores of one of `rows`."""
        return self.cell_scores(Path(row["cell"] or "failed").stem)

    def cell_scores(self, key: str) -> tuple[Array, Array]:
        saved = self.store.load(key) or {}
        if "absent_scores" not in saved:
            raise InputError("this row has no scores; take one of `rows` that has test images")
        return saved["absent_scores"], saved["present_scores"]

    def _values(self, point: Point, measure: str) -> dict[int, float]:
        values = (self.outcomes[cell.key].get(measure) for cell in point.cells)
        return {repeat: value for repeat, value in enumerate(values) if value is not None}

    def estimate(self, point: Point, measure: str = "auc") -> Estimate | None:
        """A measure's mean over the repeats that have it."""
        if not (values := self._values(point, measure)):
            return None
        cell = point.cells[next(iter(values))]
        estimate = over_repeats(list(values.values()), cell.source.overlap(cell.test_pairs))
        if measure != "auc":
            return estimate
        if not cell.test_pairs:
            return estimate if cell.train_pairs else Estimate(estimate.value, None, None, "exact")
        if estimate.ci:
            return at_least_test_error(estimate, list(self._values(point, "se").values()))
        outcome = self.outcomes[cell.key]
        return Estimate(estimate.value, outcome["se"], tuple(outcome["ci"]), _ONE_TRAINING)

    def difference(self, point: Point, other: Point) -> Estimate | None:
        """The first AUC minus the second, paired by repeat; for one repeat, by test image."""
        own, theirs = self._values(point, "auc"), self._values(other, "auc")
        cell, rival = point.cells[0], other.cells[0]
        is_exact = not cell.test_pairs and not (cell.train_pairs or rival.train_pairs)
        if not (cell.test_pairs or rival.train_pairs) and theirs:
            theirs = dict.fromkeys(own, theirs[0])  # an exact value holds for every repeat
        if not (repeats := sorted(own.keys() & theirs.keys())):
            return None
        overlap = cell.source.overlap(cell.test_pairs)
        estimate = over_repeats([own[i] - theirs[i] for i in repeats], overlap)
        if is_exact:
            return Estimate(estimate.value, None, None, "exact")
        if len(repeats) > 1 or not cell.test_pairs:
            return estimate
        cell, rival = point.cells[repeats[0]], other.cells[repeats[0]]
        first, second = (self.cell_scores(each.key) for each in (cell, rival))
        test = cell.source.split(cell.seed, cell.validation_pairs, cell.test_pairs).test
        found = roc.compare(first, second, paired=True, level=LEVEL, clusters=groups_of(*test))
        return Estimate(found.difference, found.se, found.ci, _ONE_TRAINING, found.p)

    def _points(self) -> Iterator[tuple[Grid, Point]]:
        return ((grid, point) for grid in self.plan.grids for point in grid.points)

    @cached_property
    def rows(self) -> list[Row]:
        """One for each training of each observer."""
        rows = []
        for grid, point in self._points():
            for repeat, cell in enumerate(point.cells):
                outcome = self.outcomes[cell.key]
                failed = "error" in outcome
                rows.append(
                    {
                        **_identity(point),
                        "repeat": repeat,
                        **{name: outcome.get(name) for name in ("auc", "se", *_MEASURES)},
                        **_sizes(cell),
                        "details": None if failed else json.dumps(outcome["details"], default=str),
                        "cell": None if failed else f"cells/{cell.key}.h5",
                        "error": outcome.get("error"),
                        **_place(grid, point),
                    }
                )
        return rows

    @property
    def failures(self) -> list[Row]:
        return [row for row in self.rows if row["error"]]

    def failure_messages(self) -> list[str]:
        return [
            f"{point.name} on {point.setting.name}, {point.train_pairs:,} pairs, "
            f"repeat {repeat}: {error}"
            for _, point in self._points()
            for repeat, cell in enumerate(point.cells)
            if (error := self.outcomes[cell.key].get("error"))
        ]

    @cached_property
    def summary(self) -> list[Row]:
        """One for each point: the means over its repeats."""
        rows = []
        for grid, point in self._points():
            if auc := self.estimate(point):
                fitted, share = (self.estimate(point, m) for m in ("fitted_auc", "efficiency"))
                bound = point.setting.source.bound
                rows.append(
                    {
                        **_identity(point),
                        **_uncertain("auc", auc),
                        "basis": auc.basis,
                        "fitted_auc": fitted and fitted.value,
                        "efficiency": share and share.value,
                        "efficiency_se": share and share.se,
                        "bound": bound and bound[1],
                        **_sizes(point.cells[0]),
                        **_place(grid, point),
                    }
                )
        return rows

    @cached_property
    def differences(self) -> dict[Grid, list[tuple[Point, Point, Estimate]]]:
        return {
            grid: [
                (point, other, estimate)
                for point, other in comparable_pairs(grid)
                if (estimate := self.difference(point, other))
            ]
            for grid in self.plan.grids
        }

    @cached_property
    def comparisons(self) -> list[Row]:
        """A point's AUC minus the baseline's, or minus its own at the start of the sweep."""
        return [
            {
                **_identity(point),
                "minus": other.name if other.setting is point.setting else other.setting.name,
                **_uncertain("difference", estimate),
                "p": estimate.p,
                "basis": estimate.basis,
                **_place(grid, point),
            }
            for grid, found in self.differences.items()
            for point, other, estimate in found
        ]

    def write_tables(self) -> None:
        tables = {"results": self.rows, "summary": self.summary, "comparisons": self.comparisons}
        for name, rows in tables.items():
            path = self.store.path / f"{name}.csv"
            if rows:
                header = list(dict.fromkeys(column for row in rows for column in row))
                write_table(path, header, (map(row.get, header) for row in rows), force=True)
            else:
                path.unlink(missing_ok=True)
