"""Pictures of the ROIs in their scans."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from fastobs.arrays import Array, to_host
from fastobs.images.roi import Roi
from fastobs.images.sets import ImageSet
from fastobs.report.figures import literal
from fastobs.scans.results import Detectability

_MOST_SLICES = 6


def _mean(images: ImageSet) -> Array:
    """The mean image. Unlike in an ROI, NaN may occur, as it does around a field of view."""
    with np.errstate(invalid="ignore"):
        total = sum(to_host(block.sum(axis=0, dtype=np.float64)) for block in images.blocks())
    return np.reshape(total / len(images), images.image_shape)


def roi_figure(result: Detectability) -> Figure:
    """The ROIs on the mean difference image, or on the mean image if there are no absent ones."""
    from scipy.ndimage import gaussian_filter

    absent, present = result.source[:2]
    image, title = _mean(present), "Mean image"
    if absent is not present:
        image, title = image - _mean(absent), "Mean present − mean absent"
    cases = result.cases
    inside = np.concatenate([image[each.roi.slices].ravel() for each in cases])
    middle = float(np.median(inside))
    # A faint insert shows only once the noise is smoothed on about its own scale.
    sd = float(np.median([each.target.channel_width(each.roi) for each in cases])) / 2.5
    filled = np.where(np.isfinite(image), image, middle)
    image = gaussian_filter(filled, max(sd, 1), axes=range(-min(image.ndim, 2), 0))
    reach = max(np.abs(image[each.roi.slices] - middle).max() for each in cases) or 1.0
    planes = list(dict.fromkeys(each.roi.center[:-2] for each in cases))[:_MOST_SLICES]
    rows, columns = (1, *image.shape)[-2:]
    height = 0.9 + 3.6 * min(max(rows / columns, 0.3), 1.5)
    figure = Figure(figsize=(0.8 + 4.4 * len(planes), height), layout="constrained")
    for place, plane in enumerate(planes, 1):
        axes = figure.add_subplot(1, len(planes), place, xlabel="column", ylabel="row")
        shown = axes.imshow(
            np.atleast_2d(image[plane]), cmap="gray", vmin=middle - reach, vmax=middle + reach
        )
        where = "".join(f", slice {at}" for at in plane)
        axes.set_title(f"{title}{where}, smoothed", fontsize=10)
        for each in cases:
            for roi in each.absent_rois:
                if roi != each.roi and roi.center[:-2] == plane:
                    axes.add_patch(_outline(roi, "#56b4e9", "--"))
            if each.roi.center[:-2] == plane:
                box = axes.add_patch(_outline(each.roi, "#ffc107", "-"))
                axes.annotate(
                    literal(each.target.name[:30]),
                    (0.5, 1),
                    (0, 3),
                    xycoords=box,
                    textcoords="offset points",
                    ha="center",
                    va="bottom",
                    color="#ffc107",
                    fontsize=8,
                    bbox={"facecolor": "black", "alpha": 0.6, "pad": 1, "linewidth": 0},
                )
    figure.colorbar(shown, ax=figure.axes, shrink=0.8)
    return figure


def _outline(roi: Roi, colour: str, style: str) -> Rectangle:
    rows, columns = (slice(0, 1), *roi.slices)[-2:]
    corner = columns.start - 0.5, rows.start - 0.5
    sides = columns.stop - columns.start, rows.stop - rows.start
    return Rectangle(corner, *sides, fill=False, edgecolor=colour, linestyle=style, linewidth=1)
