"""Pictures of images, observers and ROC curves. They need no screen and leave pyplot alone."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fastobs import roc
from fastobs.arrays import LABELS, Array, to_host
from fastobs.errors import InputError
from fastobs.files import PathLike, atomic_write
from fastobs.images.sets import Images, as_images
from fastobs.observers.base import Observer

# Mostly Okabe and Ito's, which the colour-blind can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a3d9a", "#8c6d31")
_FORMATS = ("png", "svg", "pdf")
_MOST_CHANNELS = 20


def figure_format(path: PathLike) -> str:
    if (suffix := Path(path).suffix.lower().lstrip(".")) not in _FORMATS:
        raise InputError(f"cannot draw to {path}; end its name in .png, .svg or .pdf")
    return suffix


def save_figure(figure: Figure, path: PathLike, *, force: bool = False) -> None:
    with atomic_write(path, force=force) as partial:
        figure.savefig(partial, format=figure_format(path), dpi=150)


def literal(text: str) -> str:
    """Keep a user's text from being read as mathematics, or hidden from a legend."""
    return (" " if text.startswith("_") else "") + text.replace("$", r"\$")


def _plane(image: Array) -> Array:
    return np.atleast_2d(image[tuple(side // 2 for side in image.shape[:-2])])


def _colouring(plane: Array, limits: tuple[float, float] | None) -> dict[str, Any]:
    reach = float(np.abs(plane).max()) or 1.0
    low, high = limits or (-reach, reach)
    colours = "gray" if limits else "RdBu_r"
    return {"cmap": colours, "vmin": low, "vmax": high, "interpolation": "none"}


def show_image(
    axes: Axes, image: Array, title: str = "", limits: tuple[float, float] | None = None
) -> None:
    """Draw an image, or a volume's middle slice. Without limits, zero is white."""
    plane = _plane(image)
    axes.imshow(plane, **_colouring(plane, limits))
    axes.set(xticks=[], yticks=[])
    axes.set_title(literal(title), fontsize=9)


def image_grid(panels: Sequence[tuple[str, Array]], columns: int = 7) -> Figure:
    """Titled images, each on its own scale about zero."""
    columns = min(columns, len(panels))
    rows = math.ceil(len(panels) / columns)
    figure = Figure(
        figsize=(max(1.4 * columns, 3), max(1.6 * rows, 3 / columns)), layout="constrained"
    )
    for place, (title, image) in enumerate(panels, 1):
        show_image(figure.add_subplot(rows, columns, place), image, title)
    return figure


class Tile(NamedTuple):
    """A titled image. With limits it is grey; without, zero is white."""

    title: str
    image: Array
    limits: tuple[float, float] | None = None


def montage(rows: Mapping[str, Sequence[Tile]], side: float = 1.4) -> Figure:
    """Rows of images, `side` inches each, under headings. A long row wraps.

    They share one Axes, as hundreds of Axes take seconds to lay out.
    """
    columns = min(max(map(len, rows.values())), int(9.6 / side))
    figure, step = Figure(), 1.06 * side
    axes = figure.add_axes((0, 0, 1, 1))
    axes.set_axis_off()
    top = 0.0
    for heading, tiles in rows.items():
        axes.text(0.05, top + 0.22, literal(heading), fontsize=9, weight="bold")
        top += 0.26
        for first in range(0, len(tiles), columns):
            line = tiles[first : first + columns]
            titles = [textwrap.fill(tile.title, int(15 * side), max_lines=4) for tile in line]
            top += 0.06 + 0.135 * (1 + max(title.count("\n") for title in titles))
            for column, (tile, title) in enumerate(zip(line, titles, strict=True)):
                left, plane = 0.05 + column * step, _plane(tile.image)
                height, width = side * np.array(plane.shape) / max(plane.shape)
                extent = (left, left + width, top + height, top)
                axes.imshow(plane, extent=extent, **_colouring(plane, tile.limits))
                axes.text(left + width / 2, top - 0.05, literal(title), fontsize=8, ha="center")
            top += side + 0.04
    width = max(columns * step + 0.05, min(0.085 * max(map(len, rows)), 10))
    axes.set(xlim=(0, width), ylim=(top, 0))
    figure.set_size_inches(width, top)
    return figure


def sample_images(absent: Images, present: Images, count: int = 4) -> Figure:
    """The first images of each class, on one grey scale."""
    stacks = [to_host(s.read(0, min(count, len(s)))) for s in map(as_images, (absent, present))]
    low, high = np.percentile(np.concatenate(stacks), [0.1, 99.9])
    figure = Figure(figsize=(1.7 * count, 3.6), layout="constrained")
    for row, (label, stack) in enumerate(zip(LABELS, stacks, strict=True)):
        for column, image in enumerate(stack):
            axes = figure.add_subplot(2, count, row * count + column + 1)
            show_image(axes, image, limits=(low, high))
            axes.set_ylabel("" if column else label)
    return figure


def observer_images(observer: Observer) -> Figure:
    """The template and the first channels."""
    panels = [("template", observer.template)] if hasattr(observer, "template") else []
    channels = getattr(observer, "channels", ())[:_MOST_CHANNELS]
    panels += [(f"channel {number}", image) for number, image in enumerate(channels, 1)]
    if not panels:
        raise InputError(f"{observer.name} has no template or channels to draw; leave out --plot")
    return image_grid(panels)


def roc_curves(scores: Mapping[str, tuple[Array, Array]]) -> Figure:
    """One empirical curve for each named pair of absent and present scores."""
    figure = Figure(figsize=(4.4, 4.4), layout="constrained")
    axes = figure.add_subplot(xlim=(0, 1), ylim=(0, 1), aspect="equal")
    axes.plot([0, 1], [0, 1], color="0.8", linewidth=1)
    axes.set_prop_cycle(color=COLOURS * 2, linestyle=["-"] * len(COLOURS) + ["--"] * len(COLOURS))
    for name, pair in scores.items():
        curve = roc.curve(*pair)
        axes.plot(curve.fpf, curve.tpf, label=f"{literal(name)}, AUC {roc.auc(*pair).auc:.3f}")
    axes.set(xlabel="False-positive fraction", ylabel="True-positive fraction")
    axes.legend(loc="lower right", frameon=False, fontsize=8)
    return figure
