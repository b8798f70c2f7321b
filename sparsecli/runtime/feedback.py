"""How the core tells its caller about progress, estimates and warnings without printing."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from sparsecli.errors import SparsecliWarning, with_keywords


class Listener:
    """What a Python caller gets: ordinary warnings, and otherwise silence."""

    def warn(self, message: str) -> None:
        warnings.warn(with_keywords(message), SparsecliWarning, stacklevel=2)

    def found(self, **facts: Any) -> None:
        """Report an estimate, such as `sigma`."""

    def learned(self, dictionary: Any) -> None:
        """Report a dictionary that was learned on the way to the result."""

    def progress(self, done: int, total: int, objective: float | None = None) -> None:
        """Report that a long job has advanced."""


_DEFAULT = Listener()
_listener: ContextVar[Listener] = ContextVar("listener", default=_DEFAULT)


def listener() -> Listener:
    return _listener.get()


@contextmanager
def listening(new: Listener) -> Iterator[None]:
    token = _listener.set(new)
    try:
        yield
    finally:
        _listener.reset(token)
