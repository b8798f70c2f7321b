"""Turning the names on a command line into files to read."""

import os
import sys
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePath

from sparsecli.errors import OptionError, SparsecliError, verbatim
from sparsecli.io.disk import read_file, read_head, read_stream
from sparsecli.io.names import (
    ARCHIVE,
    SUFFIX_FORMATS,
    UNREADABLE_SUFFIXES,
    starts_an_image,
    suffix_of,
)

STREAM = "-"
Identity = tuple[int, int]
IMAGES, ARCHIVES = SUFFIX_FORMATS.keys() | UNREADABLE_SUFFIXES, {ARCHIVE}
# Sets of suffixes. A folder gives its files of the first set that it has any of.
SuffixSets = tuple[Container[str], ...]


def file_identity(name: str | Path) -> Identity | None:
    """Return what is the same for every name of one file, or None if there is no such file."""
    try:
        facts = os.fstat(sys.stdin.fileno()) if name == STREAM else Path(name).stat()
    except (OSError, ValueError):
        return None
    return facts.st_dev, facts.st_ino


@dataclass(frozen=True, slots=True)
class Input:
    """A file to read. `relative` is its place in its folder, and so under `--out-dir`."""

    name: str
    relative: str = ""
    problem: Exception | None = None

    def __str__(self) -> str:
        return "standard input" if self.name == STREAM else self.name

    @property
    def stem(self) -> str:
        """This is the relative name without its suffix."""
        return self.relative.removesuffix(PurePath(self.relative).suffix)

    def size(self) -> int:
        path = Path(self.name)
        return path.stat().st_size if file_identity(path) else 0

    def is_regular_file(self) -> bool:
        """Return whether it can be read in parts and more than once, as a pipe cannot."""
        return not self.problem and self.name != STREAM and Path(self.name).is_file()

    def read(self) -> bytes:
        if self.problem:
            raise self.problem
        return read_stream(sys.stdin.buffer) if self.name == STREAM else read_file(Path(self.name))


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
    return name != STREAM and file_identity(name) is not None and Path(name).is_dir()


def visible_entries(folder: Path) -> list[Path]:
    """Return what is in a folder and not hidden, in the order of the names."""
    return sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))


def _walk(
    folder: Path, under: str, recursive: bool, skipped: set[Identity | None]
) -> Iterator[Input]:
    try:
        entries = visible_entries(folder)
    except OSError as error:
        yield Input(str(folder), under or folder.name, error)
        return
    for entry in entries:
        if not is_folder(str(entry)):
            yield Input(str(entry), under + entry.name)
        elif recursive and (identity := file_identity(entry)) not in skipped:
            # Skipping the folders above ends any loop of links.
            yield from _walk(entry, f"{under}{entry.name}/", True, skipped | {identity})


def _is_unnamed_image(source: Input) -> bool:
    """Return whether only its content shows that it is an image."""
    with suppress(OSError):
        if suffix_of(source.name) not in IMAGES and source.is_regular_file():
            return starts_an_image(read_head(Path(source.name)))
    return False


def list_folder(
    name: str | Path,
    recursive: bool,
    skipped: Iterable[str] = (),
    wanted: SuffixSets = (IMAGES,),
    warn: Callable[[str], None] | None = None,
) -> list[Input]:
    """Return the folder's files of the first `wanted` set that it has, but none in `skipped`.

    An image may have no suffix, or a number as DICOM does. One with another, such as a backup, is
    named to `warn`.
    """
    identities = {file_identity(Path(each)) for each in (name, *skipped)}
    everything = list(_walk(Path(name), "", recursive, identities))
    for suffixes in wanted:
        unnamed = list(filter(_is_unnamed_image, everything)) if ".png" in suffixes else []
        bare = {each for each in unnamed if not suffix_of(each.name).strip(".0123456789")}
        if warn and (others := [each for each in unnamed if each not in bare]):
            more = f" and {len(others) - 1} more images" if len(others) > 1 else ""
            warn(f"left out {others[0]}{more}, for want of an image suffix")
        found = [x for x in everything if x.problem or x in bare or suffix_of(x.name) in suffixes]
        if found:
            return found
    return []


def list_inputs(
    names: Iterable[str],
    recursive: bool,
    skipped: list[str],
    wanted: SuffixSets,
    warn: Callable[[str], None],
) -> list[Input]:
    """Return an input for each file that is named, and for each that is in a named folder."""
    inputs = []
    for name in names:
        if is_folder(name):
            hint = "" if recursive else "; --recursive looks in subfolders"
            nothing = SparsecliError(f"the folder holds nothing to read{hint}")
            found = list_folder(name, recursive, skipped, wanted, warn)
            inputs += found or [Input(name, "", nothing)]
        else:
            inputs.append(Input(name, "stdin" if name == STREAM else PurePath(name).name))
    return inputs


class Partners:
    """The files of a second folder, such as masks, matched to inputs by stem."""

    def __init__(self, folder: str, role: str, recursive: bool) -> None:
        self.folder, self._role = folder, role
        self.files = list_folder(folder, recursive)
        self._by_stem = defaultdict(list)
        for each in self.files:
            self._by_stem[each.stem].append(each)

    def find(self, source: Input) -> Input:
        """Return the one file with the input's stem, in the same subfolder or else at the top."""
        found = self._by_stem.get(source.stem) or self._by_stem.get(PurePath(source.stem).name, [])
        found = [each for each in found if each.relative == source.relative] or found
        if not found:
            raise SparsecliError(
                verbatim(f"{self.folder} has no {self._role} named {source.stem}; add one")
            )
        if len(found) > 1:
            raise SparsecliError(
                verbatim(f"{found[0]} and {found[1]} could both be its {self._role}")
            )
        return found[0]
