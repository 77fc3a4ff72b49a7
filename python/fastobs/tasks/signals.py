"""Signals to be detected."""

import math
from typing import Annotated

import numpy as np
from pydantic import Field

from fastobs.arrays import Array, Shape, offsets_from
from fastobs.errors import InputError
from fastobs.settings import OneOrMore
from fastobs.tasks.base import Part
from fastobs.tasks.system import GaussianSystem


class GaussianSignal(Part):
    """An elliptical Gaussian, at an angle drawn from a list."""

    kind = "gaussian"
    amplitude: float = Field(ge=-1e9, le=1e9, description="The object's height.")
    sd: Annotated[tuple[Annotated[float, Field(ge=1e-3, le=1e6)], ...], OneOrMore] = Field(
        description="In pixels: one number, or one for each axis in the order of the shape."
    )
    angle: Annotated[tuple[float, ...], OneOrMore] = Field(
        default=(0.0,),
        min_length=1,
        max_length=360,
        description="Degrees anticlockwise; of several, each image draws one.",
    )
    center: Annotated[tuple[float, ...], OneOrMore] | None = Field(
        default=None, description="[row, column]; by default the image's centre."
    )

    def shapes(self, shape: Shape, system: GaussianSystem) -> Array:
        """The signal's image at each angle, (angles, *shape)."""
        if len(self.sd) not in (1, len(shape)):
            raise InputError(f"signal: sd: expected 1 or {len(shape)} numbers, got {len(self.sd)}")
        offsets = np.stack(np.broadcast_arrays(*offsets_from(shape, self.center)), axis=-1)
        images = []
        for angle in map(math.radians, self.angle):
            turn = np.eye(len(shape))
            turn[-2:, -2:] = [
                [math.cos(angle), -math.sin(angle)],
                [math.sin(angle), math.cos(angle)],
            ]
            amplitude, covariance = system.image_gaussian(
                self.amplitude, (turn * np.square(self.sd)) @ turn.T
            )
            squared = (offsets @ np.linalg.inv(covariance) * offsets).sum(axis=-1)
            images.append(amplitude * np.exp(-squared / 2))
        return np.stack(images)
