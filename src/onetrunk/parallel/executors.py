"""Select where tasks run from joblib's configuration, and collect their results.

Threads and Dask clusters are driven through `concurrent.futures.Executor`. Other joblib backends,
such as loky, have no such interface and are driven through `joblib.Parallel`.
"""

import contextlib
import functools
import queue
import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor

import joblib
from joblib.parallel import ParallelBackendBase, SequentialBackend, get_active_backend

# Enough to hide the network latency, while the scheduler holds only a few tasks' arguments.
_PENDING_TASKS_PER_DASK_THREAD = 4

_get_cpu_count = functools.cache(joblib.cpu_count)  # each uncached call reads several files


def _is_dask_backend(backend: ParallelBackendBase) -> bool:
    return hasattr(backend, "client") and "distributed" in sys.modules


def _is_in_dask_task() -> bool:
    with contextlib.suppress(KeyError, ValueError):
        return bool(sys.modules["distributed"].get_worker())
    return False


def resolve_thread_count(n_jobs: int | None) -> int:
    """Return the number of local threads for `n_jobs`, regardless of the size of any cluster."""
    backend, configured_n_jobs = get_active_backend()
    if isinstance(backend, SequentialBackend):
        return 1
    n_jobs = n_jobs or configured_n_jobs or (1 if _is_in_dask_task() else backend.default_n_jobs)
    return min(n_jobs, _get_cpu_count()) if n_jobs > 0 else max(1, _get_cpu_count() + 1 + n_jobs)


@contextlib.contextmanager
def open_thread_pool(thread_count: int) -> Iterator[Executor]:
    """Yield a thread pool. If the block raises, drop its queued tasks and wait for no thread."""
    # joblib's threading backend polls for results every 10 ms, longer than many tasks take.
    executor = ThreadPoolExecutor(thread_count)
    try:
        yield executor
    except BaseException:
        executor.shutdown(wait=False, cancel_futures=True)
        raise
    executor.shutdown()


def run_tasks[S, T, R](
    function: Callable[[S, T], R], shared: S, items: Sequence[T], n_jobs: int | None
) -> Generator[tuple[int, R]]:
    """Yield `(index, function(shared, item))` for each item, in order of completion."""
    backend, _ = get_active_backend(prefer="threads")
    # Dask tasks that wait for their own subtasks can occupy every worker thread and deadlock.
    if getattr(backend, "uses_threads", False) or _is_in_dask_task():
        thread_count = min(resolve_thread_count(n_jobs), len(items))
        if thread_count <= 1:
            yield from enumerate(function(shared, item) for item in items)
            return
        with open_thread_pool(thread_count) as executor:
            yield from _run_on_executor(executor, function, shared, items, len(items))
    elif _is_dask_backend(backend):
        from onetrunk.parallel.dask_executor import open_dask_executor

        with open_dask_executor(backend) as cluster:
            max_pending = _PENDING_TASKS_PER_DASK_THREAD * cluster.thread_count
            shared_future = cluster.broadcast(shared)
            yield from _run_on_executor(cluster, function, shared_future, items, max_pending)
    else:
        return_as = "generator_unordered" if backend.supports_return_generator else "list"
        yield from joblib.Parallel(n_jobs, return_as=return_as)(
            joblib.delayed(_call_with_index)(function, shared, index, item)
            for index, item in enumerate(items)
        )


def _call_with_index[R](
    function: Callable[..., R], shared: object, index: int, item: object
) -> tuple[int, R]:
    return index, function(shared, item)


def _run_on_executor[R](
    executor: Executor,
    function: Callable[..., R],
    shared: object,
    items: Sequence[object],
    max_pending: int,
) -> Iterator[tuple[int, R]]:
    """Yield `(index, result)` as tasks complete, with at most `max_pending` submitted at a time."""
    pending_indices: dict[Future[R], int] = {}
    completed: queue.SimpleQueue[Future[R]] = queue.SimpleQueue()

    def wait_for_result() -> tuple[int, R]:
        future = completed.get()
        return pending_indices.pop(future), future.result()

    for index, item in enumerate(items):
        if len(pending_indices) >= max_pending:
            yield wait_for_result()
        future = executor.submit(function, shared, item)
        pending_indices[future] = index
        future.add_done_callback(completed.put)
    while pending_indices:
        yield wait_for_result()
