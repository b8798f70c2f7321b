"""One thread pool for files, tiles and chunks. Results never depend on the number of threads."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import cache, partial
from typing import Any, Generic, TypeVar

from sparsecli.errors import require_at_least

T = TypeVar("T")
R = TypeVar("R")
BYTES_IN_FLIGHT = 2**25

_jobs: ContextVar[int | None] = ContextVar("jobs", default=None)
_depth: ContextVar[int] = ContextVar("depth", default=0)


def job_count() -> int:
    """Return the number that `threads` set, else OMP_NUM_THREADS, else the usable cores."""
    if jobs := _jobs.get():
        return jobs
    setting = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if setting.isdecimal() and int(setting):
        return int(setting)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def _blas(with_scipy: bool) -> Any:
    """Return a controller of the BLAS libraries loaded so far. SciPy brings one of its own."""
    import numpy  # noqa: F401
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


class _SerialBlas:
    """A context that holds BLAS to one thread while any of our calls runs, in any thread."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._limit = ExitStack()
        self._held: object = None

    def __enter__(self) -> None:
        with self._lock:
            libraries = _blas("scipy.linalg" in sys.modules)
            if not self._users or libraries is not self._held:
                self._limit.enter_context(libraries.limit(limits=1))
            self._users += 1
            self._held = libraries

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


class _Task(Generic[R]):
    """A piece of work. `depth` counts the tasks that it is a part of."""

    def __init__(self, work: Callable[[], R]) -> None:
        self._work = work
        self._context = copy_context()
        self.depth = _depth.get()
        self.done = False
        self.is_wanted = True
        self._error: BaseException | None = KeyboardInterrupt()  # unless it runs to an end

    def run(self) -> None:
        self._context.run(_depth.set, self.depth + 1)
        try:
            self._result = self._context.run(self._work)
            self._error = None
        except BaseException as error:
            self._error = error
            if not isinstance(error, Exception):
                raise

    def result(self) -> R:
        if self._error is not None:
            raise self._error
        return self._result


class _Pool:
    """Helper threads. A thread that waits for a task works too, so nesting cannot deadlock."""

    def __init__(self, helpers: int) -> None:
        self._lock = threading.Lock()
        self._helpers, self._waiters = (threading.Condition(self._lock) for _ in range(2))
        self._offered: list[_Task] = []
        for _ in range(helpers):
            threading.Thread(target=self._help, name="sparsecli", daemon=True).start()

    def offer(self, task: _Task) -> None:
        with self._lock:
            self._offered.append(task)
            self._helpers.notify()
            self._waiters.notify_all()

    def _first_for(self, awaited: _Task | None) -> _Task | None:
        """Return a task to run while waiting. The wait for a tile never takes on a whole file."""
        self._offered = [task for task in self._offered if task.is_wanted]
        depth = awaited.depth if awaited else 0
        return next((task for task in self._offered if task.depth >= depth), None)

    def _run_one(self, wakes: threading.Condition, awaited: _Task | None = None) -> None:
        """Run a task. It ends as done wherever Ctrl-C strikes, or other threads would hang."""
        task = None
        try:
            with self._lock:
                while not (awaited and awaited.done) and not (task := self._first_for(awaited)):
                    wakes.wait()
                if task is None:
                    return
                self._offered.remove(task)
            task.run()
        finally:
            if task is not None:
                with self._lock:
                    task.done = True
                    self._waiters.notify_all()

    def _help(self) -> None:
        while True:
            # Ctrl-C comes here through a part that the main thread ran. The task passes it on.
            with suppress(BaseException):
                self._run_one(self._helpers)

    def result_of(self, task: _Task[R]) -> R:
        while not task.done:
            self._run_one(self._waiters, task)
        return task.result()


@cache
def _pool(helpers: int, process: int) -> _Pool:
    """Return the pool of this process, since a forked child has none of its parent's threads."""
    return _Pool(helpers)


def ordered_map(
    function: Callable[[T], R], items: Iterable[T], ahead: int | None = None
) -> Iterator[R]:
    """Yield what `map` does, in parallel, with at most `ahead` items in flight."""
    jobs = job_count()
    if jobs == 1:
        yield from map(function, items)
        return
    pool = _pool(jobs - 1, os.getpid())
    pending: deque[_Task[R]] = deque()
    try:
        for item in items:
            pending.append(_Task(partial(function, item)))
            pool.offer(pending[-1])
            if len(pending) >= (ahead or 3 * jobs):
                yield pool.result_of(pending.popleft())
        while pending:
            yield pool.result_of(pending.popleft())
    finally:
        # The garbage collector may run this while the thread holds the pool's lock, so take none.
        for task in pending:
            task.is_wanted = False


def most_ahead(size: int) -> int:
    """Return the `ahead` for items of so many bytes, so that large ones do not fill the memory."""
    return max(2, min(3 * job_count(), BYTES_IN_FLIGHT // size))


def run_all(function: Callable[[T], object], items: Iterable[T]) -> None:
    deque(ordered_map(function, items), maxlen=0)


def in_bands(function: Callable[[T], object], bands: Sequence[T]) -> None:
    """Run all the even bands and then all the odd, since neighbours write to the same pixels."""
    for half in (bands[::2], bands[1::2]):
        run_all(function, half)


def spans(length: int, size: int) -> list[slice]:
    """Return slices of `size` that cover `range(length)`."""
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]
