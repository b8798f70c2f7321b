"""Turning the names on a command line into files to read."""

import os
import sys
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath

from sparsecli.errors import OptionError, SparsecliError, verbatim
from sparsecli.io.names import ARCHIVE, SUFFIX_FORMATS, UNREADABLE_SUFFIXES, format_in, suffix_of
from sparsecli.io.storage import read_file, read_stream

STREAM = "-"
_SIGNATURE_BYTES = 4
Identity = tuple[int, int]
IMAGES, ARCHIVES = SUFFIX_FORMATS.keys() | UNREADABLE_SUFFIXES, {ARCHIVE}
# Sets of suffixes. A folder gives its files of the first set that it has any of.
Wanted = tuple[Container[str], ...]


def identity_of(name: str | Path) -> Identity | None:
    """The same for every name of one file."""
    try:
        facts = os.fstat(sys.stdin.fileno()) if name == STREAM else Path(name).stat()
    except (OSError, ValueError):
        return None
    return facts.st_dev, facts.st_ino


@dataclass(frozen=True, slots=True)
class Input:
    """`relative` is its place in the folder that was named, and so under `--out-dir`."""

    name: str
    relative: str = ""
    problem: Exception | None = None

    def __str__(self) -> str:
        return "standard input" if self.name == STREAM else self.name

    @property
    def stem(self) -> str:
        """With its subfolders."""
        return self.relative.removesuffix(PurePath(self.relative).suffix)

    def size(self) -> int:
        path = Path(self.name)
        return path.stat().st_size if identity_of(path) else 0

    def is_tiff_file(self) -> bool:
        """One that can be read in parts, as a pipe cannot."""
        if self.problem or self.name == STREAM or not (path := Path(self.name)).is_file():
            return False
        with path.open("rb", buffering=0) as stream:
            return format_in(stream.read(_SIGNATURE_BYTES)) == "tiff"

    def read(self) -> bytes:
        if self.problem:
            raise self.problem
        return read_stream(sys.stdin.buffer) if self.name == STREAM else read_file(Path(self.name))


@contextmanager
def blaming(source: object) -> Iterator[None]:
    """Name a file in what goes wrong."""
    try:
        yield
    except OptionError:
        raise
    except SparsecliError as error:
        raise SparsecliError(f"{verbatim(source)}: {error.message}") from error


def is_folder(name: str) -> bool:
    return name != STREAM and identity_of(name) is not None and Path(name).is_dir()


def visible(folder: Path) -> list[Path]:
    return sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))


def _walk(
    folder: Path, under: str, recursive: bool, shunned: set[Identity | None]
) -> Iterator[Input]:
    try:
        entries = visible(folder)
    except OSError as error:
        yield Input(str(folder), under or folder.name, error)
        return
    for entry in entries:
        if not is_folder(str(entry)):
            yield Input(str(entry), under + entry.name)
        elif recursive and (identity := identity_of(entry)) not in shunned:
            # Shunning the folders above ends any loop of links.
            yield from _walk(entry, f"{under}{entry.name}/", True, shunned | {identity})


def in_folder(
    name: str | Path, recursive: bool, shunned: Iterable[str] = (), wanted: Wanted = (IMAGES,)
) -> list[Input]:
    avoided = {identity_of(Path(each)) for each in (name, *shunned)}
    everything = list(_walk(Path(name), "", recursive, avoided))
    for suffixes in wanted:
        if found := [
            each for each in everything if each.problem or suffix_of(each.name) in suffixes
        ]:
            return found
    return []


def listed(
    names: Iterable[str], recursive: bool, shunned: list[str], wanted: Wanted
) -> list[Input]:
    inputs = []
    for name in names:
        if is_folder(name):
            hint = "" if recursive else "; --recursive looks in subfolders"
            nothing = SparsecliError(f"the folder holds nothing to read{hint}")
            inputs += in_folder(name, recursive, shunned, wanted) or [Input(name, "", nothing)]
        else:
            inputs.append(Input(name, "stdin" if name == STREAM else PurePath(name).name))
    return inputs


class Partners:
    """The files of a second folder, such as masks, matched to inputs by stem."""

    def __init__(self, folder: str, role: str, recursive: bool) -> None:
        self.folder, self._role = folder, role
        self.files = in_folder(folder, recursive)
        self._by_stem = defaultdict(list)
        for each in self.files:
            self._by_stem[each.stem].append(each)

    def of(self, source: Input) -> Input:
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
