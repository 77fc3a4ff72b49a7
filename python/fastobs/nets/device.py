"""Carry fastobs's device and thread count over to torch."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from fastobs.arrays import Array, is_on_gpu
from fastobs.compute import active_backend, thread_count


@contextmanager
def torch_device() -> Iterator[torch.device]:
    """Yield the active device, with torch held to the active thread count."""
    threads = torch.get_num_threads()
    torch.set_num_threads(thread_count())
    try:
        yield torch.device(active_backend().name)
    finally:
        torch.set_num_threads(threads)


def as_tensor(array: Array, device: torch.device) -> torch.Tensor:
    """A float32 tensor on the device, without a copy where the array already is one."""
    if is_on_gpu(array):
        return torch.from_dlpack(array).to(device, torch.float32)  # type: ignore[attr-defined]
    return torch.from_numpy(np.require(array, np.float32, ["C", "W"])).to(device)
