"""Observers whose score is the inner product of the image with a template."""

from fastobs.arrays import Array
from fastobs.compute import active_backend
from fastobs.moments.training import Training
from fastobs.observers.base import Fitted, Observer


class LinearObserver(Observer):
    """Its `learn` puts a "template", of the images' shape, in the state."""

    @property
    def template(self) -> Array:
        template: Array = self.fitted.state["template"]
        return template

    def score_block(self, block: Array) -> Array:
        return active_backend().project(block, self.template.reshape(1, -1))[:, 0]


def with_template(training: Training, template: Array, **details: object) -> Fitted:
    shape = training.image_shape
    return Fitted(shape, {"template": template.reshape(shape)}, details)


class MatchedFilter(LinearObserver):
    """The non-prewhitening matched filter: its template is the estimated or given signal."""

    def learn(self, training: Training) -> Fitted:
        return with_template(training, training.difference)
