"""Progress reports from long loops. The library is silent until a listener is set."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Advance = Callable[[float], None]
Listener = Callable[[str, float | None], AbstractContextManager[Advance]]

_listener: ContextVar[Listener | None] = ContextVar("progress_listener", default=None)


def track(label: str, total: float | None) -> AbstractContextManager[Advance]:
    """Announce `total` units of work (None if unknown); call the yielded function as they pass."""
    listener = _listener.get()
    return listener(label, total) if listener else nullcontext(lambda _: None)


@contextmanager
def reporting_to(listener: Listener | None) -> Iterator[None]:
    """Send the progress of the enclosed calls to `listener`."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
