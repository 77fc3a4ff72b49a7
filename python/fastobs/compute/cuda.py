"""The GPU back end: the kernels in cpp/cuda, and CuPy for cuBLAS, cuSOLVER and cuFFT."""

import importlib
import math
import os
from typing import Any

import numpy as np

from fastobs.arrays import Array, Shape, to_host
from fastobs.compute.backend import Backend, kernel_type, real_type
from fastobs.compute.cuda_launch import THREADS, WARP, divide_up, instance, launch, round_up
from fastobs.compute.cuda_linear import DeviceBlock
from fastobs.compute.draws import Draws, Finish
from fastobs.errors import InputError

# A kernel's thread makes a patch of 16 pixels, and four of them share a run of 64.
_RUN_PIXELS, _PATCHES_IN_RUN = 64, 4
_FLOAT32_DEPTH = 1024  # images multiplied in float32 between two additions to a float64 total
_MOST_VECTORS = 64  # in one launch, whose partial sums take memory


def _working_cupy() -> Any:
    """CuPy, once it is known to have its libraries and a GPU."""
    try:
        import cupy

        cupy.cuda.runtime.getDeviceCount()
        import cupy.cublas
    except ImportError as error:
        raise InputError(
            "the device cuda needs CuPy and NVIDIA's libraries; install them with: "
            "pip install 'fastobs[cuda13]' (or cuda12, if nvidia-smi shows CUDA 12)"
        ) from error
    except RuntimeError as error:
        raise InputError(
            f"CuPy finds no usable GPU ({str(error).splitlines()[0]}); install an NVIDIA driver "
            "for CuPy's CUDA version, or use the device cpu"
        ) from error
    if os.environ.get("CUPY_TF32", "0") != "0":
        raise InputError("CUPY_TF32 rounds products to three digits; unset it to use fastobs")
    return cupy


def _patches(pixels: int) -> int:
    return divide_up(pixels, _RUN_PIXELS) * _PATCHES_IN_RUN


def _finish_struct(finish: Finish) -> tuple[Any, ...]:
    return *(finish.signals or (None, None)), finish.noise, np.float32(finish.noise_sd)


def _aligned(side: int, out: Array, finish: Finish) -> bool:
    """Whether every four pixels can be loaded and stored as one."""
    arrays: list[Any] = [out, *(finish.signals or ())[:1]]
    return bool(side % 4 == 0) and all(array.data.ptr % 16 == 0 for array in arrays)


class CudaBackend(Backend):
    name = "cuda"
    launch = staticmethod(launch)

    def __init__(self) -> None:
        self.xp = _working_cupy()
        device = self.xp.cuda.Device()
        attributes = device.attributes
        self.multiprocessors: int = attributes["MultiProcessorCount"]
        # True of the A100 and H100; most other cards are 32 or 64 times slower in float64.
        self.has_fast_float64: bool = attributes["SingleToDoublePrecisionPerfRatio"] <= 4
        self.block_pixels = min(2**25, device.mem_info[1] // 256)

    @property
    def linalg(self) -> Any:
        return importlib.import_module("cupyx.scipy.linalg")

    @property
    def fft(self) -> Any:
        return importlib.import_module("cupyx.scipy.fft")

    def asarray(self, array: Array, dtype: Any = None) -> Array:
        on_device: Array = self.xp.asarray(array, dtype)
        return on_device

    def takes_directly(self, images: Array) -> bool:
        return bool(
            isinstance(images, self.xp.ndarray)
            and images.dtype == kernel_type(images.dtype)
            and images.flags.c_contiguous
            and images.device.id == self.xp.cuda.runtime.getDevice()
        )

    def as_block(self, images: Array) -> Array:
        if not self.takes_directly(images):
            images = self.xp.asarray(images, kernel_type(images.dtype), order="C")
        return images.reshape(len(images), math.prod(images.shape[1:]))

    def available_memory(self) -> int:
        pool = self.xp.get_default_memory_pool()
        free = self.xp.cuda.Device().mem_info[0] + pool.free_bytes()
        return int(min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free)

    def random_words(self, draws: Draws, size: int) -> Array:
        out: Array = self.xp.empty((draws.count, size), np.uint32)
        blocks = divide_up(draws.count * divide_up(size, 4), THREADS)
        arguments = out, np.uint64(draws.count), np.uint32(size), draws
        launch("synthesis", "fill_words", blocks, THREADS, *arguments)
        return out

    def finish_images(self, out: Array, finish: Finish, *, keep: bool) -> None:
        count, pixels = out.shape
        kernel = instance("finish_images", _aligned(pixels, out, finish))
        arguments = out, np.uint64(count), np.uint32(pixels), np.bool_(keep), _finish_struct(finish)
        blocks = divide_up(count * _patches(pixels), THREADS)
        launch("synthesis", kernel, blocks, THREADS, *arguments)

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
        (count, pixels), sides = out.shape, (*shape[::-1], 1)[:3]
        field = (
            (self.asarray(thresholds, np.uint32), np.uint32(len(thresholds))),
            tuple(map(np.uint32, sides)),
            np.uint32(len(shape)),
            np.float32(amplitude),
            np.float32(steepness),
        )
        threads = min(THREADS, round_up(_patches(pixels), WARP))
        tile = instance("fastobs::Tile", *sides, threads)
        kernel = instance("fill_lumpy", tile, _aligned(sides[0], out, finish))
        blocks = count * divide_up(_patches(pixels), threads)
        launch("synthesis", kernel, blocks, threads, out, field, draws, _finish_struct(finish))

    def _on_device(self, block: Array) -> DeviceBlock:
        return DeviceBlock(self.xp, self.as_block(block), self.multiprocessors)

    def summarize(self, block: Array) -> tuple[Array, Array]:
        images = self._on_device(block)
        # The cached keys may lie on another GPU than the current one.
        sums, fingerprints = images.summarize(self.asarray(self.fingerprint_keys(images.padded)))
        return to_host(sums), to_host(fingerprints)

    def project(self, block: Array, channels: Array) -> Array:
        images, parts = self._on_device(block), range(0, len(channels), _MOST_VECTORS)
        return np.hstack([to_host(images.project(channels[i : i + _MOST_VECTORS])) for i in parts])

    def scatter_product(self, block: Array, centre: Array, vectors: Array) -> Array:
        images = self._on_device(block)
        parts = (vectors[i : i + _MOST_VECTORS] for i in range(0, len(vectors), _MOST_VECTORS))
        return np.vstack([to_host(images.scatter_product(centre, part)) for part in parts])

    def add_scatter(self, block: Array, centre: Array, total: Array) -> None:
        real = np.float64 if self.has_fast_float64 else real_type(block.dtype)
        depth = max(512, self.block_pixels // len(total)) if real is np.float64 else _FLOAT32_DEPTH
        middle = self.asarray(centre, np.float64)
        buffer = self.xp.empty((min(depth, len(block)), len(total)), real)
        products = total if real is np.float64 else self.xp.zeros(total.shape, real)
        for start in range(0, len(block), depth):
            part = block[start : start + depth]
            centred = self.xp.subtract(part, middle, out=buffer[: len(part)])
            self.xp.cublas.syrk("T", centred, products, beta=float(products is total), lower=True)
            if products is not total:
                total += products

    def mirror(self, matrix: Array, scale: float = 1.0) -> None:
        tiles = divide_up(len(matrix), WARP)
        arguments = matrix, np.uint32(len(matrix)), np.float64(scale)
        launch("linear", "mirror", (tiles, tiles), THREADS, *arguments)

    def cholesky(self, matrix: Array) -> Array | None:
        import cupyx

        try:
            with cupyx.errstate(linalg="raise"):  # by default CuPy returns a failed factor
                factor: Array = self.xp.linalg.cholesky(matrix)
        except np.linalg.LinAlgError:
            return None
        return factor
