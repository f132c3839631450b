"""An executor for Dask clusters that sends shared data once and tolerates the loss of a worker."""

import asyncio
import contextlib
import functools
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future
from typing import Any

import distributed
import joblib
from joblib.parallel import ParallelBackendBase

from onetrunk.exceptions import OnetrunkError

_CONNECTION_ERRORS = (
    CancelledError,
    distributed.client.ClosedClientError,
    distributed.comm.CommClosedError,
)


class _OpaquePayload:
    """Wraps a task argument, which Dask would otherwise traverse and rebuild to find futures."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _store_payload(payload: _OpaquePayload) -> _OpaquePayload:
    return payload


def _run_task(*payloads: _OpaquePayload) -> Any:
    """Call the first payload with the others. Nested parallel loops stay on this worker."""
    function, *args = (payload.value for payload in payloads)
    with joblib.parallel_config(backend="threading"):
        return function(*args)


class DaskExecutor(Executor):
    """Runs tasks on a client's cluster. An argument may be a future returned by `broadcast`.

    `Client.get_executor` is not used: its futures never complete if fetching a result fails.
    """

    def __init__(
        self, client: distributed.Client, thread_count: int, submit_options: dict[str, Any]
    ) -> None:
        self.thread_count = thread_count
        self._client = client
        self._submit_options = submit_options
        self._dask_futures: set[distributed.Future] = set()

    def broadcast(self, value: object) -> distributed.Future:
        """Return a future for `value`, of which each worker keeps a copy until `shutdown`.

        It is a task's result, which the scheduler can recompute. Scattered data would be lost
        with its worker.
        """
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            future = self._submit_to_cluster(_store_payload, _OpaquePayload(value))
        submit_dependent = functools.partial(self._submit_to_cluster, id, future)
        addresses = list(self._client.nthreads())
        # Dask keeps one replica for each waiting dependent task. No worker has this resource, so
        # these tasks wait indefinitely.
        for _ in addresses:
            submit_dependent(resources={"onetrunk-hold": 1})
        self._client.gather(
            [submit_dependent(workers=[address], allow_other_workers=True) for address in addresses]
        )
        return future

    def submit[R](self, function: Callable[..., R], /, *args: Any, **kwargs: Any) -> Future[R]:
        payloads = (
            value if isinstance(value, distributed.Future) else _OpaquePayload(value)
            for value in (functools.partial(function, **kwargs), *args)
        )
        dask_future = self._submit_to_cluster(_run_task, *payloads, **self._submit_options)
        event_loop = self._client.loop.asyncio_loop  # type: ignore[union-attr]
        return asyncio.run_coroutine_threadsafe(self._fetch_result(dask_future), event_loop)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Cancel the unfinished tasks and free the broadcast data, without waiting."""
        for dask_future in self._dask_futures.copy():
            self._release_future(dask_future)

    def _submit_to_cluster(
        self, function: Callable[..., Any], /, *args: Any, **options: Any
    ) -> distributed.Future:
        dask_future = self._client.submit(function, *args, **({"pure": False} | options))
        self._dask_futures.add(dask_future)
        return dask_future

    async def _fetch_result(self, dask_future: distributed.Future) -> Any:
        try:
            return await self._client.gather(dask_future, asynchronous=True)
        finally:
            self._release_future(dask_future)

    def _release_future(self, dask_future: distributed.Future) -> None:
        self._dask_futures.discard(dask_future)
        dask_future.release()


@contextlib.contextmanager
def open_dask_executor(backend: ParallelBackendBase) -> Iterator[DaskExecutor]:
    """Yield an executor for joblib's Dask `backend`. Raise cluster failures as `OnetrunkError`."""
    address = getattr(backend.client.scheduler, "address", "its address")
    try:
        thread_count = backend.effective_n_jobs(-1)  # blocks until a worker has connected
    except TimeoutError:
        raise OnetrunkError(
            f"no worker connected to the Dask scheduler within {backend.wait_for_workers_timeout} "
            f"s: start one with 'dask worker {address}'"
        ) from None
    try:
        with DaskExecutor(backend.client, max(1, thread_count), backend.submit_kwargs) as executor:
            yield executor
    except distributed.KilledWorker:
        raise OnetrunkError(
            "every Dask worker that ran one task was killed: the table may exceed their memory"
        ) from None
    except _CONNECTION_ERRORS as error:
        raise OnetrunkError(f"lost the connection to the Dask scheduler at {address}") from error
