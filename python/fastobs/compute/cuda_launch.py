"""Compile a kernel from a .cu file on first use, and launch it."""

import functools
import hashlib
from pathlib import Path
from typing import Any

import numpy as np

from fastobs import _core
from fastobs.compute.draws import Draws

# Beside the compiled core, since an editable install keeps the Python files elsewhere.
KERNELS = Path(str(_core.__file__)).with_name("kernels")
OPTIONS = ("--std=c++17", f"-I{KERNELS}")

WARP, THREADS = 32, 256


def divide_up(size: int, step: int) -> int:
    return -(-size // step)


def round_up(size: int, step: int) -> int:
    return divide_up(size, step) * step


def instance(name: str, *parameters: object) -> str:
    """A C++ template with its arguments, such as ``project<float, 4, true>``."""
    words = (str(p).lower() if isinstance(p, bool) else str(p) for p in parameters)
    return f"{name}<{', '.join(words)}>"


@functools.cache
def source_code(source: str) -> str:
    """CuPy's disk cache does not look into included files, so their hash is part of the code."""
    digest = hashlib.sha256()
    for folder in ("cuda", "shared"):
        for path in sorted((KERNELS / folder).iterdir()):
            digest.update(path.read_bytes())
    return f'#include "cuda/{source}.cu"\n// {digest.hexdigest()}\n'


@functools.cache
def compiled_kernel(source: str, kernel: str) -> Any:
    import cupy

    name = f"fastobs::{kernel}"
    module = cupy.RawModule(code=source_code(source), options=OPTIONS, name_expressions=[name])
    return module.get_function(name)


def _laid_out(value: Any) -> tuple[np.dtype[Any], Any]:
    """A value's type as C lays it out, and its contents."""
    if isinstance(value, np.generic):
        return value.dtype, value
    if isinstance(value, Draws):
        seed, first, label, stream = value.key
        value = np.uint64(seed), np.uint64(first), np.uint32(label), np.uint32(stream)
    if isinstance(value, tuple):
        types, contents = zip(*map(_laid_out, value), strict=True)
        return np.dtype([(f"f{i}", field) for i, field in enumerate(types)], align=True), contents
    return np.dtype(np.uintp), 0 if value is None else _pointed_to(value).data.ptr


def _pointed_to(array: Any) -> Any:
    if not (hasattr(array, "__cuda_array_interface__") and array.flags.c_contiguous):
        raise TypeError(f"expected a contiguous CuPy array or a NumPy scalar, got {type(array)}")
    return array


def _argument(value: Any) -> Any:
    if isinstance(value, Draws | tuple):
        dtype, contents = _laid_out(value)
        return np.array([contents], dtype)  # CuPy passes a NumPy array of one item by value
    return value if value is None or isinstance(value, np.generic) else _pointed_to(value)


def launch(
    source: str, kernel: str, blocks: int | tuple[int, ...], threads: int, *arguments: Any
) -> None:
    """Run `kernel`, of namespace fastobs in cuda/`source`.cu, on CuPy's current stream.

    An argument is a contiguous CuPy array or None for a pointer, a NumPy scalar of the parameter's
    exact type, a `Draws`, or a tuple of these for a struct or a C array inside one.
    """
    grid = blocks if isinstance(blocks, tuple) else (blocks,)
    if all(grid):
        compiled_kernel(source, kernel)(grid, (threads,), tuple(map(_argument, arguments)))
