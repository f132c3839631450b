"""Run one function on threads that wait for each other, and use fewer while the cores are busy."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

_MIN_IDLE_SECONDS = 0.05  # above the resolution of every platform's thread clock
_BACKOFF_FACTOR = 20  # the time with fewer threads, as a multiple of the time that was lost


class ThreadTeam(ThreadPoolExecutor):
    """The calling thread and up to `max_size - 1` others.

    At a barrier, a thread that shares its core with another process delays all the others by a
    time slice. `size` is therefore halved for a while after such a run.
    """

    def __init__(self, max_size: int) -> None:
        super().__init__(max(1, max_size - 1))
        self.size = self.max_size = max_size
        self._restore_time = 0.0

    def run(self, function: Callable[[int], None]) -> None:
        """Call `function` with the index of each of `size` threads, then update `size`."""

        def measure_cpu_seconds(thread: int) -> float:
            start = time.thread_time()
            function(thread)
            return time.thread_time() - start

        start = time.monotonic()
        futures = [self.submit(measure_cpu_seconds, thread) for thread in range(1, self.size)]
        busy_seconds = min([measure_cpu_seconds(0), *(future.result() for future in futures)])
        end = time.monotonic()
        idle_seconds = end - start - busy_seconds
        if self.size > 1 and idle_seconds > max(busy_seconds, _MIN_IDLE_SECONDS):
            self.size, self._restore_time = self.size // 2, end + _BACKOFF_FACTOR * idle_seconds
        elif end > self._restore_time:
            self.size = self.max_size
