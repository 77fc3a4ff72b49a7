"""Solves with symmetric positive semidefinite matrices, each of which says how it was done."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fastobs.arrays import Array, to_host
from fastobs.compute.context import active_backend, serial_blas
from fastobs.progress import track

Operator = Callable[[Array], Array]

# Eigenvalues below this fraction of the largest are rounding error.
SINGULAR = 1e-12
# OpenBLAS's threaded dpotrf and dsyrk can crash on much larger blocks.
TILE = 4096


@dataclass(frozen=True)
class Inverse:
    """A factored matrix: `solve` takes and returns NumPy vectors, or columns of them."""

    solve: Operator
    method: str


def _tiles(size: int) -> list[slice]:
    return [slice(start, start + TILE) for start in range(0, size, TILE)]


def lower_tiles(size: int) -> list[tuple[slice, slice]]:
    """The rows and columns of each tile on and below the diagonal."""
    tiles = _tiles(size)
    return [(rows, columns) for i, rows in enumerate(tiles) for columns in tiles[: i + 1]]


def cholesky_in_place(matrix: Array) -> bool:
    """Replace the lower triangle by its Cholesky factor; False if it is not positive definite."""
    backend = active_backend()
    tiles = _tiles(len(matrix))
    with track("Factoring", len(tiles)) as advance:
        for step, pivot in enumerate(tiles):
            factor = backend.cholesky(matrix[pivot, pivot])
            if factor is None:
                return False
            matrix[pivot, pivot] = factor
            for row in range(step + 1, len(tiles)):
                below = matrix[tiles[row], pivot]
                below[...] = backend.linalg.solve_triangular(
                    factor, below.T, lower=True, check_finite=False
                ).T
                for column in tiles[step + 1 : row + 1]:
                    matrix[tiles[row], column] -= below @ matrix[column, pivot].T
            advance(1)
    return True


def _largest_eigenvalue(times: Operator, size: int) -> float:
    """A few power iterations: enough for the order of magnitude."""
    vector = np.random.default_rng(0).standard_normal(size)
    for _ in range(3):
        vector = times(vector / max(float(np.linalg.norm(vector)), 1e-300))
    return float(np.linalg.norm(vector))


def cholesky_inverse(matrix: Array, condition_limit: float) -> Inverse | None:
    """Factor a matrix on the device in place; None if it is too ill-conditioned to trust."""
    backend = active_backend()

    def solve(right: Array) -> Array:
        # The transpose is in LAPACK's order, so CuPy does not copy it.
        triangular = backend.linalg.solve_triangular
        half = triangular(matrix.T, backend.asarray(right), trans="T", check_finite=False)
        return to_host(triangular(matrix.T, half, check_finite=False))

    largest = _largest_eigenvalue(lambda v: to_host(matrix @ backend.asarray(v)), len(matrix))
    if not cholesky_in_place(matrix):
        return None
    trusted = largest * _largest_eigenvalue(solve, len(matrix)) < condition_limit
    return Inverse(solve, "cholesky") if trusted else None


def _spectral_inverse(values: Array, vectors: Array) -> Inverse:
    kept = values > SINGULAR * max(values[-1], 0)
    scaled = vectors[:, kept] / np.sqrt(values[kept])
    method = "direct" if kept.all() else f"pseudo-inverse of rank {kept.sum()} of {len(kept)}"
    return Inverse(lambda right: scaled @ (scaled.T @ right), method)


def stable_inverse(build: Callable[[], Array]) -> Inverse:
    """Cholesky, or if that cannot be trusted the minimum-norm solve. `build` makes the matrix."""
    if inverse := cholesky_inverse(build(), 1 / SINGULAR):
        return inverse
    backend, matrix = active_backend(), build()
    backend.require_memory(
        4 * matrix.nbytes, "the pseudo-inverse of a singular covariance", "use shrinkage"
    )
    return _spectral_inverse(*map(to_host, backend.xp.linalg.eigh(matrix)))


def small_inverse(covariance: Array) -> Inverse:
    """A stable solve, on the host, that does not depend on the scale of each variable."""
    variances = np.diag(covariance)
    scales = 1 / np.sqrt(np.where(variances > 0, variances, np.inf))
    inverse = _spectral_inverse(*np.linalg.eigh(covariance * np.outer(scales, scales)))
    return Inverse(lambda right: (inverse.solve((right.T * scales).T).T * scales).T, inverse.method)


def conjugate_gradients(
    times: Operator, right: Array, precondition: Operator, *, tolerance: float, most_steps: int
) -> tuple[Array, int] | None:
    """Return the solution and the steps taken, or None if `most_steps` are not enough."""
    solution, residual = np.zeros_like(right), right.copy()
    direction = precondition(residual)
    size = first_size = np.vdot(residual, direction)
    with serial_blas(), track("Solving", None):
        for step in range(most_steps + 1):
            if size <= tolerance**2 * first_size:
                return solution, step
            product = times(direction)
            if (curvature := np.vdot(direction, product)) <= 0:
                break
            solution += size / curvature * direction
            residual -= size / curvature * product
            preconditioned = precondition(residual)
            previous, size = size, np.vdot(residual, preconditioned)
            direction = preconditioned + size / previous * direction
    return None
