"""Carry fastobs's device and thread count over to torch."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import numpy as np
import torch

from fastobs.arrays import Array, is_on_gpu
from fastobs.compute import active_backend, thread_count
from fastobs.errors import InputError

_global_generators = threading.RLock()


@contextmanager
def torch_device() -> Iterator[torch.device]:
    """Yield the active device, with torch held to the active thread count and to float32."""
    threads = torch.get_num_threads()
    torch.set_num_threads(thread_count())
    try:
        device = torch.device(active_backend().name)
        if device.type == "cuda" and not torch.cuda.is_available():
            raise InputError("this torch cannot use CUDA; install a CUDA build, or use the CPU")
        with exact_cuda() if device.type == "cuda" else nullcontext():
            yield device
    finally:
        torch.set_num_threads(threads)


@contextmanager
def exact_cuda() -> Iterator[None]:
    """Turn off cuDNN's default of TF32, with its 10-bit mantissa, and its unrepeatable sums."""
    with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
        yield


@contextmanager
def seeded(random: np.random.Generator, device: torch.device) -> Iterator[None]:
    """Seed torch's global generators, which layers draw from, and put them back afterwards."""
    gpus = [torch.cuda.current_device()] if device.type == "cuda" else []
    with _global_generators, torch.random.fork_rng(gpus):
        seed = int(random.integers(2**63))
        torch.default_generator.manual_seed(seed)
        if gpus:
            torch.cuda.manual_seed(seed)
        yield


def as_tensor(array: Array, device: torch.device) -> torch.Tensor:
    """A float32 tensor on the device, without a copy where the array already is one."""
    if is_on_gpu(array):
        return torch.from_dlpack(array).to(device, torch.float32)  # type: ignore[attr-defined]
    return torch.from_numpy(np.require(array, np.float32, ["C", "W"])).to(device)
