"""Timing calls and whole commands, and printing tables."""

import os
import platform
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import chdir, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from sparsecli.runtime.parallel import job_count

CORES = job_count()
# A run this long varies too little to be worth repeating.
_SECONDS_FOR_ONE_RUN = 8
# A child's peak starts at its parent's size, so a small process must come between.
_PEAK_OF = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


class Timed(NamedTuple):
    seconds: float
    result: Any


def machine() -> str:
    info = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    name = re.search(r"model name\s*: (.*)", info)
    vectors = "AVX-512" if "avx512f" in info else "no AVX-512"
    return f"{name[1] if name else platform.machine()}, {vectors}, {CORES} cores"


def race(*calls: Callable[[], Any]) -> list[Timed]:
    """Run the calls in turn: once to warm up, and then three times. Each keeps its best time."""
    best = [Timed(np.inf, None)] * len(calls)
    for turn in range(4):
        for number, call in enumerate(calls):
            if turn and best[number].seconds > _SECONDS_FOR_ONE_RUN:
                continue
            start = time.perf_counter()
            result = call()
            best[number] = Timed(min(best[number].seconds, time.perf_counter() - start), result)
    return best


def program(line: str) -> list[str]:
    return [str(Path(sys.executable).with_name("sparsecli")), *line.split()]


def run(line: str, **variables: str) -> bytes:
    return subprocess.check_output(program(line), env=os.environ | variables)


def seconds_of(line: str) -> float:
    """Of the whole command, from start to exit, once its kernels are compiled."""
    run(line)
    return race(lambda: run(line))[0].seconds


def seconds_for_each(commands: Iterable[list[str]]) -> float:
    """The total, with a process for each. The first is run once more before, to warm up."""
    commands = list(commands)
    subprocess.run(commands[0], check=True)
    start = time.perf_counter()
    for command in commands:
        subprocess.run(command, check=True)
    return time.perf_counter() - start


def time_and_peak(line: str, once: bool = False) -> tuple[float, float]:
    """Seconds, and the most megabytes in memory."""
    call = partial(subprocess.check_output, [sys.executable, "-c", _PEAK_OF, *program(line)])
    start = time.perf_counter()
    result, seconds = (call(), time.perf_counter() - start) if once else race(call)[0][::-1]
    return seconds, int(result) * (1 if sys.platform == "darwin" else 1024) / 1e6


@contextmanager
def scratch() -> Iterator[None]:
    with TemporaryDirectory() as folder, chdir(folder):
        yield


def table(title: str, header: str, rows: Iterable[Iterable[object]]) -> None:
    print(f"\n### {title}\n\n| {header} |\n{'|---' * (header.count('|') + 1)}|")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s"


def times(ratio: float) -> str:
    return f"{ratio:.1f}×" if ratio < 100 else f"{ratio:,.0f}×"
