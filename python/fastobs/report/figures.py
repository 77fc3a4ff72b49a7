"""Pictures of images, observers and ROC curves. They need no screen and leave pyplot alone."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fastobs import roc
from fastobs.arrays import LABELS, Array, to_host
from fastobs.errors import InputError
from fastobs.files import PathLike, atomic_write
from fastobs.images.sets import Images, as_images
from fastobs.observers.base import Observer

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


def show_image(
    axes: Axes, image: Array, title: str = "", limits: tuple[float, float] | None = None
) -> None:
    """Draw an image, or a volume's middle slice. Without limits, zero is white."""
    plane = np.atleast_2d(image[tuple(side // 2 for side in image.shape[:-2])])
    reach = float(np.abs(plane).max()) or 1.0
    low, high = limits or (-reach, reach)
    colours = "gray" if limits else "RdBu_r"
    axes.imshow(plane, cmap=colours, vmin=low, vmax=high, interpolation="nearest")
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
    for name, pair in scores.items():
        curve = roc.curve(*pair)
        axes.plot(curve.fpf, curve.tpf, label=f"{literal(name)}, AUC {roc.auc(*pair).auc:.3f}")
    axes.set(xlabel="False-positive fraction", ylabel="True-positive fraction")
    axes.legend(loc="lower right", frameon=False, fontsize=8)
    return figure
