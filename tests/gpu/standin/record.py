"""List the real CuPy's names and parameters: python record.py > cupy_api.txt. It needs no GPU."""

import importlib
import inspect
import re

import numpy as np

COUNTERPARTS = {
    "cupy": "numpy",
    "cupy.fft": "numpy.fft",
    "cupy.lib.stride_tricks": "numpy.lib.stride_tricks",
    "cupy.linalg": "numpy.linalg",
    "cupyx.scipy.fft": "scipy.fft",
    "cupyx.scipy.linalg": "scipy.linalg",
}


def parameters(value):
    """A function's parameters, "**" if it takes any keyword, "()" if none; else nothing."""
    if not callable(value) or isinstance(value, type) or value in (np.iinfo, np.finfo):
        return []
    try:
        named = inspect.signature(value).parameters.values()
        names = ["**" if p.kind == p.VAR_KEYWORD else p.name for p in named]
    except (TypeError, ValueError):  # compiled: the signature heads the docstring
        heading = re.match(r"[\w.]+\((.*)\)", value.__doc__ or "")
        names = re.findall(r"(?:^|, )(\w+)", heading[1]) if heading else ["**"]
    return [name for name in names if name != "self"] or ["()"]


def lines():
    owners = {
        name: (importlib.import_module(name), importlib.import_module(counterpart))
        for name, counterpart in COUNTERPARTS.items()
    }
    owners["cupy.ndarray"] = owners["cupy"][0].ndarray, np.ndarray
    for name, (owner, counterpart) in owners.items():
        for attribute in sorted(set(dir(owner)) & set(dir(counterpart))):
            value = getattr(owner, attribute)
            if not attribute.startswith("_") and not inspect.ismodule(value):
                yield " ".join([f"{name}.{attribute}", *parameters(value)])


if __name__ == "__main__":
    print("\n".join(lines()))
