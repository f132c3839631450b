"""Open a file or standard input, optionally gzipped, as bytes or as numbered lines."""

import contextlib
import gzip
import io
import os
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

from onetrunk.exceptions import DataError, ParameterError
from onetrunk.io.read_options import FilePath
from onetrunk.utils.formatting import format_option

BLOCK_SIZE = 1 << 22  # characters parsed at a time, which bounds the memory of a streamed read
_CHUNK_SIZE = 1 << 16
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # in order of preference
_GZIP_SIGNATURE = b"\x1f\x8b"


def get_source_name(path: FilePath) -> str:
    """Return the name of `path` for messages."""
    return "standard input" if path == "-" else os.fspath(path)


def get_extension(path: FilePath) -> str:
    """Return the extension of `path` in lower case, ignoring a final `.gz`."""
    return Path(os.fspath(path).lower().removesuffix(".gz")).suffix


@contextlib.contextmanager
def open_bytes(path: FilePath) -> Iterator[IO[bytes]]:
    """Open `path` as a decompressed, seekable binary stream. `-` is standard input."""
    name = get_source_name(path)
    with contextlib.ExitStack() as stack:
        try:
            file: Any = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
        except OSError as error:
            raise DataError(f"{name}: {error.strerror}") from None
        if path == "-" or not file.seekable():
            pipe, file = file, stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(pipe, file)
            file.seek(0)
        try:
            if has_signature(file, _GZIP_SIGNATURE):
                file = stack.enter_context(gzip.open(file))
            yield file
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise DataError(f"{name} is truncated or corrupt: {error}") from None


def has_signature(file: IO[bytes], *signatures: bytes) -> bool:
    """Return whether `file`, which must be at offset 0, starts with one of `signatures`."""
    head = file.read(8)
    file.seek(0)
    return head.startswith(signatures)


def _detect_encoding(file: IO[bytes]) -> str:
    """Detect the encoding from the first chunk of `file` that is not ASCII."""
    chunks = iter(lambda: file.read(_CHUNK_SIZE) + file.readline(), b"")
    sample = next((chunk for chunk in chunks if not chunk.isascii()), b"")
    file.seek(0)
    if not sample:
        return "utf_8"
    from charset_normalizer import from_bytes

    if len(sample) % 2:  # `readline` may stop at the first byte of a UTF-16 newline
        sample = sample.removesuffix(b"\n")
    matches = from_bytes(sample, threshold=100, cp_isolation=_ENCODINGS)
    # `matches.best()` would detect short UTF-8, such as "€5, £6", as Windows-1252.
    candidates = {encoding for match in matches for encoding in match.could_be_from_charset}
    return min(candidates, key=_ENCODINGS.index, default="utf_8")


def count_lines(data: bytes) -> int:
    """Count the newlines in `data`. This is several times faster than `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))


class LineReader:
    """A text stream that is read by line or by block, and tracks the line number."""

    def __init__(self, name: str, file: IO[bytes], encoding: str | None) -> None:
        self.name = name
        self.line_number = 0  # of the last line that was consumed
        try:
            self._stream = io.TextIOWrapper(file, encoding or _detect_encoding(file))
        except LookupError:
            raise ParameterError(
                f"{format_option('encoding')} must be a text encoding; got {encoding!r}"
            ) from None
        self._buffer = self._read_lines(_CHUNK_SIZE).removeprefix("\ufeff")
        self._offset = 0  # of the first unconsumed character in the buffer
        if self._buffer[:1000].count("\0") > len(self._buffer[:1000]) / 10:
            raise self._make_decoding_error()

    @property
    def location(self) -> str:
        """The file name and the number of the last consumed line, for messages."""
        return f"{self.name}, line {self.line_number}"

    def _make_decoding_error(self) -> DataError:
        return DataError(
            f"{self.name} is not {self._stream.encoding.replace('_', '-')} text: "
            f"if it is a table, set the {format_option('encoding')} option"
        )

    def _read_lines(self, min_length: int) -> str:
        """Read complete lines: at least `min_length` characters, or the rest of the file."""
        try:
            text = self._stream.read(min_length) + self._stream.readline()
        except UnicodeError:
            raise self._make_decoding_error() from None
        return text if text.endswith("\n") or not text else text + "\n"

    def peek(self, count: int) -> list[str]:
        """Return up to `count` of the next lines without consuming them."""
        while self._buffer.count("\n", self._offset) < count and len(self._buffer) < BLOCK_SIZE:
            if not (chunk := self._read_lines(_CHUNK_SIZE)):
                break
            self._buffer += chunk
        return [f"{line}\n" for line in self._buffer[self._offset :].split("\n", count)[:-1]]

    def __iter__(self) -> LineReader:
        return self

    def __next__(self) -> str:
        if self._offset == len(self._buffer):
            self._buffer, self._offset = self._read_lines(_CHUNK_SIZE), 0
        if not self._buffer:
            raise StopIteration
        start, self._offset = self._offset, self._buffer.index("\n", self._offset) + 1
        self.line_number += 1
        return self._buffer[start : self._offset]

    def iter_blocks(self) -> Iterator[tuple[int, str]]:
        """Yield the first line number and the text of each remaining block of complete lines."""
        while text := self._buffer[self._offset :] + self._read_lines(BLOCK_SIZE):
            self._buffer, self._offset, first_line = "", 0, self.line_number + 1
            self.line_number += count_lines(text.encode())
            yield first_line, text

    def close(self) -> None:
        self._stream.close()

    def make_error(self, message: str, line_number: int | None = None) -> DataError:
        """Return a `DataError` for `line_number`, or by default for the last consumed line."""
        return DataError(f"{self.name}, line {line_number or self.line_number}: {message}")
