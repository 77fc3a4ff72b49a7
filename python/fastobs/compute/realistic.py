"""Clustered backgrounds and photon counts, on the active device."""

from typing import NamedTuple

import numpy as np

from fastobs._core import realistic
from fastobs.arrays import Array, Shape
from fastobs.compute.context import active_backend, thread_count
from fastobs.compute.cuda_launch import THREADS, divide_up, launch
from fastobs.compute.draws import Draws

_TILE_THREADS, _TILE_POINTS = 256, 1024  # as in clustered.cu


class ClusterSizes(NamedTuple):
    """The numbers of the kernels' ClusterField, in steps of the grid that is filled."""

    left: float
    top: float
    width: float
    height: float
    spread: float
    steepness: float
    stretch: float
    beta: float


def sum_clusters(
    grid: Shape, reach: int, clusters: Array, blobs: Array, sizes: ClusterSizes, draws: Draws
) -> Array:
    """(count, *grid) float32. `clusters` and `blobs` are the thresholds of their counts.

    The CPU interpolates each blob beyond `reach` steps of each coarse grid; the GPU never does.
    """
    backend = active_backend()
    out: Array = backend.xp.empty((draws.count, *grid), np.float32)
    if backend.name == "cpu":
        realistic.fill_clustered(out, reach, clusters, blobs, sizes, draws.key, thread_count())
        return out
    counts = [(backend.asarray(table), np.uint32(len(table))) for table in (clusters, blobs)]
    points, field = grid[0] * grid[1], (*counts, *map(np.float32, sizes))
    tiles = divide_up(points, _TILE_POINTS)
    arguments = out, *map(np.uint32, (tiles, points, grid[1])), field, draws
    launch("clustered", "fill_clustered", draws.count * tiles, _TILE_THREADS, *arguments)
    return out


def count_photons(block: Array, dose: float, draws: Draws) -> None:
    """Replace each pixel of a float32 block by Poisson(dose·pixel)/dose."""
    if active_backend().name == "cpu":
        realistic.count_photons(block, dose, draws.key, thread_count())
        return
    arguments = block, np.uint64(len(block)), np.uint32(block.shape[1]), np.float32(dose), draws
    launch("poisson", "count_photons", divide_up(block.size, THREADS), THREADS, *arguments)
