"""Minimize the tied autoencoder's task loss in a small space.

In the eigenbasis of C = mean(g gᵀ), with P = W Wᵀ, the loss is a constant plus
Σ curvature_ij·P_ij² - 2 Σ target_ij·P_ij, which is convex in P.
"""

import numpy as np

from fastobs.arrays import Array

_TOLERANCE = 1e-5


class TiedLoss:
    def __init__(self, second_moment: Array, signal: Array, present_mean: Array) -> None:
        """`present_mean` is b = mean(y g), the label y being 0 or 1."""
        values, self._vectors = np.linalg.eigh(second_moment)
        self._values = np.maximum(values, 1e-12 * values[-1])
        self._curvature = np.add.outer(self._values, self._values) / 2
        cross = np.outer(signal @ self._vectors, present_mean @ self._vectors)
        self._target = (cross + cross.T) / 2

    def _gain(self, factor: Array) -> tuple[float, Array]:
        """The loss less its constant, and the gradient."""
        product = factor @ factor.T
        weighted = self._curvature * product
        gradient = 4 * (weighted - self._target) @ factor
        return float(np.vdot(weighted - 2 * self._target, product)), gradient

    def value(self, channels: Array) -> float:
        """The loss, less its constant mean(y)·‖Δg‖², of channels (k, size)."""
        return self._gain((channels @ self._vectors).T)[0]

    def _as_channels(self, factor: Array) -> Array:
        """Orthogonal rows with the same W Wᵀ, longest first, each leaning toward the signal."""
        left, lengths, _ = np.linalg.svd(factor, full_matrices=False)
        kept = lengths > 1e-4 * lengths[0]
        leaning = np.where(left.T @ self._target.sum(axis=1) < 0, -1, 1)
        return np.asarray((self._vectors @ (left * lengths * leaning))[:, kept].T)

    def minimum(self) -> Array:
        """The best channels of any rank: ADMM over positive semidefinite P, diagonally scaled."""
        scale = self._values**-0.25
        scales = np.outer(scale, scale)
        curvature, target = self._curvature * scales**2, self._target * scales
        step = float(np.exp(np.log(curvature).mean()))
        feasible, dual = np.zeros_like(target), np.zeros_like(target)
        for _ in range(2000):
            free = (target + step * (feasible - dual)) / (curvature + step)
            relaxed = 1.6 * free - 0.6 * feasible + dual
            values, vectors = np.linalg.eigh(relaxed)
            root = vectors * np.sqrt(np.maximum(values, 0))
            previous, feasible = feasible, root @ root.T
            dual = relaxed - feasible
            change = np.linalg.norm(free - feasible) + np.linalg.norm(feasible - previous)
            if change <= _TOLERANCE * np.linalg.norm(feasible):
                break
        return self._as_channels(scale[:, None] * root)

    def refine(self, channels: Array) -> Array:
        """The nearest minimum with this many channels, by Newton's method with damping."""
        factor = (channels @ self._vectors).T
        size, rank = factor.shape
        (loss, gradient), damping = self._gain(factor), 1e-3
        rows, columns = np.arange(size), np.arange(rank)
        for _ in range(200):
            hessian = np.einsum("ij,ja,ib->iajb", self._curvature, factor, factor)
            hessian[rows, :, rows, :] += np.einsum("ij,ja,jb->iab", self._curvature, factor, factor)
            metric = np.einsum("iaia->ia", hessian).ravel().copy()
            hessian[:, columns, :, columns] += self._curvature * (factor @ factor.T) - self._target
            hessian = 4 * hessian.reshape(size * rank, -1)
            while damping < 1e8:
                move = np.linalg.solve(hessian + np.diag(4 * damping * metric), -gradient.ravel())
                trial = factor + move.reshape(size, rank)
                if (result := self._gain(trial))[0] < loss:
                    break
                damping *= 8
            else:
                break
            settled = loss - result[0] <= _TOLERANCE * abs(loss) and damping < 1
            factor, (loss, gradient), damping = trial, result, max(damping / 8, 1e-6)
            if settled:
                break
        return self._as_channels(factor)
