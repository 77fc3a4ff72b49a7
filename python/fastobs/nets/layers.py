"""The core's network kernels as steps that autograd can follow.

Features pass between them as stacks (groups, channels, rows, columns, lanes), each lane one image.
A stack is dead once its layer's backward step has read it, so its gradient takes its place.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fastobs._core import cnn
from fastobs.arrays import Array, Shape
from fastobs.compute import thread_count

# Takes the gradients of a step's outputs, and returns those of its inputs.
Backward = Callable[..., Sequence[Array | None]]


class _Step(torch.autograd.Function):
    """Joins outputs that a kernel has already computed to the inputs that they came from."""

    @staticmethod
    def forward(ctx: Any, outputs: list[Array], backward: Backward, *inputs: Tensor) -> Any:
        ctx.kernel = backward
        return tuple(map(torch.from_numpy, outputs))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Any:
        results = ctx.kernel(*(gradient.contiguous().numpy() for gradient in gradients))
        return None, None, *(None if x is None else torch.from_numpy(x) for x in results)


def _step(inputs: list[Tensor], outputs: list[Array], backward: Backward) -> tuple[Tensor, ...]:
    joined: tuple[Tensor, ...] = _Step.apply(outputs, backward, *inputs)  # type: ignore[no-untyped-call]
    return joined


def _view(tensor: Tensor) -> Array:
    return tensor.detach().contiguous().numpy()


def _single(tensor: Tensor) -> Array:
    return _view(tensor.float())


def _bands(stack: Array) -> tuple[int, int]:
    return len(stack), -(-stack.shape[2] // cnn.BAND_ROWS)


class Layers:
    """Each stack lives in a buffer that the next batch reuses, as fresh pages are slow."""

    def __init__(self, slope: float) -> None:
        self.slope, self.count = slope, 0
        self._buffers: dict[object, Array] = {}

    def _buffer(self, name: object, shape: Shape) -> Array:
        size = math.prod(shape)
        if name not in self._buffers or self._buffers[name].size < size:
            spare = np.empty(size + 16, np.float32)
            self._buffers[name] = spare[-spare.ctypes.data % 64 // 4 :][:size]
        return self._buffers[name][:size].reshape(shape)

    def _output(self, source: Array, channels: int, margin: int) -> Array:
        groups, _, rows, columns, lanes = source.shape
        sides = (channels, rows - margin, columns - margin)
        return self._buffer(sides, (groups, *sides, lanes))

    def stack(self, values: Array) -> Array:
        """(count, channels, rows, columns) as a stack, padded with images of zeros."""
        self.count, lanes, sides = len(values), cnn.lanes(), values.shape[1:]
        stack = self._buffer(sides, (-(-self.count // lanes), *sides, lanes))
        stack[-1] = 0
        for group, first in zip(stack, range(0, self.count, lanes), strict=True):
            part = values[first : first + lanes]
            group[..., : len(part)] = part.transpose(1, 2, 3, 0)
        return stack

    def patch_moments(self, images: Array) -> tuple[Tensor, Tensor]:
        """The sums of p and of p pᵀ over the images' 2 x 2 patches."""
        sums = np.empty((len(images), 5, 4))
        cnn.patch_moments(images, sums, thread_count())
        totals = torch.from_numpy(sums.sum(axis=0))
        return totals[4], totals[:4]

    def first_block(self, images: Array, filters: Tensor, dropout: float) -> Tensor:
        keys = np.zeros((len(images), cnn.lanes()), np.uint32)
        if dropout:
            keys.flat[: self.count] = torch.randint(2**32, (self.count,)).numpy()
        # A rate just under 1 must not round to 1 in float32.
        block = (_single(filters), self.slope, min(dropout, 1 - 2**-24), keys)
        out = self._output(images, len(filters), 2)
        cnn.first_forward(images, *block, out, thread_count())

        def backward(gradient: Array) -> list[Array]:
            sums = np.empty((len(images), *filters.shape))
            cnn.first_backward(images, *block, gradient, sums, thread_count())
            return [sums.sum(axis=0)]

        return _step([filters], [out], backward)[0]

    def convolve(self, features: Tensor, weight: Tensor) -> tuple[Tensor, ...]:
        """The output without a bias, and (channels, 2) sums of it and of its square."""
        values, weights, count = _view(features), _view(weight), self.count
        out = self._output(values, len(weights), 1)
        sums = np.empty((*_bands(out), len(weights), 2))
        cnn.convolve(values, weights, count, out, sums, thread_count())

        def flip(taps: Array) -> Array:
            return np.ascontiguousarray(taps[..., ::-1, ::-1].swapaxes(0, 1), np.float32)

        def backward(gradient: Array, sums_gradient: Array) -> list[Array]:
            flipped, given = flip(weights), (gradient, sums_gradient.astype(np.float32))
            parts = np.empty((*_bands(values), *flipped.shape))
            cnn.convolve_backward(values, flipped, count, out, *given, parts, thread_count())
            return [values, flip(parts.sum(axis=(0, 1)))]

        return _step([features, weight], [out, sums.sum(axis=(0, 1))], backward)

    def pool(self, features: Tensor, affine: Tensor) -> Tensor:
        """Scale and shift each channel, then the leaky ReLU and the 4 x 4 maximum."""
        layer = (values := _view(features), _single(affine), self.slope)
        out = self._output(values, len(affine), 3)
        cnn.pool(*layer, out, thread_count())

        def backward(gradient: Array) -> list[Array]:
            # The convolution's backward step still reads `values`.
            result = self._buffer("gradient", values.shape)
            sums = np.empty((len(values), *affine.shape))
            cnn.pool_backward(*layer, gradient, result, sums, thread_count())
            return [result, sums.sum(axis=0)]

        return _step([features, affine], [out], backward)[0]

    def dense(self, features: Tensor, weight: Tensor, adam: torch.optim.Adam | None) -> Tensor:
        """(count, units) without a bias. Its backward step is also `adam`'s step for the weight."""
        values, weights = _view(features), _view(weight.T)
        ranges = -(-len(weights) // cnn.DENSE_RANGE)
        sums = self._buffer("sums", (ranges, len(values) * cnn.lanes(), len(weight)))
        cnn.dense(values, weights, self.count, sums, thread_count())

        def backward(gradient: Array) -> list[Array]:
            assert adam is not None
            by_image = self._buffer("by image", gradient.shape)
            by_image[:] = gradient
            by_unit = self.stack(gradient[..., None, None])
            step = _advance(adam, weight)
            cnn.dense_backward(values, weights, by_image, by_unit, *step, thread_count())
            return [values]

        return _step([features], [sums[:, : self.count].sum(axis=0)], backward)[0]


def _advance(
    adam: torch.optim.Adam, weight: Tensor
) -> tuple[Array, Array, tuple[float, float, float, float, float]]:
    """Count a step in torch's state, where a checkpoint finds it. Return the core's arguments."""
    state, group = adam.state[weight], adam.param_groups[0]
    moments = ("exp_avg", "exp_avg_sq")
    if not state:
        state.update({name: torch.zeros_like(weight) for name in moments}, step=torch.zeros(()))
    state["step"] += 1
    (first, second), count = group["betas"], state["step"].item()
    rate, correction = group["lr"] / (1 - first**count), (1 - second**count) ** -0.5
    mean, square = (state[name].T.numpy() for name in moments)
    return mean, square, (first, second, group["eps"], rate, correction)
