"""How the kernels of linear.cu divide a block of images among the GPU's threads."""

from typing import Any

import numpy as np

from fastobs.arrays import Array
from fastobs.compute.backend import real_type
from fastobs.compute.cuda_launch import THREADS, WARP, divide_up, instance, launch, round_up

_C_TYPES = {"f": "float", "d": "double", "h": "short", "H": "unsigned short", "B": "unsigned char"}
# These two are kSpan and a block's warps times kInFlight.
_SPAN, _TILE_IMAGES = 4096, 32
_MOST_IN_GROUP = 8  # channels whose sums one thread keeps
_MOST_DEPTH = 256  # images that are summed in float32, as on the CPU
_SUM_BYTES = 64  # what a thread of scatter_product has registers for
_MOST_THREADS = 1024


def _groups(rows: int) -> tuple[int, int]:
    """How many groups the rows make, and the size of each."""
    groups = divide_up(rows, _MOST_IN_GROUP)
    return groups, divide_up(rows, groups)


class DeviceBlock:
    """A contiguous block of images. Methods take NumPy arrays and return CuPy ones."""

    def __init__(self, xp: Any, block: Any, multiprocessors: int) -> None:
        self.xp, self.multiprocessors = xp, multiprocessors
        self.count, self.pixels = block.shape
        self.padded, self.real = round_up(self.pixels, 4), np.dtype(real_type(block.dtype))
        aligned = self.pixels % 4 == 0 and block.data.ptr % min(16, 4 * block.itemsize) == 0
        types = _C_TYPES[block.dtype.char], _C_TYPES[self.real.char]
        self._type = instance("fastobs::Block", *types, bool(aligned))
        self._struct = block, np.uint32(self.count), np.uint32(self.pixels)

    def _launch(
        self, kernel: str, parameters: tuple[int, ...], blocks: int, threads: int, *arguments: Any
    ) -> None:
        name = instance(kernel, self._type, *parameters)
        launch("linear", name, blocks, threads, self._struct, *arguments)

    def _upload(self, rows: Array, centre: Array | None = None) -> Any:
        """Padded rows in whole groups, and after them the centre, in one transfer."""
        groups, size = _groups(len(rows))
        padded = np.zeros((groups * size + (centre is not None), self.padded), self.real)
        with np.errstate(over="ignore"):  # callers refuse the infinite results
            padded[: len(rows), : self.pixels] = rows
            if centre is not None:
                padded[-1, : self.pixels] = centre
        return self.xp.asarray(padded)

    def _slabs(self, groups: int = 1) -> tuple[int, int, int, int]:
        """The images in a slab, the slabs, the blocks and their threads: enough to fill the GPU."""
        threads = min(THREADS, round_up(self.padded // 4, WARP))
        across = groups * divide_up(self.padded, 4 * threads)
        depth = divide_up(self.count * across, 8 * self.multiprocessors)
        depth = min(_MOST_DEPTH, round_up(depth + 1, 16))
        slabs = divide_up(self.count, depth)
        return depth, slabs, slabs * across, threads

    def summarize(self, keys: Array) -> tuple[Array, Array]:
        depth, slabs, blocks, threads = self._slabs()
        sums, prints = self.xp.empty((slabs, self.padded)), self.xp.zeros(self.count, np.uint64)
        self._launch("summarize", (), blocks, threads, np.uint32(depth), keys, sums, prints)
        return sums.sum(axis=0)[: self.pixels], prints

    def _outputs(self, rows: Array, k: int, centre: Array | None, totals: Array | None) -> Any:
        (groups, size), spans = _groups(k), divide_up(self.pixels, _SPAN)
        outputs = self.xp.empty((spans, self.count, groups * size))
        blocks = groups * spans * divide_up(self.count, _TILE_IMAGES)
        arguments = rows, np.uint32(groups), centre, totals, outputs
        self._launch("project", (size, centre is not None), blocks, THREADS, *arguments)
        return outputs.sum(axis=0) if spans > 1 else outputs[0]

    def project(self, channels: Array) -> Any:
        rows = self._upload(channels)
        totals = np.zeros(len(rows))
        totals[: len(channels)] = channels.sum(axis=1, dtype=np.float64)
        outputs = self._outputs(rows, len(channels), None, self.xp.asarray(totals))
        return outputs[:, : len(channels)]

    def scatter_product(self, centre: Array, vectors: Array) -> Any:
        rows, k = self._upload(vectors, centre), len(vectors)
        quads = _SUM_BYTES // (4 * k * self.real.itemsize)
        if k <= 2 and self.padded <= 4 * quads * _MOST_THREADS:
            partial = self._in_one_pass(rows, k, quads)
        else:
            partial = self._in_two_passes(rows, k)
        return partial.sum(axis=0, dtype=np.float64)[:k, : self.pixels]

    def _in_one_pass(self, rows: Array, k: int, quads: int) -> Any:
        threads = round_up(divide_up(self.padded, 4 * quads), WARP)
        # Whole waves of blocks, so that no multiprocessor is left to finish alone.
        wave = self.multiprocessors * max(1, 512 // threads)
        blocks = min(self.count, round_up(divide_up(self.count, _MOST_DEPTH), wave))
        partial = self.xp.empty((blocks, k, self.padded), self.real)
        parameters = k, quads, threads
        self._launch("scatter_product", parameters, blocks, threads, rows, rows[-1], partial)
        return partial

    def _in_two_passes(self, rows: Array, k: int) -> Any:
        weights = self._outputs(rows, k, rows[-1], None).astype(self.real, "C", copy=False)
        groups, size = _groups(k)
        depth, slabs, blocks, threads = self._slabs(groups)
        partial = self.xp.empty((slabs, groups * size, self.padded), self.real)
        arguments = np.uint32(depth), weights, np.uint32(groups), rows[-1], partial
        self._launch("back_project", (size,), blocks, threads, *arguments)
        return partial
