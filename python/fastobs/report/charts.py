"""Charts of a study's estimates: curves against one setting, or a dot for each method."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from fastobs.report.figures import COLOURS, literal
from fastobs.study.plan import value_text
from fastobs.study.statistics import Estimate

_MARKERS = "os^Dv<P>X"  # these tell series apart in grey print
_DASHES = ("--", ":", "-.")


@dataclass
class Panel:
    # Each series' estimates by x. An x of None holds for every x, and is drawn as a level.
    series: dict[str, list[tuple[Any, Estimate]]] = field(default_factory=dict)
    # Exact values, such as bounds, in the same form.
    lines: dict[str, list[tuple[Any, float]]] = field(default_factory=dict)


def _is_crowded(axes: Axes, values: list[float]) -> bool:
    """Whether labels at these values would run into each other."""
    places = np.unique(np.log(values) if axes.get_xscale() == "log" else values)
    return bool((np.diff(places) < np.ptp(places) / 9).any())


def _x_axis(axes: Axes, values: list[Any]) -> dict[str, float]:
    """Scale the axis, and return each value's place by its text."""
    texts = {value_text(value): value for value in values}
    if not all(type(value) in (int, float) for value in values):
        axes.set_xticks(range(len(texts)), list(map(literal, texts)))
        return {text: place for place, text in enumerate(texts)}
    if values and min(values) > 0 and max(values) >= 10 * min(values):
        axes.set_xscale("log")
        wide = max(values) > 200 * min(values)
        axes.xaxis.set_major_locator(LogLocator(subs=(1,) if wide else (1, 2, 5)))
        axes.xaxis.set_minor_locator(NullLocator())
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    if 0 < len(texts) <= 6 and not _is_crowded(axes, values):
        axes.set_xticks(ticks := sorted(set(values)), [f"{tick:,.6g}" for tick in ticks])
    return texts


def _draw_curves(axes: Axes, panel: Panel, styles: Mapping[str, dict[str, Any]]) -> None:
    everything: list[Any] = [*panel.series.values(), *panel.lines.values()]
    places = _x_axis(axes, [x for points in everything for x, _ in points if x is not None])
    for name, points in panel.series.items():
        style, label = styles[name], literal(name)
        if points[0][0] is None:
            axes.axhline(points[0][1].value, color=style["color"], ls="--", lw=1.2, label=label)
            continue
        rows = sorted((places[value_text(x)], each.value, each.se or 0) for x, each in points)
        xs, ys, errors = zip(*rows, strict=True)
        axes.errorbar(xs, ys, errors, label=label, ms=4, lw=1.4, capsize=2, elinewidth=0.8, **style)
    for (name, values), dashes in zip(panel.lines.items(), itertools.cycle(_DASHES)):
        look: dict[str, Any] = {"color": "0.15", "ls": dashes, "lw": 1.1, "label": literal(name)}
        if len({y for _, y in values}) == 1:
            axes.axhline(values[0][1], **look)
        else:
            line = sorted({(places[value_text(x)], y) for x, y in values})
            axes.plot(*zip(*line, strict=True), **look)


def _draw_dots(axes: Axes, panel: Panel, styles: Mapping[str, dict[str, Any]]) -> None:
    for row, (name, [(_, estimate), *_]) in enumerate(panel.series.items()):
        axes.errorbar(estimate.value, row, xerr=estimate.se or 0, capsize=2, ms=5, **styles[name])
    axes.set_yticks(range(len(panel.series)), list(map(literal, panel.series)))
    axes.set_ylim(len(panel.series) - 0.5, -0.5)
    for (name, values), dashes in zip(panel.lines.items(), itertools.cycle(_DASHES)):
        axes.axvline(values[0][1], color="0.15", ls=dashes, lw=1.1, label=literal(name))


def _styles(names: Sequence[str]) -> dict[str, dict[str, Any]]:
    looks = zip(itertools.cycle(COLOURS), itertools.cycle(_MARKERS))
    return {n: {"color": c, "marker": m} for n, (c, m) in zip(names, looks, strict=False)}


def chart(panels: Mapping[str, Panel], x_label: str | None, y_label: str) -> Figure:
    """Panels by title, with bars of one standard error. Without an x, each method is a row."""
    names = list(dict.fromkeys(name for panel in panels.values() for name in panel.series))
    columns = min(len(panels), 2)
    rows = math.ceil(len(panels) / columns)
    height = 3.4 if x_label else 1.2 + 0.26 * len(names)
    figure = Figure(
        figsize=(6.4 if columns == 1 else 9.6, rows * height + 0.5), layout="constrained"
    )
    handles: dict[str, Any] = {}
    for place, (title, panel) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(rows, columns, place)
        if x_label:
            _draw_curves(axes, panel, _styles(names))
            axes.set(xlabel=literal(x_label), ylabel=y_label)
        else:
            _draw_dots(axes, panel, _styles(names))
            axes.set(xlabel=y_label)
        axes.set_title(literal(title), fontsize=10, wrap=True)
        axes.tick_params(labelsize=9)
        axes.grid(color="0.92")
        axes.spines[["top", "right"]].set_visible(False)
        drawn, labels = axes.get_legend_handles_labels()
        handles |= dict(zip(labels, drawn, strict=True))
    if handles:
        across = max(1, min(6, int(12 * figure.get_figwidth() / (max(map(len, handles)) + 7))))
        legend = {"ncols": across, "frameon": False, "fontsize": 9}
        figure.legend(handles.values(), handles, loc="outside lower center", **legend)
        figure.set_figheight(rows * height + 0.1 + 0.22 * math.ceil(len(handles) / across))
    return figure
