"""A dose study's page."""

import itertools
import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from fastobs.report.figures import literal
from fastobs.report.page import Page
from fastobs.scans.contrasts import MOST_REPEATS, Saving
from fastobs.scans.doses import Compared, DoseResults, Point
from fastobs.scans.layouts import ScanStudy
from fastobs.scans.results import METHODS, with_interval

# Okabe and Ito's colours, which the colour-blind can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_MARKERS = "os^Dv"
_MOST_PANELS = 24


def dose_figure(points: list[Point], measure: str) -> Figure:
    """The "AUC" or the "SNR" against the dose: a panel for each ROI, a line for each name."""
    rois = list(dict.fromkeys(point.result.roi for point in points))
    names = list(dict.fromkeys(point.reconstruction for point in points))
    doses = sorted({point.dose for point in points})
    columns = min(len(rois), 4)
    rows = math.ceil(len(rois) / columns)
    figure = Figure(figsize=(max(2.4 * columns, 5), 0.9 + 2.5 * rows), layout="constrained")
    panels = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).ravel()
    # The lines are set a little apart, so that their bars do not hide each other.
    span = max(doses[-1] / doses[0], 1.5)
    lines = {}
    for roi, axes in zip(rois, panels, strict=False):
        axes.axhline(0.5 if measure == "AUC" else 0, color="0.8", linewidth=1)
        for number, name in enumerate(names):
            own = [p for p in points if (p.result.roi, p.reconstruction) == (roi, name)]
            shift = span ** (0.025 * (number - (len(names) - 1) / 2))
            places = [point.dose * shift for point in own]
            values, limits = zip(
                *(
                    (r.auc, r.ci) if measure == "AUC" else (r.snr, r.snr_ci)
                    for r in (point.result for point in own)
                ),
                strict=True,
            )
            colour, marker = _COLOURS[number % len(_COLOURS)], _MARKERS[number % len(_MARKERS)]
            axes.vlines(places, *zip(*limits, strict=True), color=colour, linewidth=1.2)
            (lines[name],) = axes.plot(places, values, color=colour, marker=marker, markersize=4)
        axes.set_title(literal(roi[:40]), fontsize=10)
        axes.set(xscale="log", xlim=(doses[0] / span**0.15, doses[-1] * span**0.15))
        ticks = doses[:: math.ceil(len(doses) / 6)]
        axes.set_xticks(ticks, [f"{dose:g}" for dose in ticks])
        axes.xaxis.set_minor_locator(NullLocator())
        axes.spines[["top", "right"]].set_visible(False)
    for unused in panels[len(rois) :]:
        unused.set_visible(False)
    figure.supxlabel("Dose", fontsize=10)
    figure.supylabel(measure, fontsize=10)
    labels = [literal(name[:40]) for name in lines]
    figure.legend(lines.values(), labels, loc="outside upper center", ncols=4, frameon=False)
    return figure


def _saving_cells(saving: Saving) -> list[str]:
    low, high = saving.ci
    if low is None:
        limits = "no limit within these doses" if high is None else f"at most {high:.0%}"
    else:
        limits = f"at least {low:.0%}" if high is None else f"{low:.0%} to {high:.0%}"
    if saving.dose is None:
        return ["", saving.remark, limits]
    return [f"{saving.dose:.3g}", f"{saving.saving:.0%}", limits]


def _comparison_row(compared: Compared) -> list[object]:
    first, second, gap, repeats = compared
    unsettled = f"over {MOST_REPEATS:,}" if gap.verdict == "open" else ""
    return [
        *first.task,
        f"{first.dose:g}",
        f"{first.reconstruction} − {second.reconstruction}",
        with_interval(gap.snr, gap.ci, 2),
        "paired" if gap.paired else "unpaired",
        gap.verdict,
        repeats or (unsettled if gap.snr else "no difference seen"),
    ]


def _add_curves(page: Page, points: list[Point], level: str) -> None:
    page.heading("Detectability")
    rois = list(dict.fromkeys(point.result.roi for point in points))[:_MOST_PANELS]
    observers = {point.result.observer: point.result.method for point in points}
    for observer, measure in itertools.product(observers, ("AUC", "SNR")):
        own = [p for p in points if p.result.observer == observer and p.result.roi in rois]
        caption = f"{measure} of {observer}, with {level} intervals."
        page.figure(f"{measure}-{observer}", dose_figure(own, measure), caption)
    for method in dict.fromkeys(point.result.method for point in points):
        page.text(f"Results marked “{method}” are {METHODS[method]}.")
    page.table(
        ["ROI", "observer", "reconstruction", "dose", "AUC", "SNR", "ROIs", "scans", "method"],
        [
            [
                *point.task,
                point.reconstruction,
                f"{point.dose:g}",
                *point.result.cells(),
            ]
            for point in points
        ],
        "Every result. A star marks an SNR given as 0 because its corrected square is negative.",
        folded=True,
    )


def write_report(
    folder: Path, study: ScanStudy, found: DoseResults, record: Mapping[str, Any]
) -> Path:
    page, level = Page(study.title, folder), f"{study.level * 100:g}%"
    for note in found.notes:
        page.text(note, warning=True)
    _add_curves(page, found.points, level)
    if found.savings:
        reference = found.savings[0].reference
        page.heading("Dose saved")
        page.text(
            f"The dose at which each reconstruction detects as well as {reference.reconstruction} "
            f"does at dose {reference.dose:g}. Between two measured doses, SNR² is taken to be "
            "linear in the dose. Nothing is extrapolated: where the interval runs past the "
            "lowest or the highest dose, that end is left open."
        )
        page.table(
            ["ROI", "observer", "reconstruction", "equal dose", "saved", f"{level} interval"],
            [[*at.task, name, *_saving_cells(saving)] for name, at, saving in found.savings],
            "Dose saved at equal detectability",
        )
    if found.comparisons:
        page.heading("Comparisons")
        still = sum(each.difference.verdict == "open" for each in found.comparisons)
        page.text(
            f"Open comparisons, whose interval holds 0: {still} of {len(found.comparisons)}. The "
            "last column gives the scans of each class, for each reconstruction, that would settle "
            "one with a chance of 80% if the true difference is the measured one. Each interval "
            f"is at {level} by itself, with no allowance for their number."
        )
        header = ["ROI", "observer", "dose", "reconstructions", "difference in SNR", "scans"]
        rows = map(_comparison_row, found.comparisons)
        page.table([*header, "verdict", "scans to settle"], rows, "Reconstructions at equal dose")
    page.heading("ROIs")
    name, figure = found.picture
    page.figure("rois", figure, f"The ROIs in {name}. Dashed ones are absent places.")
    firsts = {point.task: point.result for point in found.points}.values()
    page.table(
        ["ROI", "centre", "size", "observer", "options"],
        [
            [
                result.roi,
                ", ".join(map(str, result.center)),
                " x ".join(map(str, result.size)),
                result.observer,
                ", ".join(
                    f"{key} {value:.3g}" if isinstance(value, float) else f"{key} {value}"
                    for key, value in result.details.items()
                    if (key, value) != ("channels", result.details.get("n_channels"))
                ),
            ]
            for result in firsts
        ],
        "Places and observers",
    )
    page.code(json.dumps(record, indent=2, default=str), "Settings and versions")
    return page.save()
