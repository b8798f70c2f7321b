"""Running whole files, or the blocks of large ones, on the workers of a Dask cluster."""

import pickle
import pkgutil
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache, lru_cache, partial
from importlib.util import find_spec
from typing import Any

from sparsecli import __version__
from sparsecli.cli.settings import Settings
from sparsecli.cli.tasks import Outcome, Request, Task, attempt
from sparsecli.errors import ClusterError, SparsecliError, verbatim
from sparsecli.runtime.feedback import Progress, listener
from sparsecli.runtime.limits import limited_to
from sparsecli.runtime.parallel import job_count, threads
from sparsecli.runtime.remote import exporting

_SECONDS_TO_CONNECT, _SECONDS_WITHOUT_WORKERS, _SECONDS_BETWEEN_CHECKS = 5, 30, 1
_TASKS_PER_THREAD, _MOST_THREADS = 2, 256


def _run_on_worker(version: str, work: bytes, request: bytes) -> Outcome:
    if version != __version__:  # This worker joined after the others were checked.
        raise _version_error("a worker", __version__)
    task, limits, jobs = pickle.loads(work)
    with limited_to(limits), threads(jobs):
        return attempt(lambda: task(pickle.loads(request)))


_unpickle_once = lru_cache(maxsize=4)(pickle.loads)


def _run_block(version: str, work: bytes, arguments: bytes) -> Outcome:
    if version != __version__:
        raise _version_error("a worker", __version__)
    function, jobs = _unpickle_once(work)
    with threads(jobs):
        return attempt(lambda: function(*pickle.loads(arguments)))


def _version_error(worker: str, theirs: object) -> ClusterError:
    has = f"sparsecli {theirs}" if isinstance(theirs, str) else "no sparsecli"
    return ClusterError(f"{worker} has {has}; install the same version on every machine")


class _Cluster:
    def __init__(self, client: Any, address: str) -> None:
        self._client, self._address = client, address
        self._fetcher = ThreadPoolExecutor(_MOST_THREADS)
        self._blocks, self._lock = Counter[str](), threading.Lock()

    def _workers(self) -> dict[str, int]:
        """Return each worker's number of threads, waiting a while if there are none."""
        deadline = time.monotonic() + _SECONDS_WITHOUT_WORKERS
        while not (found := self._client.nthreads()):
            if time.monotonic() > deadline:
                raise ClusterError(
                    f"{self._address} has had no workers for {_SECONDS_WITHOUT_WORKERS} s; "
                    f"start some with: dask worker {self._address}"
                )
            time.sleep(0.2)
        return found

    def capacity(self) -> int:
        return sum(self._workers().values())

    @contextmanager
    def _idlest(self) -> Iterator[str]:
        """Give the worker with the fewest blocks. Dask would favour the one that has the plan."""
        workers = self._workers()
        with self._lock:
            chosen = min(workers, key=lambda each: (self._blocks[each] + 1) / workers[each])
            self._blocks[chosen] += 1
        try:
            yield chosen
        finally:
            with self._lock:
                self._blocks[chosen] -= 1

    def check_versions(self) -> None:
        # By a function of the standard library, which a worker without sparsecli has too.
        found = self._client.run(pkgutil.resolve_name, "sparsecli:__version__", on_error="return")
        for worker, theirs in found.items():
            if theirs != __version__ and not isinstance(theirs, OSError):
                raise _version_error(f"this is sparsecli {__version__}, but {worker}", theirs)

    def outcome(self, sent: Any) -> Outcome:
        """Return the outcome of a task that was sent, or of one that could not be."""
        from distributed import KilledWorker

        if isinstance(sent, Outcome):
            return sent
        # Dask's own timeout would cut a slow transfer short, so another thread waits for it.
        fetched = self._fetcher.submit(sent.result)
        while not wait([fetched], _SECONDS_BETWEEN_CHECKS).done:
            self.capacity()
        try:
            return fetched.result()
        except KilledWorker:
            cause = "workers died on this file; give them more memory, or run it locally"
            return Outcome(error=SparsecliError(cause))

    def send(self, function: Callable, *arguments: object, worker: str | None = None) -> Any:
        wish = {"workers": [worker], "allow_other_workers": True} if worker else {}
        return self._client.submit(function, *arguments, pure=False, **wish)

    def export(self, jobs: int, function: Callable) -> Callable:
        """Return a function that has a worker call this one, which is sent only once."""
        import cloudpickle

        # As a task's result, not scattered, so that the scheduler can make it again.
        shared = self.send(bytes, cloudpickle.dumps((function, jobs)))

        def call(*arguments: object) -> Any:
            with self.watching(), self._idlest() as worker:
                packed = pickle.dumps(arguments)
                sent = self.send(_run_block, __version__, shared, packed, worker=worker)
                outcome = self.outcome(sent)
            for warning in outcome.warnings:
                listener().warn(verbatim(warning))
            if outcome.error:
                raise outcome.error
            return outcome.value

        return call

    def run_here(
        self,
        task: Task,
        request: Callable[[], Request],
        jobs: int | None,
        progress: Progress | None,
    ) -> Outcome:
        """Read, measure and write here, with a thread to wait for each block in flight."""
        count = min(max(_TASKS_PER_THREAD * self.capacity(), job_count()), _MOST_THREADS)
        # Each of a worker's threads has a block of its own.
        with threads(count), exporting(partial(self.export, jobs or 1)):
            return attempt(lambda: task(request()), progress)

    @contextmanager
    def watching(self) -> Iterator[None]:
        try:
            yield
        except ClusterError:
            raise
        except Exception as error:
            raise ClusterError(
                f"lost the cluster at {self._address} ({error}); finish with --skip-existing"
            ) from error


def run_on_cluster(
    task: Task,
    requests: Iterable[tuple[Callable[[], Request], bool]],
    settings: Settings,
    progress: Progress | None,
) -> Generator[Outcome]:
    """Yield the outcomes in order. Each request says whether only its blocks are to be sent.

    Dask repeats the tasks of a worker that is lost.
    """
    if not find_spec("distributed"):
        raise ClusterError(
            "--scheduler needs Dask; install the cluster extra: "
            "pip install '.[cluster]' in sparsecli's folder"
        )
    import dask
    from distributed import Client

    address, timeout = str(settings.scheduler), _SECONDS_TO_CONNECT
    try:
        with dask.config.set({"distributed.comm.timeouts.connect": timeout}):
            client = Client(address, timeout=timeout, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ClusterError(
            f"cannot reach a Dask scheduler at {address}; check the address, and that it runs"
        ) from error
    cluster, pending = _Cluster(client, address), deque[Any]()
    with cluster.watching(), client:
        ahead = _TASKS_PER_THREAD * cluster.capacity()
        cluster.check_versions()
        share = cache(
            lambda: cluster.send(bytes, pickle.dumps((task, settings.limits, settings.jobs)))
        )
        for request, stays in requests:
            if stays:
                sent = cluster.run_here(task, request, settings.jobs, progress)
            elif (sent := attempt(request)).error is None:
                sent = cluster.send(_run_on_worker, __version__, share(), pickle.dumps(sent.value))
            pending.append(sent)
            while len(pending) >= (1 if stays else ahead):
                yield cluster.outcome(pending.popleft())
                ahead = _TASKS_PER_THREAD * cluster.capacity()
        while pending:
            yield cluster.outcome(pending.popleft())
