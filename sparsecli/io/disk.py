"""Reading files, and writing them so that each is whole or absent."""

import errno
import os
import shutil
import stat
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import IO

from sparsecli.runtime.limits import check_size

_unfinished: set[Path] = set()
# Reentrant, because a second signal may interrupt the handling of the first.
_drafts_lock = threading.RLock()
# Links to whatever a process has open, which may be a file that it is appending to.
_DESCRIPTORS = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/")
# Enough for any signature, and for the longest header that NumPy reads.
_HEAD_BYTES = 2**14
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


def read_stream(stream: IO[bytes]) -> bytes:
    """Return all that a pipe gives. Its size is not known, so the limit is checked as it grows."""
    buffer = BytesIO()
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


class Draft:
    """A hidden file beside `path`, which takes its place when it is committed."""

    def __init__(self, path: Path) -> None:
        self.path, self._target = path, Path(os.path.realpath(path))
        self._draft = self._target.with_name(f".sparsecli-{os.urandom(6).hex()}.part")
        with _blame(path), _drafts_lock:
            require_writable(self._target)
            self.stream = self._draft.open("x+b")
            _unfinished.add(self._draft)
        with suppress(OSError):  # There may be no file yet, or no modes on this file system.
            _copy_attributes(self._target, self._draft)

    def commit(self) -> None:
        with _blame(self.path):
            with self.stream:
                self.stream.flush()
                # Else a power cut could leave the name on bytes that never reached the disk.
                os.fsync(self.stream.fileno())
            self._draft.replace(self._target)
        _unfinished.discard(self._draft)

    def close(self) -> None:
        """Remove the draft, unless it was committed."""
        with suppress(OSError):
            self.stream.close()
        # A writer whose draft was abandoned stops here, and so never reports it as missing.
        with _drafts_lock:
            if self._draft in _unfinished:
                with suppress(OSError):
                    self._draft.unlink()
                _unfinished.discard(self._draft)


def write_file(path: Path, data: bytes) -> None:
    """Write a file whole or not at all. A device or a pipe is written through."""
    with _blame(path):
        if is_stream(path):
            with path.open("ab") as stream:
                stream.write(data)
            return
        with closing(Draft(path)) as draft:
            draft.stream.write(data)
            draft.commit()


def abandon_writes() -> None:
    """Remove the drafts and allow no more, for a process that is about to exit at once."""
    _drafts_lock.acquire()
    for draft in list(_unfinished):
        with suppress(OSError):
            draft.unlink()
