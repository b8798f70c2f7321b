"""What the program does because the process is its own: signals, a quick start and a quick exit."""

import gc
import logging
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any, NoReturn

# OpenBLAS, MKL, BLIS and Apple's Accelerate. The last can be limited only before it is loaded.
_BLAS_THREADS = (
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
# What terminals, users and job schedulers end a process with.
_ENDING_SIGNALS = "SIGINT SIGTERM SIGHUP SIGQUIT SIGALRM SIGUSR1 SIGUSR2 SIGXCPU".split()


@contextmanager
def quick_imports() -> Iterator[None]:
    """Import without collecting garbage, which finds none and takes a fifth of the start-up."""
    gc.disable()
    yield
    if "numba" in sys.modules and "scipy.linalg" not in sys.modules:
        # Numba would load SciPy's linear algebra, which no kernel uses, to see that it is there.
        modules: dict[str, Any] = sys.modules
        modules["scipy.linalg"] = None
        import_module("numba.core.registry").cpu_target.target_context.refresh()
        del modules["scipy.linalg"]
    gc.freeze()
    gc.enable()


def _exit_now(status: int) -> NoReturn:
    """Exit at once, without waiting for threads that are deep in a kernel."""
    with suppress(KeyError, AttributeError):  # Not imported yet, so it has written nothing.
        sys.modules["sparsecli.io.disk"].abandon_writes()
    os._exit(status)


def take_over(program: Callable[[], object]) -> NoReturn:
    """Run the program with this process's threads, warnings and signals set up for it, and exit."""
    # We thread over chunks ourselves, and starting BLAS's own threads takes time.
    os.environ.update(dict.fromkeys(_BLAS_THREADS, "1"))
    # Libraries remark on files that are fine. What matters is raised.
    warnings.simplefilter("ignore")
    logging.disable()
    if sys.stderr is not None:  # A descriptor of our own, since a reader may hush the usual one.
        sys.stderr = os.fdopen(os.dup(2), "w", 1, sys.stderr.encoding, sys.stderr.errors)
    for number in (each for each in signal.Signals if each.name in _ENDING_SIGNALS):
        # One that is ignored, as under nohup, stays so. A shell ignores SIGINT unasked.
        if number == signal.SIGINT or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda number, _: _exit_now(128 + number))

    def work() -> None:
        try:
            program()
        except SystemExit as request:
            _exit_now(int(request.code or 0))

    # Python handles signals in the main thread, so that one must never be inside a long call.
    worker = threading.Thread(target=work)
    worker.start()
    while worker.is_alive():
        worker.join(0.2)
    _exit_now(1)
