"""Reading files, and writing them so that each is whole or absent."""

import errno
import os
import shutil
import stat
import threading
import time
import weakref
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import IO

from sparsecli.io.names import holds_zarr
from sparsecli.runtime.limits import check_size

# A file's bytes, or those of each file in a folder, by its relative name.
Contents = bytes | Mapping[str, bytes]

_unfinished: set[Path] = set()
_adding: set[object] = set()
# Reentrant, because a second signal may interrupt the handling of the first.
_drafts_lock = threading.RLock()
# Links to whatever a process has open, which may be a file that it is appending to.
_DESCRIPTORS = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/")
# Enough for any signature, and for the longest header that NumPy reads.
_HEAD_BYTES = 2**14
_SECONDS_TO_SETTLE = 5
_WRITE_BITS = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


def read_head(path: Path) -> bytes:
    """Return the start of a regular file, which tells its format."""
    with path.open("rb") as stream:
        return stream.read(_HEAD_BYTES)


def read_file(path: Path) -> bytes:
    """Return the whole of a file, if the limits allow it."""
    size = path.stat().st_size
    check_size(size=size)
    with path.open("rb") as stream:
        return stream.read() if size else read_stream(stream)


def read_stream(stream: IO[bytes], head: bytes = b"") -> bytes:
    """Return all that a pipe gives. Its size is not known, so the limit is checked as it grows."""
    check_size(size=len(head))
    buffer = BytesIO()
    buffer.write(head)
    while block := stream.read(2**20):
        buffer.write(block)
        check_size(size=buffer.tell())
    return buffer.getvalue()


def is_stream(path: Path) -> bool:
    """Return whether the path is a device or a pipe, which is written through and not replaced."""
    return str(path).startswith(_DESCRIPTORS) or (
        path.exists() and not (path.is_file() or path.is_dir())
    )


@contextmanager
def _blame(path: Path) -> Iterator[None]:
    """Make any error of the system name this path, and not a draft's."""
    try:
        yield
    except OSError as error:
        error.filename, error.filename2 = str(path), None
        raise


def require_writable(path: Path) -> None:
    """Refuse a read-only file, which a rename would replace. That holds for root too."""
    if path.is_file() and not (os.access(path, os.W_OK) and path.stat().st_mode & _WRITE_BITS):
        raise PermissionError(errno.EACCES, "it is read-only", str(path))


def _copy_attributes(old: Path, new: Path) -> None:
    """Give a file another's group, owner, mode and extended attributes, as far as we may."""
    facts = old.stat()
    for owner, group in ((-1, facts.st_gid), (facts.st_uid, -1)):
        with suppress(OSError, AttributeError):  # Only root gives files away, and Windows cannot.
            os.chown(new, owner, group)
    shutil.copystat(old, new)
    os.utime(new)


def _remove(path: Path) -> None:
    """Remove a file or a folder of ours, if it is still unfinished."""
    # A writer whose draft was abandoned stops here, and so never reports it as missing.
    with _drafts_lock:
        if path in _unfinished:
            shutil.rmtree(path, ignore_errors=True)
            with suppress(OSError):
                path.unlink()
            _unfinished.discard(path)


class Scratch:
    """A private folder for temporary files, which goes when nothing refers to this any more."""

    def __init__(self) -> None:
        import tempfile

        with _drafts_lock:
            self.path = Path(tempfile.mkdtemp(prefix="sparsecli-"))
            _unfinished.add(self.path)
        weakref.finalize(self, _remove, self.path)


def _hidden_beside(path: Path) -> Path:
    return path.with_name(f".sparsecli-{os.urandom(6).hex()}.part")


class Draft:
    """A hidden file beside `path`, which takes its place when it is committed.

    One with no path is only ever copied from.
    """

    def __init__(self, path: Path | None = None) -> None:
        self._scratch = None if path else Scratch()
        self.path = path or self._scratch.path / "output"  # type: ignore[union-attr]
        self._target = Path(os.path.realpath(self.path))
        self.place = _hidden_beside(self._target)
        with _blame(self.path), _drafts_lock:
            require_writable(self._target)
            self._create()
            _unfinished.add(self.place)
        with suppress(OSError):  # There may be no file yet, or no modes on this file system.
            _copy_attributes(self._target, self.place)

    def _create(self) -> None:
        self.stream = self.place.open("x+b")

    def commit(self) -> None:
        with _blame(self.path):
            with self.stream:
                self.stream.flush()
                # Else a power cut could leave the name on bytes that never reached the disk.
                os.fsync(self.stream.fileno())
            self.place.replace(self._target)
        _unfinished.discard(self.place)

    def close(self) -> None:
        """Remove the draft, unless it was committed."""
        with suppress(OSError):
            self.stream.close()
        _remove(self.place)


class FolderDraft(Draft):
    """The same for an image that is a folder. It replaces only another such, or an empty one."""

    def _create(self) -> None:
        old = self._target
        if old.exists() and (not old.is_dir() or (any(old.iterdir()) and not holds_zarr(old))):
            raise FileExistsError(errno.EEXIST, "it exists and is no Zarr image; name another")
        self.place.mkdir()

    def files(self) -> list[Path]:
        return sorted(each for each in self.place.rglob("*") if each.is_file())

    def commit(self) -> None:
        old = _hidden_beside(self._target)
        with _blame(self.path):
            for path in self.files():
                with path.open("r+b") as file:
                    os.fsync(file.fileno())
            with _drafts_lock:  # No signal may end us between the two renames.
                if self._target.exists():
                    self._target.rename(old)
                self.place.rename(self._target)
                _unfinished.add(old)
        _unfinished.discard(self.place)
        _remove(old)

    def close(self) -> None:
        _remove(self.place)


def draft_of(path: Path | None, contents: Contents) -> Draft:
    """Return a draft that holds the contents."""
    draft = Draft(path) if isinstance(contents, bytes) else FolderDraft(path)
    try:
        with _blame(draft.path):
            if isinstance(contents, bytes):
                draft.stream.write(contents)
                return draft
            for name, data in contents.items():
                with adding_files():
                    (draft.place / name).parent.mkdir(parents=True, exist_ok=True)
                    (draft.place / name).write_bytes(data)
            return draft
    except BaseException:
        draft.close()
        raise


def write_file(path: Path, contents: Contents) -> None:
    """Write a file whole or not at all. A device or a pipe is written through."""
    if isinstance(contents, bytes) and is_stream(path):
        with _blame(path), path.open("ab") as stream:
            stream.write(contents)
        return
    with closing(draft_of(path, contents)) as draft:
        draft.commit()


@contextmanager
def adding_files() -> Iterator[None]:
    """Mark a write into an unfinished folder, which would make it anew if it were removed."""
    with _drafts_lock:
        _adding.add(token := object())
    try:
        yield
    finally:
        _adding.discard(token)


def abandon_writes() -> None:
    """Remove the drafts and allow no more, for a process that is about to exit at once."""
    _drafts_lock.acquire()
    deadline = time.monotonic() + _SECONDS_TO_SETTLE
    while _adding and time.monotonic() < deadline:
        time.sleep(0.01)
    for path in list(_unfinished):
        _remove(path)
