"""An input: a file, a member of a tar stream, a Zarr folder, or the slices of a DICOM volume."""

import os
import sys
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from sparsecli.errors import OptionError, SparsecliError, verbatim
from sparsecli.io.disk import Scratch, read_file, read_head, read_stream
from sparsecli.io.names import (
    ARCHIVE,
    SHARED_SUFFIXES,
    SUFFIX_FORMATS,
    UNREADABLE_SUFFIXES,
    format_in,
    is_zarr,
    split_suffix,
    suffix_of,
)

STREAM = "-"
Identity = tuple[int, int]
IMAGES, ARCHIVES = SUFFIX_FORMATS.keys() - SHARED_SUFFIXES | UNREADABLE_SUFFIXES, {ARCHIVE}
# Sets of suffixes. A folder gives its files of the first set that it has any of.
SuffixSets = tuple[Container[str], ...]


def file_identity(name: str | Path) -> Identity | None:
    """Return what is the same for every name of one file, or None if there is no such file."""
    try:
        facts = os.fstat(sys.stdin.fileno()) if name == STREAM else Path(name).stat()
    except (OSError, ValueError):
        return None
    return facts.st_dev, facts.st_ino


@dataclass(frozen=True, slots=True, eq=False)
class Input:
    """`relative` is its place in its folder, and so under `--out-dir`."""

    name: str
    relative: str = ""
    problem: Exception | None = None
    slices: tuple["Input", ...] = ()
    # What has been read of a pipe: the start of standard input, or all of a small member.
    content: bytes | None = field(default=None, repr=False)
    # A large member waits in this folder.
    scratch: Scratch | None = None

    def __str__(self) -> str:
        return "standard input" if self.is_standard else self.name

    @property
    def is_standard(self) -> bool:
        return self.name == STREAM

    @property
    def path(self) -> Path:
        return self.scratch.path / "member" if self.scratch else Path(self.name)

    @property
    def stem(self) -> str:
        """This is the relative name without its suffix."""
        return split_suffix(self.relative)[0]

    def identities(self) -> list[Identity | None]:
        """Return those of the user's files that it is read from."""
        is_member = self.scratch or (self.content is not None and not self.is_standard)
        own = [] if is_member or self.slices else [file_identity(self.name)]
        return own + [identity for each in self.slices for identity in each.identities()]

    def size(self) -> int:
        """Return that of a single file, or 0."""
        return self.path.stat().st_size if self.is_regular_file() else len(self.content or b"")

    def _is_on_disk(self) -> bool:
        return not (self.problem or self.is_standard) and self.content is None

    def is_regular_file(self) -> bool:
        """Return whether it can be read in parts and more than once, as a pipe cannot."""
        return self._is_on_disk() and not self.slices and os.path.isfile(self.path)  # noqa: PTH113

    def is_many_files(self) -> bool:
        return bool(self.slices) or (self._is_on_disk() and os.path.isdir(self.path))  # noqa: PTH112

    def signature(self) -> str | None:
        """Return the format that its first bytes show, if they can be seen."""
        with suppress(OSError):
            return format_in(
                read_head(self.path) if self.is_regular_file() else self.content or b""
            )
        return None

    def likely_format(self) -> str | None:
        """Return the format that its suffix names, or else that of its content."""
        return SUFFIX_FORMATS.get(suffix_of(self.relative)) or self.signature()

    def read(self) -> bytes:
        if self.problem:
            raise self.problem
        if self.is_standard:
            return read_stream(sys.stdin.buffer, self.content or b"")
        if self.is_many_files():
            raise SparsecliError("it is an image, and a single file of another kind is wanted")
        return read_file(self.path) if self.content is None else self.content


@contextmanager
def blame_file(source: object) -> Iterator[None]:
    """Put the file's name before any error about its contents."""
    try:
        yield
    except OptionError:
        raise
    except SparsecliError as error:
        raise SparsecliError(f"{verbatim(source)}: {error.message}") from error


def is_folder(name: str) -> bool:
    """Return whether it is a folder of inputs, which a Zarr image is not."""
    path = Path(name)
    return (
        name != STREAM and file_identity(name) is not None and path.is_dir() and not is_zarr(path)
    )
