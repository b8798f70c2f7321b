"""Where blocks are worked on: here, unless the caller lends other machines."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# Returns a function that does the same as the given one, but elsewhere, and waits for that.
Export = Callable[[Callable], Callable]

_export: ContextVar[Export | None] = ContextVar("export", default=None)


def exporter() -> Export | None:
    return _export.get()


@contextmanager
def exporting(export: Export) -> Iterator[None]:
    token = _export.set(export)
    try:
        yield
    finally:
        _export.reset(token)
