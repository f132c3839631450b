"""The `--scheduler` option, which runs a command's tasks on a Dask cluster."""

import argparse
import contextlib
import logging
from collections.abc import Iterator
from typing import TYPE_CHECKING

from onetrunk.exceptions import OnetrunkError
from onetrunk.utils.optional_imports import import_optional

if TYPE_CHECKING:
    from distributed import Client

CONNECT_TIMEOUT_SECONDS = 5


def add_scheduler_option(parser: argparse.ArgumentParser) -> None:
    """Add `--scheduler`."""
    parser.add_argument(
        "--scheduler",
        metavar="ADDRESS",
        help="run on the Dask cluster with this scheduler, such as tcp://127.0.0.1:8786",
    )


@contextlib.contextmanager
def use_cluster(address: str | None) -> Iterator[None]:
    """Send the block's parallel tasks to the Dask scheduler at `address`, if one is given."""
    if not address:
        yield
        return
    import joblib

    with _disable_error_logging(), _connect_client(address), joblib.parallel_config(backend="dask"):
        yield


def _connect_client(address: str) -> Client:
    distributed = import_optional("distributed", "distributed", "dask")
    try:
        # The resolver would reduce a larger number modulo 65536, and connect to another port.
        if not 0 < distributed.comm.get_address_host_port(address)[1] < 2**16:
            raise ValueError("the port must be from 1 to 65535")
        return distributed.Client(address, timeout=CONNECT_TIMEOUT_SECONDS)
    except (OSError, ValueError) as error:
        raise OnetrunkError(f"cannot reach a Dask scheduler at {address}: {error}") from None


@contextlib.contextmanager
def _disable_error_logging() -> Iterator[None]:
    """Suppress the traceback that Dask logs for each exception that it also raises."""
    logging.disable(logging.ERROR)
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
