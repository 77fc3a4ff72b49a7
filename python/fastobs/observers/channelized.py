"""Any channel set in front of any observer: "CHANNELS+OBSERVER"."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np

from fastobs.arrays import Array, Shape
from fastobs.channels.base import ChannelSet
from fastobs.channels.maps import ChannelMap, ChannelOutputs, MatrixMap
from fastobs.channels.selection import select_channels
from fastobs.channels.views import View
from fastobs.compute.pieces import in_pieces
from fastobs.compute.solve import small_inverse
from fastobs.errors import InputError, located, unknown_name
from fastobs.images.sets import Images, ImageSet, as_images
from fastobs.moments.classes import Classes, EstimatesClasses, KnowsClasses
from fastobs.moments.summary import Sample
from fastobs.moments.training import Training
from fastobs.observers.base import Fitted, Observer
from fastobs.observers.factory import make_observer, observer_options
from fastobs.observers.hotelling import DecomposedHotelling, ExactHotelling
from fastobs.observers.linear import LinearObserver
from fastobs.observers.quadratic import GaussianObserver, Quadratic, takes_any_shape
from fastobs.registry import CHANNELS


def _through(training: Training, channels: ChannelMap) -> Training:
    """The same training set, seen through the channels."""
    for sample in training.samples:
        _ = sample.summary  # so that a bad pixel is reported as one
    absent, present = (Sample(ChannelOutputs(s.images, channels), s.what) for s in training.samples)
    signal = None if training.signal is None else channels.matrix @ training.signal
    validation = training.validation and _through(training.validation, channels)
    return Training(absent, present, training.seed, signal, validation)


def _exact_hotelling(classes: Classes, channels: ChannelMap) -> Fitted:
    # Solving in an orthonormal basis of the channels keeps their conditioning from being squared.
    lengths = np.linalg.norm(channels.matrix, axis=1)
    scales = 1 / np.where(lengths > 0, lengths, np.inf)
    left, values, basis = np.linalg.svd(channels.matrix * scales[:, None], full_matrices=False)
    kept = values > 1e-9 * values[0]
    rows = basis[kept]
    difference = rows @ (classes.means[1] - classes.means[0])
    covariance = (classes.times(0, rows) + classes.times(1, rows)) @ rows.T / 2
    weights, shape = small_inverse(covariance).solve(difference), channels.output_shape
    template = scales * (left[:, kept] @ (weights / values[kept]))
    return Fitted(shape, {"template": template.reshape(shape)}, {"snr2": weights @ difference})


class Channelized(Observer):
    """An observer that sees only the outputs of a channel set. `make_observer` builds it."""

    label: str
    channel_set: ChannelSet
    observer: Observer

    @property
    def name(self) -> str:
        return self.label

    def options(self) -> dict[str, Any]:
        return self._prefixed(self.channel_set.options(), self.observer.options())

    def recipe(self) -> dict[str, Any]:
        return self._prefixed(self.channel_set.recipe(), self.observer.recipe())

    @staticmethod
    def _prefixed(front: dict[str, Any], back: dict[str, Any]) -> dict[str, Any]:
        parts = {"channels": front, "observer": back}
        return {f"{part}.{key}": value for part in parts for key, value in parts[part].items()}

    def replace(self, **changes: Any) -> Self:
        front, back = _route(self.label, changes)
        channel_set, observer = self.channel_set.replace(**front), self.observer.replace(**back)
        return type(self)(label=self.label, channel_set=channel_set, observer=observer)

    @property
    def needs_training(self) -> bool:
        front = self.channel_set
        return self.observer.needs_training or not isinstance(front, View) or front.needs_images

    def _pixel_classes(self, training: Training | None) -> Classes | None:
        """The pixels' statistics, if the inner observer works from those and not from outputs."""
        inner = self.observer
        if isinstance(inner, ExactHotelling):
            known = KnowsClasses(task=inner.task)
            return known.classes_for(training) if training else known.known_classes()
        if not isinstance(inner, GaussianObserver):
            return None
        if isinstance(inner, Quadratic) and not (inner.knows_classes or inner.stationary):
            return None
        return inner.classes_for(training) if training else inner.known_classes()

    def _assemble(self, training: Training | None) -> Fitted:
        classes, front, inner = self._pixel_classes(training), self.channel_set, self.observer
        shape: Shape = training.image_shape if training else classes.shape if classes else ()
        if isinstance(front, View):
            channels, details = front.channel_map(shape, training)
        else:
            assert training
            selection = select_channels(front, training)
            channels, details = MatrixMap(shape, selection.channels), selection.details
        if classes is None:
            assert training
            fitted = inner.learn(_through(training, channels))
        elif isinstance(inner, GaussianObserver):
            fitted = inner.of_classes(classes, channels)
        else:
            fitted = _exact_hotelling(classes, channels)
        inner.restore(fitted)
        state: dict[str, Any] = {"state": fitted.state, "details": fitted.details}
        state["map"] = channels.state()
        if isinstance(inner, LinearObserver):
            state["template"] = (inner.template.ravel() @ channels.matrix).reshape(shape)
        return Fitted(shape, state, {**fitted.details, **details, "n_channels": len(channels)})

    def learn(self, training: Training) -> Fitted:
        return self._assemble(training)

    def derive(self) -> Fitted:
        return super().derive() if self.needs_training else self._assemble(None)

    def restore(self, fitted: Fitted) -> Self:
        vars(self).pop("channel_map", None)
        super().restore(fitted)
        shape, state = self.channel_map.output_shape, fitted.state
        self.observer.restore(Fitted(shape, state["state"], state["details"]))
        return self

    @cached_property
    def channel_map(self) -> ChannelMap:
        return ChannelMap.from_state(self.fitted.state["map"])

    @property
    def channels(self) -> Array:
        """(L, *image_shape)"""
        return self.channel_map.matrix.reshape(-1, *self.fitted.image_shape)

    @property
    def _fitted_observer(self) -> Any:
        _ = self.fitted
        return self.observer

    @property
    def exact_auc(self) -> float | None:
        """The AUC on endless test images, where the inner observer has one."""
        auc: float | None = getattr(self._fitted_observer, "exact_auc", None)
        return auc

    @property
    def network(self) -> Any:
        """The torch module of an inner network."""
        return self._fitted_observer.network

    def outputs(self, images: Images) -> ImageSet:
        """What the inner observer sees of these images."""
        return ChannelOutputs(self.conform(as_images(images)), self.channel_map)

    def conform(self, images: ImageSet) -> ImageSet:
        return images if takes_any_shape(self.fitted, images) else super().conform(images)

    def score_block(self, block: Array) -> Array:
        outputs = map(self.channel_map.apply, in_pieces(block))
        return np.concatenate([self.observer.score_block(piece) for piece in outputs])


class LinearChannelized(LinearObserver, Channelized):
    """With a linear observer behind the channels, the two make one template."""


def _route(name: str, options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Split options between the channel set and the observer."""
    channels, _, observer = name.partition("+")
    front_takes, back_takes = CHANNELS.load(channels).option_fields(), observer_options(observer)
    parts: dict[str, dict[str, Any]] = {"channels": {}, "observer": {}}
    # Names with a prefix come last, so that they win.
    for key, value in sorted(options.items(), key=lambda item: "." in item[0]):
        prefix, dot, rest = key.partition(".")
        if dot and prefix in parts:
            parts[prefix][rest] = value
            continue
        if key not in front_takes and key not in back_takes:
            raise InputError(f"{name}: {unknown_name('option', key, front_takes | back_takes)}")
        to_back = key in back_takes and not (key == "n_channels" and key in front_takes)
        if to_back:
            parts["observer"][key] = value
        if key in front_takes and (not to_back or key in EstimatesClasses.model_fields):
            parts["channels"][key] = value
    return parts["channels"], parts["observer"]


def _needs_pixels(observer: Observer) -> bool:
    """Whether an observer relies on knowledge of the pixels that cannot be put through channels."""
    if isinstance(observer, GaussianObserver | ExactHotelling):
        return False
    told = {key.rpartition(".")[2] for key, v in observer.options().items() if v is not None}
    return isinstance(observer, DecomposedHotelling) or "task" in told


def make_channelized(name: str, options: Mapping[str, Any]) -> Channelized:
    """An option goes to the part that takes it; "channels." or "observer." before it says which.

    If both take it, the observer gets it; but both get the class statistics, such as `task`.
    """
    channels, _, inner_name = name.partition("+")
    front, back = _route(name, options)
    with located(channels):
        channel_set = CHANNELS.load(channels)(**front)
    observer = make_observer(inner_name, **back)
    if _needs_pixels(observer):
        raise InputError(
            f"{name}: {inner_name} relies on the task's pixels, which the channels replace; put "
            "ho, ho-exact or cqo behind them"
        )
    cls = LinearChannelized if isinstance(observer, LinearObserver) else Channelized
    return cls(label=name, channel_set=channel_set, observer=observer)
