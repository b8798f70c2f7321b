"""A folder as a tar stream, which is read and written a file at a time.

A stream whose writer failed on some inputs says so after its end, where `tar` does not look.
"""

import re
import tarfile
from collections.abc import Callable, Iterator
from io import BytesIO
from pathlib import PurePosixPath, PureWindowsPath
from typing import IO, Any

from sparsecli.errors import explaining
from sparsecli.io.disk import Contents, Draft, FolderDraft

_CUT_OFF = "the tar stream is cut off or damaged"
# The same files give the same stream. `tar` warns of a time of 0, so this is 1980.
_TIME, _CHUNK_BYTES = 315_532_800, 2**20
_FAILURES = b"sparsecli: inputs failed: "


class _Member(tarfile.TarInfo):
    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Any:
        """tarfile takes a missing or damaged header for the end of the stream."""
        try:
            return super().fromtarfile(archive)
        except tarfile.EOFHeaderError:  # type: ignore[attr-defined]
            raise
        except tarfile.HeaderError as error:
            raise tarfile.ReadError(error) from error


def objection(member: tarfile.TarInfo) -> str | None:
    """Return why a member is refused, if it is."""
    paths = PurePosixPath(member.name), PureWindowsPath(member.name)
    if any(path.root or ".." in path.parts for path in paths) or re.match(
        r"[A-Za-z]:[/\\]", member.name
    ):
        return "its name leads out of the folder"
    if not member.isreg():
        return "it is a link or a device; have tar follow links"
    return None


def _chunks(archive: Any, member: tarfile.TarInfo) -> Iterator[bytes]:
    with explaining(_CUT_OFF), archive.extractfile(member) as file:
        yield from iter(lambda: file.read(_CHUNK_BYTES), b"")


class MemberStream:
    """A pipe whose `head` has been read already. At its end it knows its writer's `failures`."""

    def __init__(self, head: bytes, pipe: Any) -> None:
        self._head, self._pipe, self.failures = BytesIO(head), pipe, 0

    def read(self, size: int) -> bytes:
        """Return what the pipe has, without waiting for more."""
        return self._head.read(size) or self._pipe.read1(size)

    def __iter__(self) -> Iterator[tuple[tarfile.TarInfo, Iterator[bytes]]]:
        """Yield each member but the folders, with its bytes, which are gone at the next."""
        source: Any = self
        archive: Any
        with (
            explaining(_CUT_OFF),
            tarfile.open(None, "r|*", source, 2**16, tarinfo=_Member) as archive,
        ):
            while member := archive.next():
                archive.members.clear()  # It would list them all.
                if not member.isdir():
                    yield member, _chunks(archive, member)
            found = re.search(_FAILURES + rb"(\d{1,9})", archive.fileobj.read(tarfile.RECORDSIZE))
        self.failures = int(found[1]) if found else 0
        while self.read(_CHUNK_BYTES):  # Or its writer might find the pipe closed.
            pass


class TarWriter:
    def __init__(self, write: Callable[[bytes], object]) -> None:
        self._write, self._size = write, 0

    def _add(self, name: str, file: IO[bytes]) -> None:
        member = tarfile.TarInfo(name)
        member.size, member.mtime = file.seek(0, 2), _TIME
        file.seek(0)
        self._write(header := member.tobuf(tarfile.PAX_FORMAT))
        while chunk := file.read(_CHUNK_BYTES):
            self._write(chunk + bytes(-len(chunk) % tarfile.BLOCKSIZE))
        self._size += len(header) + member.size + -member.size % tarfile.BLOCKSIZE

    def add(self, name: str, data: Contents | Draft) -> None:
        """Add a file, or the files of a folder."""
        if isinstance(data, FolderDraft):
            for path in data.files():
                with path.open("rb") as file:
                    self._add(f"{name}/{path.relative_to(data.place).as_posix()}", file)
        elif isinstance(data, Draft):
            self._add(name, data.stream)
        elif isinstance(data, bytes):
            self._add(name, BytesIO(data))
        else:
            for relative, each in data.items():
                self._add(f"{name}/{relative}", BytesIO(each))

    def finish(self, failures: int = 0) -> None:
        end = bytes(2 * tarfile.BLOCKSIZE) + (_FAILURES + b"%d\n" % failures if failures else b"")
        self._write(end + bytes(-(self._size + len(end)) % tarfile.RECORDSIZE))
