"""The modules cupy and cupyx for the host, with only the names that the real ones have."""

import contextlib
import importlib
from types import ModuleType, SimpleNamespace

import numpy as np
import scipy.fft
import scipy.linalg

from gpu.standin.arrays import API, like_cupy, ndarray, unwrapped
from gpu.standin.kernels import RawModule
from gpu.standin.record import COUNTERPARTS


class Module(ModuleType):
    def __init__(self, name, /, **own):
        super().__init__(name)
        vars(self).update(own, __path__=[])

    def __getattr__(self, attribute):
        if (name := f"{self.__name__}.{attribute}") not in API:
            raise AttributeError(f"CuPy has no {name}")
        value = getattr(importlib.import_module(COUNTERPARTS[self.__name__]), attribute)
        return like_cupy(name, value) if API[name] else value


def asarray(a, dtype=None, order=None):
    if isinstance(a, ndarray):
        return ndarray(np.asarray(unwrapped(a), dtype, order))
    host = np.array(unwrapped(a, host_allowed=True), dtype, order=order or "K")
    return ndarray(host.astype(host.dtype.newbyteorder("="), copy=False))


def empty(shape, dtype=float, order="C"):
    """Filled with NaN or large numbers, so that a value left unwritten shows."""
    host = np.empty(shape, dtype, order)
    host.reshape(-1, order="A").view(np.uint8).fill(255)
    return ndarray(host)


def syrk(trans, a, out, alpha=1.0, beta=0.0, lower=False):
    assert a.dtype == out.dtype
    assert a.flags.c_contiguous
    assert out.flags.c_contiguous
    left, target = unwrapped(a.T if trans == "T" else a), unwrapped(out)
    triangle = np.tri(len(target), dtype=bool)
    with np.errstate(all="ignore"):
        result = alpha * (left @ left.T) + (beta * target if beta else 0)
    np.copyto(target, result, where=triangle if lower else triangle.T)
    return out


def irfft(x, n, axis=-1, norm=None):
    """SciPy ignores the imaginary part of a frequency that is its own mirror; cuFFT may not."""
    own_mirrors = x.take([0, 0 if n % 2 else n // 2], axis)
    assert np.abs(own_mirrors.imag).max() <= 1e-6 * np.abs(x).max(), "the input is not Hermitian"
    return scipy.fft.irfft(x, n, axis, norm)


class Linalg:
    """Like cuSOLVER's, this Cholesky fails silently unless errstate says otherwise."""

    mode = "ignore"

    @contextlib.contextmanager
    def errstate(self, *, linalg):
        self.mode = linalg
        try:
            yield
        finally:
            del self.mode

    def cholesky(self, a):
        factor, failure = scipy.linalg.lapack.dpotrf(unwrapped(a), lower=True)
        if failure and self.mode == "raise":
            raise np.linalg.LinAlgError(f"devInfo = {failure}")
        return ndarray(factor.astype(a.dtype, "C"))


def make_modules(card):
    """What goes into sys.modules."""
    linalg = Linalg()
    pool = SimpleNamespace(free_bytes=lambda: 0, used_bytes=lambda: card.used, get_limit=lambda: 0)
    own = {
        "cupy": {
            "card": card,
            "ndarray": ndarray,
            "RawModule": RawModule,
            "asarray": asarray,
            "array": lambda obj, dtype=None, order="K": asarray(obj, dtype, order).copy(order),
            "asnumpy": lambda a: a.get() if isinstance(a, ndarray) else np.asarray(a),
            "empty": empty,
            "from_dlpack": lambda array: ndarray(np.from_dlpack(array)),
            "get_default_memory_pool": lambda: pool,
        },
        "cupy.cuda": {
            "runtime": SimpleNamespace(getDeviceCount=lambda: 1, getDevice=lambda: 0),
            "Device": lambda: SimpleNamespace(
                attributes=card.attributes,
                mem_info=(card.capacity - card.used, card.capacity),
                synchronize=lambda: None,
            ),
        },
        "cupy.cublas": {"syrk": syrk},
        "cupy.lib": {},
        "cupy.linalg": {"cholesky": linalg.cholesky},
        "cupyx": {"errstate": linalg.errstate},
        "cupyx.scipy": {},
        "cupyx.scipy.fft": {"irfft": like_cupy("cupyx.scipy.fft.irfft", irfft)},
    }
    modules = {name: Module(name, **own.get(name, {})) for name in [*own, *COUNTERPARTS]}
    for name, module in modules.items():
        parent, _, child = name.rpartition(".")
        if parent:
            setattr(modules[parent], child, module)
    return modules
