"""The ideal observer: the log likelihood ratio itself."""

from fastobs.errors import InputError
from fastobs.moments.classes import Classes, SignalClasses
from fastobs.moments.training import Training
from fastobs.observers.quadratic import GaussianObserver


class Ideal(GaussianObserver):
    """The ideal observer of a texture task, or of Gaussian classes that you give."""

    def known_classes(self) -> Classes:
        classes = super().known_classes()
        if isinstance(classes, SignalClasses):
            raise InputError("the task's images are not Gaussian; use cqo")
        return classes

    def classes_for(self, training: Training) -> Classes:
        if self.knows_classes:
            return super().classes_for(training)
        if not (origin := training.present.images.origin):
            raise InputError("ideal must know the statistics; set task or the covariances")
        return self.replace(task=origin.task).classes_for(training)
