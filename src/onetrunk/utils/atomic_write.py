"""Write files atomically, so that a failed write leaves the existing file intact."""

import contextlib
import errno
import glob
import os
import shutil
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import IO

_TEMPORARY_SUFFIX = ".onetrunk-tmp"
_NO_SPACE_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)  # these have no file name


def _lock_file(file: IO[bytes], should_block: bool) -> None:
    """Lock `file` until it is closed. Windows needs no lock: it does not delete an open file."""
    if sys.platform == "win32":
        return
    import fcntl

    fcntl.flock(file, fcntl.LOCK_EX if should_block else fcntl.LOCK_EX | fcntl.LOCK_NB)


def _close_on_windows(file: IO[bytes]) -> None:
    """Close `file` if that is required to rename or delete it."""
    if sys.platform == "win32":
        file.close()


def _delete_abandoned_files(directory: Path, prefix: str) -> None:
    """Delete the temporary files of killed processes, which are those without a lock."""
    for path in directory.glob(f"{glob.escape(prefix)}{'[0-9a-f]' * 8}{_TEMPORARY_SUFFIX}"):
        with contextlib.suppress(OSError), path.open("rb+") as file:
            _lock_file(file, should_block=False)
            _close_on_windows(file)
            path.unlink()


def _create_locked_file(path: Path) -> IO[bytes]:
    while True:
        file = path.open("xb")
        with contextlib.suppress(OSError):  # the file system has no locks
            _lock_file(file, should_block=True)
        if path.exists():  # a concurrent writer may delete it before it is locked
            return file
        file.close()


@contextlib.contextmanager
def replace_atomically(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path, and rename it to `path` if the block raises no exception.

    An `OSError` about the temporary file is raised with the file name `path`.
    """
    if Path(path).exists() and not Path(path).is_file():  # a pipe or a device cannot be replaced
        yield Path(path)
        return
    destination = Path(path).resolve()
    prefix = f".{destination.name[-50:]}."
    temporary_path = destination.with_name(f"{prefix}{uuid.uuid4().hex[:8]}{_TEMPORARY_SUFFIX}")
    try:
        _delete_abandoned_files(destination.parent, prefix)
        with _create_locked_file(temporary_path) as file:
            if destination.exists():
                shutil.copymode(destination, temporary_path)
            yield temporary_path
            os.fsync(file.fileno())
            _close_on_windows(file)
            temporary_path.replace(destination)
    except OSError as error:
        is_write_error = error.filename is None and error.errno in _NO_SPACE_ERRORS
        if is_write_error or str(error.filename) == str(temporary_path):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise
    finally:
        with contextlib.suppress(OSError):
            temporary_path.unlink()


def write_atomically(path: str | os.PathLike[str], content: str | bytes) -> None:
    """Replace the file at `path` with `content`. Text is encoded as UTF-8."""
    with replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(content.encode() if isinstance(content, str) else content)
