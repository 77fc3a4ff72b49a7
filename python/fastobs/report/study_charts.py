"""Arrange an experiment's points as the panels and series of a chart."""

from collections import defaultdict

from matplotlib.figure import Figure

from fastobs.report.charts import Panel, chart
from fastobs.study.plan import Grid, Point, described, value_text
from fastobs.study.results import StudyResult

MOST_PANELS = 12

_X_LABELS = {
    "train_pairs": "Training pairs",
    "train_images": "Training images",
    "compression": "Compression (pixels per channel)",
}
# The setting that an x stands for, and which therefore names no panel or series.
_STANDS_FOR = {"train_images": "train_pairs", "compression": "n_channels"}


def _x_of(grid: Grid) -> str | None:
    """The chosen x, else the first thing that varies: sweep, training size or option."""
    experiment = grid.experiment
    if experiment.x:
        return None if experiment.x == "observer" else experiment.x
    options = [name for point in grid.points for name in point.grid]
    for name in (*experiment.linked, *experiment.sweep, "train_pairs", *options):
        values = [each[name] for point in grid.points if name in (each := point.coordinates)]
        if len(set(map(value_text, values))) > 1:
            return name
    return None


def _panel_titles(grid: Grid, point: Point, hidden: set[str]) -> list[str]:
    """An untrained observer joins the panel of every training size."""
    sweep = {name: value for name, value in point.setting.sweep.items() if name not in hidden}
    title = described(point.setting.source.name, sweep)
    if "train_pairs" in hidden:
        return [title]
    sizes = {point.train_pairs} if point.train_pairs else {p.train_pairs for p in grid.points} - {0}
    return [f"{title}, {size:,} training pairs" for size in sorted(sizes)] or [title]


def study_charts(result: StudyResult, grid: Grid, measure: str) -> list[Figure]:
    """The AUC or the efficiency of every point that has one."""
    x, linked = _x_of(grid), grid.experiment.linked
    hidden = set(linked) if x in linked else {_STANDS_FOR.get(x, x)} if x else set()
    panels: dict[str, Panel] = defaultdict(Panel)
    for point in sorted(grid.points, key=lambda point: not point.train_pairs):
        if not (estimate := result.estimate(point, measure)):
            continue
        place = point.coordinates.get(x) if x else None
        name = described(point.label, {k: v for k, v in point.grid.items() if k not in hidden})
        for title in _panel_titles(grid, point, hidden):
            panel = panels[title]
            panel.series.setdefault(name, []).append((place, estimate))
            if measure == "auc":
                if bound := point.setting.source.bound:
                    panel.lines.setdefault(bound[0], []).append((place, bound[1]))
                panel.lines |= {k: [(None, v)] for k, v in grid.experiment.references.items()}
    x_label = x and _X_LABELS.get(x, x)
    if x in linked and len(linked) > 1:
        x_label = f"{x}, with {' and '.join(name for name in linked if name != x)} linked"
    y_label, items = "AUC" if measure == "auc" else "Efficiency", list(panels.items())
    return [
        chart(dict(items[first : first + MOST_PANELS]), x_label, y_label)
        for first in range(0, min(len(items), 4 * MOST_PANELS), MOST_PANELS)
    ]
