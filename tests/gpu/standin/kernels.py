"""cupy.RawModule for the host: the real .cu files, built by the host compiler."""

import ctypes
import functools
import math
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from gpu.standin.arrays import ndarray

HERE = Path(__file__).parent
# A misaligned load, or an index outside a shared array, stops the process as it would the GPU.
FLAGS = (
    "-std=gnu++17 -O1 -shared -fPIC -pipe -w -fno-strict-aliasing -fno-gnu-unique -nostdlib "
    "-fsanitize=alignment,bounds -fsanitize-undefined-trap-on-error"
)

# Each kernel that has been run, as (code, name).
launched = set()


def _library(code, *options, mode=ctypes.RTLD_LOCAL):
    with tempfile.TemporaryDirectory() as folder:
        command = [*os.environ.get("CXX", "c++").split(), *FLAGS.split(), f"-I{HERE}"]
        command += ["-xc++", "-", *options, "-o", path := f"{folder}/kernel.so"]
        built = subprocess.run(command, input=code, text=True, capture_output=True)
        assert built.returncode == 0, built.stderr
        return ctypes.CDLL(path, mode)


@functools.cache
def _scheduler():
    library = _library('#include "scheduler.cpp"', "-lstdc++", "-lc", mode=ctypes.RTLD_GLOBAL)
    library.run_grid.restype = ctypes.c_char_p
    return library


def _by_value(argument, pointer, kind, size):
    """The bytes that CuPy would pass, which must be of the parameter's type."""
    if argument is None:
        assert pointer, "None for a parameter that is no pointer"
        return np.zeros(1, np.uintp)
    assert isinstance(argument, ndarray) == pointer, f"{type(argument)} for {kind}{size}"
    if not (pointer and kind == "V"):
        given = argument.dtype.kind, argument.dtype.itemsize
        assert given == (kind, size), f"{argument.dtype} for {kind}{size}"
    if pointer:
        return np.array([argument.data.ptr], np.uintp)
    assert argument.size == 1, "a NumPy array in place of a CuPy one"
    return np.array(argument)


class RawKernel:
    def __init__(self, code, options, name):
        _scheduler()
        launched.add((code, name))
        includes = [option for option in options if option.startswith("-I")]
        self._library = _library(
            f'#include "device.hpp"\n{code}\nEXPORT_KERNEL({name})', *includes, "-lm"
        )
        described = (ctypes.c_ubyte * 256)()
        self._parameters = [
            (chr(described[i]) == "*", chr(described[i + 1]), described[i + 2])
            for i in range(0, 3 * self._library.describe(described), 3)
        ]

    def __call__(self, grid, block, args):
        assert all(type(part) is tuple for part in (grid, block, args))
        grid, block = (*grid, 1, 1)[:3], (*block, 1, 1)[:3]
        assert 0 < math.prod(block) <= 1024
        assert all(0 < n < limit for n, limit in zip(grid, (2**31, 2**16, 2**16), strict=True))
        values = [_by_value(a, *p) for a, p in zip(args, self._parameters, strict=True)]
        addresses = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        sizes = [(ctypes.c_uint * 3)(*size) for size in (grid, block)]
        if failure := _scheduler().run_grid(self._library.run_thread, addresses, *sizes):
            raise RuntimeError(failure.decode())


_kernel = functools.cache(RawKernel)


class RawModule:
    def __init__(self, *, code, options=(), name_expressions=()):
        assert type(options) is tuple
        self._code, self._options, self._names = code, options, name_expressions

    def get_function(self, name):
        assert name in self._names
        return _kernel(self._code, self._options, name)
