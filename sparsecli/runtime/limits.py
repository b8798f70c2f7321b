"""Limits on the size of inputs, which are checked before any memory is taken."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from sparsecli.errors import SparsecliError


@dataclass(frozen=True)
class Limits:
    max_pixels: int = 2_000_000_000  # of one page
    max_pages: int = 100_000
    max_bytes: int = 2**34  # of a file's contents in memory


_DEFAULT = Limits()
_limits: ContextVar[Limits] = ContextVar("limits", default=_DEFAULT)


@contextmanager
def limited_to(limits: Limits) -> Iterator[None]:
    token = _limits.set(limits)
    try:
        yield
    finally:
        _limits.reset(token)


def usable_bytes() -> int:
    """Return `max_bytes`, or the machine's memory if that is less."""
    limit = _limits.get().max_bytes
    if not hasattr(os, "sysconf"):
        return limit
    return min(limit, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))


def check_size(*, pixels: int = 0, pages: int = 0, size: int = 0) -> None:
    for unit, amount in (("pixels", pixels), ("pages", pages), ("bytes", size)):
        if amount > (limit := getattr(_limits.get(), f"max_{unit}")):
            raise SparsecliError(
                f"{amount:,} {unit} are past the limit of {limit:,}; raise `max_{unit}`"
            )
