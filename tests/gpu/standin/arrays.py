"""cupy.ndarray for the host: NumPy's arithmetic, behind CuPy's restrictions."""

import functools
import operator
import sys
import weakref
from pathlib import Path
from types import SimpleNamespace

import numpy as np

# Each name that CuPy has, and a function's parameters; record.py writes it.
API = {
    name: parameters
    for name, *parameters in map(
        str.split, Path(__file__).with_name("cupy_api.txt").read_text().splitlines()
    )
}


class OutOfMemoryError(MemoryError):
    pass


class Card:
    """The imagined GPU. A test may change these before the back end is made."""

    def __init__(self):
        self.capacity, self.used, self._live = 2**30, 0, set()
        self.attributes = {"MultiProcessorCount": 3, "SingleToDoublePrecisionPerfRatio": 2}
        self.downloaded = 0  # bytes

    def hold(self, array):
        owner = array
        while (owner := getattr(owner, "base", None)) is not None:
            array = owner if isinstance(owner, np.ndarray) else array
        if id(array) not in self._live:
            if self.used + array.nbytes > self.capacity:
                raise OutOfMemoryError(f"{array.nbytes:,} bytes, with {self.used:,} in use")
            self._live.add(id(array))
            self.used += array.nbytes
            weakref.finalize(array, self._release, id(array), array.nbytes)

    def _release(self, key, size):
        self._live.remove(key)
        self.used -= size


def to_device(value):
    """Wrap a result. As in CuPy, even a single number stays on the device."""
    if isinstance(value, np.ndarray | np.generic):
        return ndarray(np.asarray(value))
    if isinstance(value, tuple | list):
        return (list if isinstance(value, list) else tuple)(map(to_device, value))
    return value


def unwrapped(value, *, host_allowed=False):
    if isinstance(value, ndarray):
        return value._host
    if isinstance(value, np.ndarray) and not host_allowed:
        raise TypeError(f"Unsupported type {type(value)}")
    if type(value) in (tuple, list):
        return type(value)(unwrapped(item, host_allowed=host_allowed) for item in value)
    return value


def like_cupy(name, function):
    """A NumPy or SciPy function that takes only device arrays and the keywords of CuPy's `name`."""
    parameters = API[name]

    def call(*arguments, **keywords):
        if "**" not in parameters and (unknown := set(keywords) - set(parameters)):
            raise TypeError(f"{name} has no keyword {unknown}")
        if isinstance(function, np.ufunc) and any(type(a) in (list, tuple) for a in arguments):
            raise TypeError(f"Unsupported type list in {name}")
        keywords = {key: unwrapped(value) for key, value in keywords.items()}
        with np.errstate(all="ignore"):  # a GPU raises no floating-point warnings
            return to_device(function(*unwrapped(arguments), **keywords))

    return call


class ndarray:
    __array_priority__ = 100
    __hash__ = None
    card = Card()
    device = SimpleNamespace(id=0)

    def __init__(self, host):
        if host.dtype.char not in "?bhilqBHILQefdFD" or not host.dtype.isnative:
            raise ValueError(f"Unsupported dtype {host.dtype}")
        self.card.hold(host)
        self._host = host

    def __getattr__(self, name):
        if f"cupy.ndarray.{name}" not in API:
            raise AttributeError(f"cupy.ndarray has no {name}")
        value = getattr(self._host, name)
        return like_cupy(f"cupy.ndarray.{name}", value) if callable(value) else to_device(value)

    @property
    def data(self):
        return SimpleNamespace(ptr=self._host.ctypes.data)

    @property
    def flags(self):
        names = ("c_contiguous", "f_contiguous", "owndata")
        return SimpleNamespace(**{name: getattr(self._host.flags, name) for name in names})

    @property
    def __cuda_array_interface__(self):
        return self._host.__array_interface__

    def get(self):
        self.card.downloaded += self._host.nbytes
        return self._host.copy()

    def astype(self, dtype, order="K", casting=None, subok=None, copy=True):
        if casting is not None or subok is not None:
            raise TypeError("casting and subok are not supported")
        with np.errstate(all="ignore"):
            return ndarray(self._host.astype(dtype, order, copy=copy))

    def __array__(self, *arguments, **keywords):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __array_ufunc__(self, ufunc, method, *arguments, **keywords):
        if method != "__call__":
            return NotImplemented
        return getattr(sys.modules["cupy"], ufunc.__name__)(*arguments, **keywords)

    def __array_function__(self, function, types, arguments, keywords):
        path = [*function.__module__.split(".")[1:], function.__name__]
        return functools.reduce(getattr, path, sys.modules["cupy"])(*arguments, **keywords)

    def __getitem__(self, index):
        return to_device(self._host[unwrapped(index, host_allowed=True)])

    def __setitem__(self, index, value):
        if type(value) in (list, tuple):
            raise TypeError("a list cannot be assigned to a CuPy array")
        with np.errstate(all="ignore"):
            self._host[unwrapped(index, host_allowed=True)] = unwrapped(value)

    def __iter__(self):
        return (self[i] for i in range(len(self)))

    def __repr__(self):
        return f"device {self._host!r}"


def _operator(function, *, reflected=False):
    def method(*operands):
        if any(type(operand) in (list, tuple) for operand in operands):
            raise TypeError("Unsupported type list")
        with np.errstate(all="ignore"):
            return to_device(function(*unwrapped(operands[::-1] if reflected else operands)))

    return method


def _forwarded(name):
    return lambda self, *arguments, **keywords: getattr(self._host, name)(*arguments, **keywords)


_ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul"]
_BITWISE = ["and", "or", "xor", "lshift", "rshift"]
for _name in _ARITHMETIC + _BITWISE:
    _function = getattr(operator, f"__{_name}__")
    setattr(ndarray, f"__{_name}__", _operator(_function))
    setattr(ndarray, f"__r{_name}__", _operator(_function, reflected=True))
    setattr(ndarray, f"__i{_name}__", _operator(getattr(operator, f"__i{_name}__")))
for _name in ("lt", "le", "eq", "ne", "gt", "ge", "neg", "pos", "abs", "invert"):
    setattr(ndarray, f"__{_name}__", _operator(getattr(operator, _name)))
for _name in ("len", "bool", "int", "float", "complex", "format", "dlpack", "dlpack_device"):
    setattr(ndarray, f"__{_name}__", _forwarded(f"__{_name}__"))
