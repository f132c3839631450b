"""Result order, backend selection and cancellation in `WorkerPool`."""

import operator
import os
import threading
from concurrent.futures import CancelledError

import joblib
import pytest

from onetrunk.parallel.worker_pool import MIN_PARALLEL_WORK, WorkerPool, raise_if_cancelled

TIMEOUT_SECONDS = 60

requires_two_cores = pytest.mark.skipif(joblib.cpu_count() < 2, reason="requires two threads")


@pytest.mark.parametrize("backend", ["sequential", "threading", "loky", "multiprocessing"])
def test_map_tasks_returns_results_in_item_order(backend):
    with joblib.parallel_config(backend=backend):
        actual = WorkerPool(2).map_tasks(operator.sub, 100, range(20), "task")
    assert actual == [100 - item for item in range(20)]


def test_map_threads_stays_in_this_process_under_a_process_backend():
    with joblib.parallel_config(backend="loky"):
        pids = WorkerPool(2).map_threads(lambda _: os.getpid(), range(4), MIN_PARALLEL_WORK)
    assert pids == [os.getpid()] * 4


def test_small_jobs_run_on_the_calling_thread():
    threads = WorkerPool(2).map_threads(lambda _: threading.current_thread(), range(4), work=1)
    assert threads == [threading.current_thread()] * 4


@requires_two_cores
@pytest.mark.parametrize("method", ["map_threads", "map_tasks"])
def test_exception_cancels_running_tasks_and_their_nested_loops(method):
    has_started, has_raised, was_cancelled = (threading.Event() for _ in range(3))

    def wait_for_cancellation(_):
        has_started.set()
        has_raised.wait(TIMEOUT_SECONDS)
        with pytest.raises(CancelledError):
            raise_if_cancelled()
        was_cancelled.set()

    def run_task(index):
        if index == 0:
            has_started.wait(TIMEOUT_SECONDS)
            raise KeyError(index)
        WorkerPool(2).map_threads(wait_for_cancellation, [index], MIN_PARALLEL_WORK)

    with pytest.raises(KeyError):
        if method == "map_threads":
            WorkerPool(2).map_threads(run_task, range(2), MIN_PARALLEL_WORK)
        else:
            WorkerPool(2).map_tasks(operator.call, run_task, range(2), "task")
    has_raised.set()
    assert was_cancelled.wait(TIMEOUT_SECONDS)
    assert WorkerPool(2).map_threads(abs, [-1, -2], MIN_PARALLEL_WORK) == [1, 2]
