"""The fixture `cupy`: the real CuPy where there is a GPU, and elsewhere a stand-in on the host.

A test outside this folder gets it with `from gpu.fixtures import cupy`.
"""

import functools
import os
import sys

import pytest

from fastobs.compute import context, cuda_launch
from fastobs.compute.cuda import CudaBackend
from fastobs.errors import InputError
from gpu.standin.arrays import Card, ndarray
from gpu.standin.modules import make_modules


@functools.cache
def why_no_gpu():
    try:
        CudaBackend()
    except InputError as error:
        return f"no GPU: {error}"
    return None


def _forget_device():
    context._backend.cache_clear()
    cuda_launch.compiled_kernel.cache_clear()


@pytest.fixture
def real_cupy():
    if reason := why_no_gpu():
        pytest.skip(reason)
    return sys.modules["cupy"]


@pytest.fixture
def standin(monkeypatch):
    """The stand-in, whose `card` a test may change before it first uses the device."""
    if os.environ.get("FASTOBS_REAL_GPU") or sys.platform != "linux":
        pytest.skip("the stand-in for CuPy runs on Linux, unless FASTOBS_REAL_GPU is set")
    monkeypatch.setattr(ndarray, "card", Card())
    for name, module in make_modules(ndarray.card).items():
        monkeypatch.setitem(sys.modules, name, module)
    _forget_device()
    yield sys.modules["cupy"]
    _forget_device()


@pytest.fixture
def cupy(request):
    real = os.environ.get("FASTOBS_REAL_GPU") or not why_no_gpu()
    return request.getfixturevalue("real_cupy" if real else "standin")
