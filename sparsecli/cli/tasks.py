"""The work on one input: bytes in and bytes out, so that it runs as well on another machine."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from sparsecli.cli.inputs import Input
from sparsecli.cli.outputs import Target
from sparsecli.errors import with_flags
from sparsecli.io.disk import Contents, Draft, read_head
from sparsecli.io.names import format_in
from sparsecli.runtime.feedback import Notes, Progress, listener, listening

MAIN = "output"


class Order(NamedTuple):
    """An input with its place in the batch, and its targets by role."""

    number: int
    source: Input
    targets: dict[str, Target]


@dataclass(frozen=True)
class InputFile:
    """A file that a task reads. With no `content` it is on the disk, and can be read in parts."""

    source: Input
    content: bytes | None

    @staticmethod
    def of(source: Input, stays: bool) -> "InputFile":
        """Return it with its bytes, unless the task `stays` here and can read the disk itself."""
        if stays and (source.is_regular_file() or source.is_many_files()) and not source.problem:
            return InputFile(source, None)
        return InputFile(replace(source, scratch=None), source.read())

    @property
    def is_on_disk(self) -> bool:
        return self.content is None

    @cached_property
    def data(self) -> bytes:
        return self.source.read() if self.content is None else self.content

    @cached_property
    def head(self) -> bytes:
        """This is enough of the file's start to tell what it holds."""
        if self.content is not None:
            return self.content
        return b"" if self.source.is_many_files() else read_head(self.source.path)

    @property
    def format(self) -> str | None:
        return format_in(self.head)


@dataclass(frozen=True)
class Request(InputFile):
    """`index` is the input's place in the batch. `partner` is its mask or reference, if any."""

    index: int
    targets: Mapping[str, Target]
    partner: InputFile | None = None
    nodata: float | None = None
    axes: str | None = None
    recipe: str = ""


Task = Callable[[Request], Any]
# What a task gives for a target: a list if that has slices.
Data = Contents | str | Draft | list[Contents]
Files = dict[str, Data]


@dataclass
class InputNotes(Notes):
    """Also keeps the drafts of an input's outputs, which a failure must remove."""

    drafts: list[Draft] = field(default_factory=list)


def notes() -> InputNotes:
    """Return the notes on the input that is being worked on."""
    current = listener()
    assert isinstance(current, InputNotes)
    return current


@dataclass
class Outcome:
    value: Any = None
    error: Exception | None = None
    warnings: list[str] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)
    seconds: float = 0.0


def attempt(work: Callable[[], Any], on_progress: Progress | None = None) -> Outcome:
    """Return the work's value or its error, with its notes. A failure leaves no draft behind."""
    current, start = InputNotes(on_progress), time.perf_counter()
    outcome = Outcome(facts=current.facts)
    try:
        with listening(current):
            outcome.value = work()
    except Exception as error:
        outcome.error = error
        for draft in current.drafts:
            draft.close()
    outcome.warnings = list(map(with_flags, current.warnings))
    outcome.seconds = time.perf_counter() - start
    return outcome
