"""The CPU back end: the C++ core, NumPy and SciPy."""

from typing import Any

import numpy as np

from fastobs._core import linear, synthesis
from fastobs.arrays import Array, Shape, is_on_gpu, to_host
from fastobs.compute.backend import Backend, kernel_type
from fastobs.compute.context import thread_count
from fastobs.compute.draws import Draws, Finish
from fastobs.compute.memory import available_memory


def _float64(array: Array) -> Array:
    return np.ascontiguousarray(array, np.float64)


class CpuBackend(Backend):
    name = "cpu"
    xp = np
    block_pixels = 2**22

    @property
    def linalg(self) -> Any:
        import scipy.linalg

        return scipy.linalg

    @property
    def fft(self) -> Any:
        import scipy.fft

        return scipy.fft

    def asarray(self, array: Array, dtype: Any = None) -> Array:
        return np.asarray(to_host(array), dtype)

    def takes_directly(self, images: Array) -> bool:
        return (
            not is_on_gpu(images)
            and images.dtype == kernel_type(images.dtype)
            and images.flags.aligned
            and images[:1].flags.c_contiguous
        )

    def as_block(self, images: Array) -> Array:
        block = super().as_block(images)
        return block if block.flags.aligned else block.copy()

    def available_memory(self) -> int:
        return available_memory()

    def random_words(self, draws: Draws, size: int) -> Array:
        out = np.empty((draws.count, size), np.uint32)
        synthesis.fill_words(out, draws.key, thread_count())
        return out

    def finish_images(self, out: Array, finish: Finish, *, keep: bool) -> None:
        synthesis.finish_images(out, keep, finish.key, thread_count())

    def fill_lumpy(
        self,
        out: Array,
        shape: Shape,
        thresholds: Array,
        amplitude: float,
        steepness: float,
        draws: Draws,
        finish: Finish,
    ) -> None:
        synthesis.fill_lumpy(
            out, shape, thresholds, amplitude, steepness, draws.key, finish.key, thread_count()
        )

    def summarize(self, block: Array) -> tuple[Array, Array]:
        count, pixels = block.shape
        sums, fingerprints = np.empty(pixels), np.empty(count, np.uint64)
        linear.summarize(block, self.fingerprint_keys(pixels), sums, fingerprints, thread_count())
        return sums, fingerprints

    def project(self, block: Array, channels: Array) -> Array:
        outputs = np.empty((len(block), len(channels)))
        linear.project(block, _float64(channels), outputs, thread_count())
        return outputs

    def scatter_product(self, block: Array, centre: Array, vectors: Array) -> Array:
        if len(vectors) > 2:  # no longer bound by memory, so BLAS does as well
            return super().scatter_product(block, centre, vectors)
        products = np.empty(vectors.shape)
        linear.scatter_product(block, _float64(centre), _float64(vectors), products, thread_count())
        return products

    def add_scatter(self, block: Array, centre: Array, total: Array) -> None:
        linear.add_scatter(block, _float64(centre), total, thread_count())

    def mirror(self, matrix: Array, scale: float = 1.0) -> None:
        linear.mirror(matrix, scale, thread_count())

    def cholesky(self, matrix: Array) -> Array | None:
        # The transpose is in LAPACK's order, so a contiguous matrix is factored where it lies.
        upper, failure = self.linalg.lapack.dpotrf(matrix.T, lower=False, overwrite_a=True)
        return None if failure else upper.T
