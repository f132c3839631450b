"""Map functions over parallel workers, and cancel the tasks when their caller raises."""

import contextlib
import functools
import threading
import uuid
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass

from tqdm import tqdm

from onetrunk.parallel import executors

# In feature values processed. Below this, starting threads costs more time than it saves.
MIN_PARALLEL_WORK = 100_000

# A batch is the tasks of one map call. It has a string ID, because tasks must be picklable.
_cancelled_batch_ids: set[str] = set()


class _TaskContext(threading.local):
    batch_ids: tuple[str, ...] = ()  # the running task's batch, after those that enclose it


_task_context = _TaskContext()


def raise_if_cancelled() -> None:
    """Raise `CancelledError` if the batch of this thread's task, or an outer one, is cancelled.

    Compiled kernels cannot be interrupted, so long loops call this between kernel calls.
    """
    if not _cancelled_batch_ids.isdisjoint(_task_context.batch_ids):
        raise CancelledError


def _run_in_batch[R](batch_ids: tuple[str, ...], function: Callable[..., R], *args: object) -> R:
    outer_batch_ids, _task_context.batch_ids = _task_context.batch_ids, batch_ids
    try:
        raise_if_cancelled()
        return function(*args)
    finally:
        _task_context.batch_ids = outer_batch_ids


@contextlib.contextmanager
def _open_batch[R](function: Callable[..., R]) -> Iterator[Callable[..., R]]:
    """Yield `function` bound to a new batch, which is cancelled if the block raises."""
    batch_id = uuid.uuid4().hex
    try:
        yield functools.partial(_run_in_batch, (*_task_context.batch_ids, batch_id), function)
    except BaseException:
        _cancelled_batch_ids.add(batch_id)
        raise


@dataclass(frozen=True)
class WorkerPool:
    """An estimator's `n_jobs` and `verbose`, with the parallel loops that they control."""

    n_jobs: int | None = None
    verbose: int = 0

    def get_thread_count(self, work: float) -> int:
        """Return the number of local threads for a job that processes `work` feature values."""
        return 1 if work < MIN_PARALLEL_WORK else executors.resolve_thread_count(self.n_jobs)

    def map_threads[T, R](
        self, function: Callable[[T], R], items: Iterable[T], work: float
    ) -> list[R]:
        """Return `function(item)` for each item, in order, computed on threads of this process.

        Tasks may write to shared arrays. `work` is as for `get_thread_count`.
        """
        thread_count = self.get_thread_count(work)
        if thread_count == 1:
            return [_run_in_batch(_task_context.batch_ids, function, item) for item in items]
        with _open_batch(function) as task, executors.open_thread_pool(thread_count) as executor:
            return list(executor.map(task, items))

    def map_tasks[S, T, R](
        self, function: Callable[[S, T], R], shared: S, items: Sequence[T], unit: str
    ) -> list[R]:
        """Return `function(shared, item)` for each item, in order.

        Tasks run on the configured joblib backend, or on threads if there is none. `unit` labels
        the progress bar.
        """
        with contextlib.closing(self.stream_tasks(function, shared, items)) as completed:
            results = dict(self.track_progress(completed, len(items), unit))
        return [results[index] for index in range(len(items))]

    def stream_tasks[S, T, R](
        self, function: Callable[[S, T], R], shared: S, items: Sequence[T]
    ) -> Generator[tuple[int, R]]:
        """Run tasks as `map_tasks` does, and yield `(index, result)` in order of completion.

        Closing the generator cancels the remaining tasks.
        """
        with _open_batch(function) as task:
            yield from executors.run_tasks(task, shared, items, self.n_jobs)

    def track_progress[T](self, items: Iterable[T], total: int | None, unit: str) -> Iterator[T]:
        """Iterate over `items`. If `verbose`, show a progress bar on stderr after one second."""
        if not self.verbose:
            return iter(items)
        return iter(tqdm(items, total=total, unit=unit, delay=1, leave=False))
