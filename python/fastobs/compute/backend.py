"""What a device provides.

A block is a 2-D array on the device, one image a row. Images and full matrices stay on the device.
Vectors, channels and everything else that is small come and go as float64 NumPy arrays.
"""

import functools
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from fastobs.arrays import Array, Shape, to_host
from fastobs.compute.draws import Draws, Finish
from fastobs.errors import InputError

_KERNEL_TYPES = tuple(map(np.dtype, (np.float32, np.float64, np.int16, np.uint16, np.uint8)))


def kernel_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type in which kernels take pixels of this type, without losing digits."""
    native = dtype.newbyteorder("=")
    if native in _KERNEL_TYPES:
        return native
    return np.dtype(np.float32 if dtype.itemsize <= 2 else np.float64)


def real_type(dtype: np.dtype[Any]) -> type[np.floating[Any]]:
    """The type in which a block of this type is multiplied, once it is centred."""
    return np.float64 if dtype == np.float64 else np.float32


def format_bytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e8 else f"{size / 1e6:.1f} MB"


class Backend(ABC):
    name: str
    xp: Any  # numpy or cupy
    block_pixels: int  # the size of a block that has to be made, read or converted

    @property
    @abstractmethod
    def linalg(self) -> Any:
        """scipy.linalg, or its counterpart."""

    @property
    @abstractmethod
    def fft(self) -> Any:
        """scipy.fft, or its counterpart."""

    @abstractmethod
    def asarray(self, array: Array, dtype: Any = None) -> Array:
        """Bring an array from either device to this one."""

    @abstractmethod
    def takes_directly(self, images: Array) -> bool:
        """Whether `as_block` can use this stack of images without a copy."""

    @abstractmethod
    def available_memory(self) -> int:
        """The bytes that can still be allocated."""

    def as_block(self, images: Array) -> Array:
        """Turn a stack of images into a block, copying only if the kernels need it."""
        if not self.takes_directly(images):
            images = self.xp.require(
                self.asarray(images), kernel_type(images.dtype), requirements=["C"]
            )
        return images.reshape(len(images), -1)

    def require_memory(self, size: float, what: str, remedy: str) -> None:
        """Refuse, before it is allocated, what cannot fit."""
        if size > 2**26 and size > (available := self.available_memory()):
            raise InputError(
                f"{what} needs {format_bytes(size)} of memory, "
                f"and {format_bytes(available)} is free; {remedy}"
            )

    @abstractmethod
    def random_words(self, draws: Draws, size: int) -> Array:
        """(count, size) uint32: word i of an image is word i % 4 of its counter i // 4."""

    @abstractmethod
    def finish_images(self, out: Array, finish: Finish, *, keep: bool) -> None:
        """Add signal and noise to the float32 block `out`, or without `keep` to zero."""

    @abstractmethod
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
        """Fill the float32 block `out` with lumps amplitude·exp(-steepness·r²), and finish it."""

    @functools.lru_cache(maxsize=8)  # noqa: B019  (a back end lives as long as the process)
    def fingerprint_keys(self, pixels: int) -> Array:
        """The hash's key for each pixel, on the device. Saved models depend on these."""
        return self.random_words(Draws(0, 0, 0, 1), pixels + pixels % 2).ravel()

    @abstractmethod
    def summarize(self, block: Array) -> tuple[Array, Array]:
        """The sum of the images, and each image's uint64 fingerprint."""

    @abstractmethod
    def project(self, block: Array, channels: Array) -> Array:
        """(count, k): block @ channels.T, without losing digits to an offset in the images."""

    def scatter_product(self, block: Array, centre: Array, vectors: Array) -> Array:
        """(k, pixels): vectors @ Xᵀ X for X = block - centre. The centre is exact in float32."""
        real = real_type(block.dtype)
        middle, directions = self.asarray(centre, real), self.asarray(vectors, real)
        total = self.xp.zeros(vectors.shape)
        step = max(1, self.block_pixels // block.shape[1])
        for start in range(0, len(block), step):
            centred = block[start : start + step] - middle
            total += (directions @ centred.T) @ centred
        return to_host(total)

    @abstractmethod
    def add_scatter(self, block: Array, centre: Array, total: Array) -> None:
        """Add Xᵀ X, for X = block - centre, to at least the lower triangle of `total`."""

    @abstractmethod
    def mirror(self, matrix: Array, scale: float = 1.0) -> None:
        """Scale the lower triangle in place, and copy it to the upper."""

    @abstractmethod
    def cholesky(self, matrix: Array) -> Array | None:
        """The lower Cholesky factor from the lower triangle, or None if there is none."""
