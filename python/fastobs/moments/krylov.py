"""Block Krylov spaces of the training images, with the moments that building them gives free."""

from collections.abc import Callable
from contextlib import nullcontext

import numpy as np

from fastobs.arrays import Array
from fastobs.compute import serial_blas
from fastobs.moments.scatter import Moments, scatter_times
from fastobs.moments.training import ClassMoments, Training
from fastobs.progress import track

# What is left of a vector, as a fraction, once the space can no longer grow in float32.
_EXHAUSTED = 1e-6


def _extend(basis: Array, size: int, vectors: Array) -> int:
    """Append what is new in `vectors` to the first `size` orthonormal rows; return the new size."""
    for vector in vectors[: len(basis) - size]:
        length = np.linalg.norm(vector)
        for _ in range(2):
            vector = vector - (basis[:size] @ vector) @ basis[:size]
        if (left := np.linalg.norm(vector)) > _EXHAUSTED * length:
            basis[size] = vector / left
            size += 1
    return size


def krylov_space(
    training: Training,
    start: Array,
    steps: int,
    mean_term: Callable[[Array], Array] | None = None,
) -> tuple[Array, ClassMoments]:
    """Return an orthonormal basis of start, start·A, start·A², ... and the images' moments in it.

    A is the within-class scatter, plus the operator `mean_term` if given. Each step is one pass.
    """
    training.cache()
    basis = np.empty((min(steps * len(start), training.pixels), training.pixels))
    products = np.empty((2, *basis.shape))
    # The core's kernel takes two vectors at most; with more, BLAS makes the passes.
    threads = serial_blas() if len(start) <= 2 else nullcontext()
    with threads, track("Learning channels", steps) as advance:
        done, size = 0, _extend(basis, 0, start)
        for step in range(steps):
            if done == size:
                break
            fresh = slice(done, size)
            # Going back and forth starts each pass on the images that are still in the cache.
            for label in (step % 2, 1 - step % 2):
                products[label, fresh] = scatter_times(training.samples[label], basis[fresh])
            done = size
            if step + 1 < steps:
                following = products[:, fresh].sum(axis=0)
                size = _extend(
                    basis, size, following + (mean_term(basis[fresh]) if mean_term else 0)
                )
            advance(1)
        basis = basis[:done]
        scatters = products[:, :done] @ basis.T
        moments = (
            Moments(len(sample), basis @ sample.summary.mean, (scatter + scatter.T) / 2)
            for sample, scatter in zip(training.samples, scatters, strict=True)
        )
        return basis, ClassMoments(*moments)
