"""Measurement noise."""

from pydantic import Field

from fastobs.tasks.base import Part


class GaussianNoise(Part):
    """White Gaussian noise."""

    kind = "gaussian"
    sd: float = Field(ge=0, le=1e12, description="Its standard deviation.")
