"""Clustered backgrounds and photon counts, on the active device."""

from typing import NamedTuple

import numpy as np

from fastobs._core import realistic
from fastobs.arrays import Array, Shape
from fastobs.compute.context import active_backend, thread_count
from fastobs.compute.draws import Draws


class ClusterSizes(NamedTuple):
    """The numbers of the kernels' ClusterField, in steps of the grid that is filled."""

    left: float
    top: float
    width: float
    height: float
    spread: float
    along: float
    across: float
    beta: float


def sum_clusters(
    grid: Shape, reach: int, clusters: Array, blobs: Array, sizes: ClusterSizes, draws: Draws
) -> Array:
    """(count, *grid) float32. `clusters` and `blobs` are the thresholds of their counts."""
    out: Array = active_backend().xp.empty((draws.count, *grid), np.float32)
    realistic.fill_clustered(out, reach, clusters, blobs, sizes, draws.key, thread_count())
    return out


def count_photons(block: Array, dose: float, draws: Draws) -> None:
    """Replace each pixel of a float32 block by Poisson(dose·pixel)/dose."""
    realistic.count_photons(block, dose, draws.key, thread_count())
