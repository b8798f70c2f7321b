"""How the core tells its caller about progress, estimates and warnings without printing."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from sparsecli.errors import SparsecliWarning, with_keywords

Progress = Callable[[int, int, float | None], None]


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


@dataclass
class Notes(Listener):
    """Keeps the warnings and facts about a piece of work, until it is its turn to be heard."""

    on_progress: Progress | None = None
    warnings: list[str] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)
    dictionary: Any = None

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)

    def found(self, **facts: Any) -> None:
        self.facts |= facts

    def learned(self, dictionary: Any) -> None:
        self.dictionary = self.dictionary or dictionary

    def progress(self, done: int, total: int, objective: float | None = None) -> None:
        if self.on_progress:
            self.on_progress(done, total, objective)

    def pass_on(self, other: Listener) -> None:
        """Hand over the warnings so far, and any dictionary."""
        while self.warnings:
            other.warn(self.warnings.pop(0))
        other.learned(self.dictionary)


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
