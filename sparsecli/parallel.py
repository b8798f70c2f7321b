"""One thread pool for files, tiles and chunks. Results never depend on the number of threads."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from functools import cache, partial
from typing import Any, Generic, TypeVar

from sparsecli.errors import require_at_least

T = TypeVar("T")
R = TypeVar("R")

_jobs: ContextVar[int | None] = ContextVar("jobs", default=None)


def job_count() -> int:
    """As set by `threads`, else OMP_NUM_THREADS, else the cores that this process may use."""
    if jobs := _jobs.get():
        return jobs
    setting = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if setting.isdecimal() and int(setting):
        return int(setting)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def _blas() -> Any:
    import numpy  # noqa: F401  (the controller sees only the libraries already loaded)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _SerialBlas:
    """Holds BLAS to one thread for as long as any of our calls runs, in any thread."""

    def __init__(self) -> None:
        self._lock, self._users, self._limit = threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limit.enter_context(_blas().limit(limits=1))
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.close()


_serial_blas = _SerialBlas()


@contextmanager
def threads(jobs: int | None) -> Iterator[None]:
    """Run the block on `jobs` threads; None keeps the present number."""
    require_at_least(1, jobs=jobs)
    token = _jobs.set(jobs or job_count())
    try:
        with _serial_blas:
            yield
    finally:
        _jobs.reset(token)


@cache
def _pool(helpers: int, process: int) -> ThreadPoolExecutor:
    """Keyed by process too, because a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(helpers, thread_name_prefix="sparsecli")


class _Task(Generic[R]):
    """Work that is offered to the pool, but that its owner takes back rather than wait."""

    def __init__(self, pool: ThreadPoolExecutor, work: Callable[[], R]) -> None:
        self._work: Callable[[], R] | None = partial(copy_context().run, work)
        self._claim = threading.Lock()
        self.future: Future[R] = Future()
        pool.submit(self.run_if_free)

    def take(self) -> Callable[[], R] | None:
        with self._claim:
            work, self._work = self._work, None
        return work

    def run_if_free(self) -> bool:
        if (work := self.take()) is None:
            return False
        try:
            self.future.set_result(work())
        except BaseException as error:
            self.future.set_exception(error)
            if not isinstance(error, Exception):
                raise
        return True

    def result(self) -> R:
        # The pool's queue may hold this task for long yet, and must not keep the result alive.
        future, self.future = self.future, Future()
        return future.result()


def ordered_map(
    function: Callable[[T], R], items: Iterable[T], ahead: int | None = None
) -> Iterator[R]:
    """Like `map`, in parallel, with at most `ahead` items in flight.

    The calling thread works too, so nested calls share the threads and cannot deadlock.
    """
    jobs = job_count()
    if jobs == 1:
        yield from map(function, items)
        return
    pool = _pool(jobs - 1, os.getpid())
    pending: deque[_Task[R]] = deque()

    def oldest() -> R:
        while not pending[0].future.done() and any(task.run_if_free() for task in pending):
            pass
        return pending.popleft().result()

    try:
        for item in items:
            pending.append(_Task(pool, partial(function, item)))
            if len(pending) >= (ahead or 3 * jobs):
                yield oldest()
        while pending:
            yield oldest()
    finally:
        for task in pending:
            task.take()


def run_all(function: Callable[[T], object], items: Iterable[T]) -> None:
    deque(ordered_map(function, items), maxlen=0)


def in_bands(function: Callable[[T], object], bands: Sequence[T]) -> None:
    """For bands that write where their neighbours do: all the even ones, then all the odd."""
    for half in (bands[::2], bands[1::2]):
        deque(ordered_map(function, half) if len(half) > 1 else map(function, half), maxlen=0)


def spans(length: int, size: int) -> list[slice]:
    """Cut `range(length)` into slices of `size`."""
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]
