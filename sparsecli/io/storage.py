"""Reading whole files, and writing them so that each is whole or absent."""

import os
import stat
import threading
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import IO

from sparsecli.runtime.limits import check_size

_unfinished: set[Path] = set()
# Reentrant, because a second signal may interrupt the handling of the first.
_drafts_lock = threading.RLock()
# Links to whatever a process has open, which may be a file that it is appending to.
_DESCRIPTORS = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/")


def read_file(path: Path) -> bytes:
    check_size(size=(size := path.stat().st_size))
    with path.open("rb") as stream:
        return stream.read() if size else read_stream(stream)


def read_stream(stream: IO[bytes]) -> bytes:
    """A pipe does not tell its size beforehand."""
    buffer = BytesIO()
    while block := stream.read(2**20):
        buffer.write(block)
        check_size(size=buffer.tell())
    return buffer.getvalue()


def is_stream(path: Path) -> bool:
    """A device or a pipe, which is written through and not replaced."""
    return str(path).startswith(_DESCRIPTORS) or (
        path.exists() and not (path.is_file() or path.is_dir())
    )


def write_file(path: Path, data: bytes) -> None:
    try:
        if is_stream(path):
            with path.open("ab") as stream:
                stream.write(data)
        else:
            _replace(Path(os.path.realpath(path)), data)
    except OSError as error:
        error.filename, error.filename2 = str(path), None
        raise


def _replace(target: Path, data: bytes) -> None:
    draft = target.with_name(f".sparsecli-{os.urandom(6).hex()}.part")
    try:
        with _drafts_lock:
            _unfinished.add(draft)
            stream = draft.open("xb")
        with stream:
            with suppress(FileNotFoundError):
                draft.chmod(stat.S_IMODE(target.stat().st_mode))
            stream.write(data)
            stream.flush()
            # Else a power cut could leave the name on a file whose bytes never reached the disk.
            os.fsync(stream.fileno())
        draft.replace(target)
    except BaseException:
        with suppress(OSError):
            draft.unlink()
        raise
    finally:
        # A writer whose draft was abandoned stops here, and so never reports it as missing.
        with _drafts_lock:
            _unfinished.discard(draft)


def abandon_writes() -> None:
    """For a process that is about to exit at once: remove the drafts, and allow no more."""
    _drafts_lock.acquire()
    for draft in list(_unfinished):
        with suppress(OSError):
            draft.unlink()
