"""The device, thread count and instruction set that calls use."""

import functools
import os
import pkgutil
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

from fastobs import _core
from fastobs.errors import InputError, unknown_name

if TYPE_CHECKING:
    from threadpoolctl import ThreadpoolController

    from fastobs.compute.backend import Backend

_BACKENDS = {"cpu": "fastobs.compute.cpu:CpuBackend", "cuda": "fastobs.compute.cuda:CudaBackend"}

_device: ContextVar[str] = ContextVar("device", default="cpu")
_threads: ContextVar[int | None] = ContextVar("threads", default=None)


@functools.cache
def _backend(device: str) -> "Backend":
    if device not in _BACKENDS:
        raise unknown_name("device", device, _BACKENDS)
    backend: Backend = pkgutil.resolve_name(_BACKENDS[device])()
    return backend


def active_backend() -> "Backend":
    """The back end of the enclosing `using`; by default the CPU."""
    return _backend(_device.get())


def thread_count() -> int:
    """The count set by `using`, else OMP_NUM_THREADS, else the cores that this process may use."""
    if threads := _threads.get():
        return threads
    if (limit := os.environ.get("OMP_NUM_THREADS", "")).isdecimal() and int(limit):
        return int(limit)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def using(*, threads: int | None = None, device: str | None = None) -> Iterator[None]:
    """Run the enclosed calls on a number of CPU threads, or on "cpu" or "cuda"."""
    with ExitStack() as stack:
        if device is not None:
            stack.callback(_device.reset, _device.set(_backend(str(device)).name))
        if threads is not None:
            if not isinstance(threads, int) or threads < 1:
                raise InputError(f"threads: expected a whole number from 1, got {threads!r}")
            from threadpoolctl import threadpool_limits

            stack.callback(_threads.reset, _threads.set(threads))
            import scipy.linalg  # noqa: F401  (a BLAS that loads later would escape the limit)

            stack.enter_context(threadpool_limits(threads))
        yield


@functools.cache
def _blas_pools() -> "ThreadpoolController":
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


_serial_blas_owner = threading.Lock()


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS to one thread between the core's kernels, whose cores its idle threads spin on."""
    with ExitStack() as stack:
        # The limit is global, so only one Python thread may set it and put it back.
        if _serial_blas_owner.acquire(blocking=False):
            stack.callback(_serial_blas_owner.release)
            stack.enter_context(_blas_pools().limit(limits=1))
        yield


def instruction_sets() -> list[str]:
    """The builds of the core that this processor runs, slowest first."""
    return _core.instruction_sets()


def instruction_set() -> str:
    """The build in use: the fastest, unless FASTOBS_ISA or `set_instruction_set` chose another."""
    return instruction_sets()[_core.active_instruction_set()]


def set_instruction_set(name: str) -> None:
    """Use one build of the core in the whole process."""
    if name not in instruction_sets():
        raise InputError(f"this processor runs {', '.join(instruction_sets())}, not {name!r}")
    _core.activate_instruction_set(instruction_sets().index(name))


if _forced := os.environ.get("FASTOBS_ISA"):
    set_instruction_set(_forced)
