"""Compiling kernels with Numba, and keeping the machine code from one run to the next.

Numba's own cache looks only at the file that a kernel is in, so it misses a change to a helper that
was inlined from another. It also trusts what it reads, so one cut-off file breaks every later run.
"""

import pickle
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.codegen import get_host_cpu_features
from numba.core.serialize import dumps

from sparsecli.errors import SparsecliError

if numba.config.DISABLE_JIT:
    raise SparsecliError("the kernels cannot run without being compiled; unset NUMBA_DISABLE_JIT")

# Unlike full fast-math, these flags keep the meaning of NaN and infinity.
FAST_MATH = ("contract", "reassoc", "nsz", "arcp")
_SETTINGS = {"fastmath": set(FAST_MATH), "error_model": "numpy", "no_cfunc_wrapper": True}
_SEAL_SIZE = sha256().digest_size


def target_features() -> set[str]:
    """Return the processor features that Numba compiles for, which may be fewer than the host's."""
    features = numba.config.CPU_FEATURES
    if features is None:
        features = get_host_cpu_features()
    return {each[1:] for each in features.split(",") if each.startswith("+")}


@cache
def _fingerprint(source: Path) -> bytes:
    """Return a hash of a kernel's file and of the files beside it that it imports."""
    files = [source]
    digest = sha256(numba.__version__.encode() + Path(__file__).read_bytes())
    for file in files:
        digest.update(text := file.read_bytes())
        imports = b" ".join(re.findall(rb"^(?:from|import) [^(\n]*(?:\([^)]*)?", text, re.M))
        named = set(re.findall(r"\w+", imports.decode()))
        files += sorted({x for x in source.parent.glob("*.py") if x.stem in named} - set(files))
    return digest.digest()


class _SealedFiles:
    """A file for each compiled version. One whose seal does not fit counts as absent."""

    def __init__(self, folder: str, function: Callable[..., Any]) -> None:
        self._folder = Path(folder)
        self._name = function.__name__
        self._source = Path(function.__code__.co_filename)

    def _path(self, key: object) -> Path:
        version = sha256(f"{key!r} {sys.implementation.cache_tag}".encode()).hexdigest()[:16]
        return self._folder / f"{self._source.stem}.{self._name}.{version}.nbc"

    def _seal(self, code: bytes) -> bytes:
        return sha256(_fingerprint(self._source) + code).digest()

    def load(self, key: object) -> Any:
        with suppress(OSError):
            stored = self._path(key).read_bytes()
            if stored[:_SEAL_SIZE] == self._seal(code := stored[_SEAL_SIZE:]):
                return pickle.loads(code)
        return None

    def save(self, key: object, compiled: Any) -> None:
        code = dumps(compiled)
        with suppress(OSError):  # A full disk only costs compiling again.
            self._path(key).write_bytes(self._seal(code) + code)


def kernel(function: Callable[..., Any]) -> Any:
    """Return a loop that Python may call. It is compiled on first use, and releases the GIL."""
    compiled = numba.njit(function, nogil=True, **_SETTINGS)
    # Numba caches beside the source, else in the user's cache folder, and raises with neither.
    with suppress(RuntimeError):
        compiled._cache = FunctionCache(function)
        compiled._cache._cache_file = _SealedFiles(compiled._cache.cache_path, function)
    return compiled


# For helpers of kernels. A real call would pass vectors through memory and count references.
inlined: Callable[..., Any] = numba.njit(
    forceinline=True, no_cpython_wrapper=True, _nrt=False, **_SETTINGS
)
