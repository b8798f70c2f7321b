import os
import subprocess
import sys
import threading

import pytest

from sparsecli.runtime.parallel import _pool, job_count, ordered_map, threads


def test_nested_work_keeps_its_order():
    def row(number):
        return list(ordered_map(lambda column: (number, column), range(7)))

    with threads(3):
        assert list(ordered_map(row, range(20))) == [[(x, y) for y in range(7)] for x in range(20)]


@pytest.mark.parametrize("attempt", range(5))
def test_the_parts_of_a_lone_item_get_every_thread(attempt):
    meeting = threading.Barrier(3, timeout=20)
    with threads(3):
        [arrivals] = ordered_map(lambda _: list(ordered_map(lambda _: meeting.wait(), "abc")), [0])
    assert sorted(arrivals) == [0, 1, 2]


def test_few_items_are_in_flight_and_errors_arrive_in_turn():
    items = iter(range(-2, 1000))
    with threads(2):
        results = ordered_map(lambda number: 2 // number, items, ahead=4)
        assert [next(results), next(results)] == [-1, -2]
        with pytest.raises(ZeroDivisionError):
            next(results)
    assert next(items) <= 4


def test_items_that_wait_behind_an_error_never_run():
    started = []
    release = threading.Event()

    def work(number):
        started.append(number)
        if number == 0:
            raise ZeroDivisionError
        release.wait(0.2)

    with threads(2):
        with pytest.raises(ZeroDivisionError):
            list(ordered_map(work, range(20), ahead=20))
        release.set()
        list(ordered_map(str, range(4)))  # These would queue behind any that were left.
    assert len(started) < 20


def test_omp_num_threads_is_the_default(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "5")
    assert job_count() == 5
    with threads(2):
        assert job_count() == 2


def test_ctrl_c_costs_no_thread():
    """The main thread is interrupted in a part of the task that the only helper has."""
    meeting = threading.Barrier(2, timeout=10)

    def part(_):
        meeting.wait()
        if threading.current_thread() is threading.main_thread():
            raise KeyboardInterrupt

    def whole(_):
        meeting.wait()
        if threading.current_thread() is not threading.main_thread():
            list(ordered_map(part, "ab"))

    with threads(2):
        with pytest.raises(KeyboardInterrupt):
            list(ordered_map(whole, "ab"))
        assert sorted(ordered_map(lambda _: meeting.wait(), "ab")) == [0, 1]


BLAS_THREADS = """
from threadpoolctl import threadpool_info
from sparsecli.runtime.parallel import threads

def show():
    print(max(each["num_threads"] for each in threadpool_info()))

with threads(2):
    import scipy.linalg
    with threads(None):
        show()
show()
"""


@pytest.mark.skipif(job_count() < 2 or sys.platform != "linux", reason="needs OpenBLAS on 2 cores")
def test_every_blas_is_held_to_one_thread_and_then_let_go():
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    printed = subprocess.check_output([sys.executable, "-c", BLAS_THREADS], env=environment)
    assert printed.split() == [b"1", b"2"]


def test_an_abandoned_map_may_be_collected_inside_the_pool():
    with threads(2):
        results = ordered_map(abs, range(20))
        next(results)
        closer = threading.Thread(target=results.close, daemon=True)
        with _pool(1, os.getpid())._lock:
            closer.start()
            closer.join(20)
            assert not closer.is_alive()
