"""Validate a command's output paths before it does any work."""

import argparse
import contextlib
import os
import sys
from collections.abc import Hashable, Iterable
from pathlib import Path

from onetrunk.exceptions import DataError

# A C4.5 table is a pair of files, and reading either one reads both.
_COMPANION_EXTENSIONS = {".names": ".data", ".data": ".names", ".test": ".names"}


def parse_svg_path(path: str) -> str:
    """Return `path` if its extension is `.svg`. This is the `type` of the plot options."""
    if Path(path).suffix.lower() != ".svg":
        raise argparse.ArgumentTypeError(f"plots are SVG, so {path} must end in .svg")
    return path


def _get_file_id(path: str) -> Hashable:
    """Return a key that is equal for all paths of one file, including links and redirection."""
    with contextlib.suppress(OSError, ValueError):
        status = os.fstat(sys.stdin.fileno()) if path == "-" else os.stat(path)
        if status.st_ino:  # it is 0 for every file on some network drives
            return status.st_dev, status.st_ino
    return os.path.normcase(os.path.realpath(path))


def validate_output_paths(outputs: Iterable[str | None], inputs: Iterable[str | None]) -> None:
    """Raise `DataError` if an output is an input, is repeated, or is not a valid file path."""
    from onetrunk.io.formats.c45 import find_companion_file
    from onetrunk.io.input_stream import get_extension

    input_paths = [os.fspath(path) for path in inputs if path]
    companion_paths = [
        find_companion_file(Path(path), extension)
        for path in input_paths
        if (extension := _COMPANION_EXTENSIONS.get(get_extension(path)))
    ]
    role_by_file_id = {
        _get_file_id(str(path)): "an input" for path in [*input_paths, *companion_paths] if path
    }
    for output in (os.fspath(path) for path in outputs if path and path != "-"):
        if os.path.isdir(output):
            raise DataError(f"{output} is a directory: specify a file to write")
        if not Path(output).parent.is_dir():
            raise DataError(f"{output} cannot be written: its directory does not exist")
        if os.path.exists(output) and not os.path.isfile(output):  # such as /dev/null
            continue
        file_id = _get_file_id(output)
        if role := role_by_file_id.get(file_id):
            raise DataError(f"{output} is {role} of this command: choose another output")
        role_by_file_id[file_id] = "already an output"
