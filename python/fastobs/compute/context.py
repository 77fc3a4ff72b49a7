"""The thread count and the device that calls use."""

import os
from collections.abc import Iterator
from contextlib import contextmanager


def thread_count() -> int:
    return os.cpu_count() or 1


@contextmanager
def using(*, threads: int | None = None, device: str | None = None) -> Iterator[None]:
    yield
