"""Record the duration of the stages of a fit."""

import contextlib
import time
from collections.abc import Iterator


@contextlib.contextmanager
def record_elapsed_time(metrics: dict[str, float], name: str) -> Iterator[None]:
    """Set `metrics[name]` to the duration of the `with` block, in seconds."""
    start = time.perf_counter()
    yield
    metrics[name] = time.perf_counter() - start
