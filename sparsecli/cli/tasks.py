"""The work on one input: bytes in and bytes out, so that it runs as well on another machine."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from sparsecli.cli.inputs import Input
from sparsecli.cli.outputs import Target
from sparsecli.errors import with_flags
from sparsecli.io.storage import Draft
from sparsecli.runtime.feedback import Listener, listener, listening

MAIN = "output"
Progress = Callable[[int, int, float | None], None]


@dataclass(frozen=True)
class Fetched:
    """A file with its bytes. Those of a TIFF may be left on the disk, to be read in parts."""

    source: Input
    held: bytes | None

    @cached_property
    def data(self) -> bytes:
        return self.source.read() if self.held is None else self.held


@dataclass(frozen=True)
class Request(Fetched):
    """`index` is the input's place in the batch. `partner` is its mask or reference, if any."""

    index: int
    targets: Mapping[str, Target]
    partner: Fetched | None = None
    nodata: float | None = None
    axes: str | None = None


Task = Callable[[Request], Any]
# What a task gives for each of the request's targets.
Files = dict[str, bytes | str | Draft]


@dataclass
class Notes(Listener):
    """Keeps what the core has to say, until it is that input's turn to be heard."""

    on_progress: Progress | None = None
    warnings: list[str] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)
    dictionary: Any = None
    drafts: list[Draft] = field(default_factory=list)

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


def notes() -> Notes:
    """Those of the input that is being worked on."""
    heard = listener()
    assert isinstance(heard, Notes)
    return heard


@dataclass
class Outcome:
    value: Any = None
    error: Exception | None = None
    warnings: list[str] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)
    seconds: float = 0.0


def attempt(work: Callable[[], Any], on_progress: Progress | None = None) -> Outcome:
    heard, start = Notes(on_progress), time.perf_counter()
    outcome = Outcome(facts=heard.facts)
    try:
        with listening(heard):
            outcome.value = work()
    except Exception as error:
        outcome.error = error
        for draft in heard.drafts:
            draft.close()
    outcome.warnings = list(map(with_flags, heard.warnings))
    outcome.seconds = time.perf_counter() - start
    return outcome
