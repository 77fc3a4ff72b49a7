"""What every background provides, and the flat one."""

import math
from abc import abstractmethod
from collections.abc import Callable

import numpy as np
from pydantic import Field

from fastobs.arrays import Array, Shape
from fastobs.compute import Draws, Finish, active_backend
from fastobs.tasks.base import Part
from fastobs.tasks.exact import Covariance, NoClosedForm, WhiteCovariance
from fastobs.tasks.system import Blur, System


class Background(Part):
    """A random object. A subclass defines `render`, and `moments` if it knows them.

    Neither counts the `level`, which is added for it.
    """

    level: float = Field(default=0.0, ge=-1e12, le=1e12, description="Added everywhere.")

    def check(self, shape: Shape, system: System) -> None:
        """Raise InputError if it cannot fill such images."""

    def check_positive(self, shape: Shape, system: System) -> None:
        """Raise InputError if it is plain, before any is made, that its images go below 0."""

    @abstractmethod
    def render(self, shape: Shape, system: System, draws: Draws) -> Array:
        """A new float32 block (count, pixels) of its images, on the active device."""

    def render_finished(self, shape: Shape, system: System, draws: Draws, finish: Finish) -> Array:
        """The same with the level, a signal and white noise, which a kernel may add as it goes."""
        backend = active_backend()
        images = self.render(shape, system, draws).reshape(draws.count, math.prod(shape))
        block: Array = backend.xp.ascontiguousarray(images, np.float32)
        if self.level:
            block += np.float32(self.level * system.gain(len(shape)))
        if finish.signals is not None or finish.noise_sd:
            backend.finish_images(block, finish, keep=True)
        return block

    def moments(self, shape: Shape, system: System) -> tuple[Array, Covariance]:
        """The mean image and the covariance."""
        raise NoClosedForm(
            f"the moments of the background {self.kind!r} have no closed form; "
            "train 'ho' or 'ho-cmd'"
        )

    def mean(self, shape: Shape, system: System) -> Array:
        """The mean image alone, which a background may know without its covariance."""
        return self.moments(shape, system)[0]


def imaged_in_parts(
    shape: Shape, blur: Blur, draws: Draws, objects: Callable[[Draws], Array]
) -> Array:
    """A block of the images of `objects(draws)`, which lie on the blur's larger grid."""
    backend = active_backend()
    if blur.kernel.size == 1 and blur.kernel.item() == 1 and blur.fineness == 1:
        return objects(draws).reshape(draws.count, -1)
    out: Array = backend.xp.empty((draws.count, *shape), np.float32)
    for rows, part in draws.parts(blur.images_at_once(shape)):
        out[rows] = blur.image(objects(part), backend)
    return out.reshape(draws.count, -1)


class FlatBackground(Background):
    """The same level everywhere, in every image."""

    kind = "flat"

    def render(self, shape: Shape, system: System, draws: Draws) -> Array:
        block: Array = active_backend().xp.zeros((draws.count, math.prod(shape)), np.float32)
        return block

    def moments(self, shape: Shape, system: System) -> tuple[Array, Covariance]:
        return np.zeros(shape), WhiteCovariance(shape, 0.0)
