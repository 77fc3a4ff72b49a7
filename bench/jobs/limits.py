"""What this machine can do at best: multiply, read memory, and write new memory."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from fastobs.compute import thread_count
from harness import compare


def fill_new(shape):
    with ThreadPoolExecutor(thread_count()) as pool:
        parts = np.array_split(np.empty(shape, np.float32), thread_count())
        list(pool.map(lambda part: part.fill(1), parts))


def rows():
    images = np.ones((20_000, 4096), np.float32)
    square, size = images[:4096], (images.nbytes * 1e-9, "GB")
    yield compare("OpenBLAS `sgemm`", lambda: square @ square, work=(2e-9 * 4096**3, "GFLOP"))
    yield compare("reading memory (`sgemv`)", lambda: images @ images[0], work=size)
    yield compare("filling new memory", lambda: fill_new(images.shape), work=size)
