"""Observers whose score is the log likelihood ratio of two Gaussian classes."""

from functools import cached_property
from typing import Self

import numpy as np

from fastobs.arrays import Array
from fastobs.channels.maps import ChannelMap
from fastobs.images.sets import ImageSet
from fastobs.moments.classes import Classes, EstimatesClasses, KnowsClasses
from fastobs.moments.summary import Sample
from fastobs.moments.training import Training
from fastobs.observers.base import Fitted, Observer
from fastobs.observers.ratios import GaussianRatio, ratio_of


def takes_any_shape(fitted: Fitted, images: ImageSet) -> bool:
    """A covariance that was given without a mean tells the number of pixels, but not the shape."""
    return fitted.image_shape == (images.pixels,) and "train_images" not in fitted.details


class GaussianObserver(Observer, KnowsClasses):
    @property
    def needs_training(self) -> bool:
        return not self.knows_classes

    def of_classes(self, classes: Classes, channels: ChannelMap | None = None) -> Fitted:
        """The observer of the pixels, or of the outputs of channels."""
        state = {"ratio": ratio_of(classes, channels).state(), "exact": classes.is_exact}
        shape = classes.shape if channels is None else channels.output_shape
        return Fitted(shape, state, {"covariances": classes.source})

    def derive(self) -> Fitted:
        return self.of_classes(self.known_classes()) if self.knows_classes else super().derive()

    def learn(self, training: Training) -> Fitted:
        return self.of_classes(self.classes_for(training))

    def restore(self, fitted: Fitted) -> Self:
        vars(self).pop("_ratio", None)
        return super().restore(fitted)

    @cached_property
    def _ratio(self) -> GaussianRatio:
        return GaussianRatio.from_state(self.fitted.state["ratio"])

    @property
    def exact_auc(self) -> float | None:
        """The AUC on endless test images; None unless the classes are known and Gaussian."""
        return self._ratio.auc if self.fitted.state["exact"] else None

    def conform(self, images: ImageSet) -> ImageSet:
        return images if takes_any_shape(self.fitted, images) else super().conform(images)

    def score_block(self, block: Array) -> Array:
        with np.errstate(invalid="ignore", over="ignore"):  # the caller names the bad image
            return self._ratio.scores(block)


class Quadratic(GaussianObserver, EstimatesClasses):
    """The quadratic observer, from known or estimated class means and covariances.

    Its score is the log likelihood ratio that the classes would have if they were Gaussian.
    Behind a channel set, as in pls+cqo, it is the channelized quadratic observer.
    """

    def samples_of(self, training: Training) -> list[list[Sample]]:
        """As in the CHO, validation images count too: they offset overfitted channels."""
        sets = [training, training.validation] if training.validation else [training]
        return [[own.samples[label] for own in sets] for label in (0, 1)]
