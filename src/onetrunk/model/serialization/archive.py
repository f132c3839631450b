"""The model file: a ZIP archive of one JSON document and the arrays that it references."""

import io
import json
import math
import os
import zipfile
from collections.abc import Callable
from typing import Any

import numpy as np

from onetrunk.exceptions import ModelFileError
from onetrunk.model.serialization.document import (
    Document,
    InvalidDocumentError,
    get_list,
    get_value,
    require,
)
from onetrunk.utils.atomic_write import replace_atomically

FORMAT_VERSION = 2
_HEADER_ENTRY = "model.json"
_ARRAY_DTYPES = ("|b1", "|u1", "<i4", "<i8", "<f8")
# What `zipfile` raises for a corrupt archive. RuntimeError covers encryption and unknown features.
_ZIP_ERRORS = (zipfile.BadZipFile, EOFError, OSError, OverflowError, RuntimeError, ValueError)


def write_document(path: str | os.PathLike[str], document: Document) -> None:
    """Save `document`: nested dicts and lists of JSON values and numeric arrays."""
    arrays: list[np.ndarray] = []

    def encode_numpy_value(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray) or value.dtype.str not in _ARRAY_DTYPES:
            raise ModelFileError(f"a model file cannot store {value!r}")
        entry_name = f"arrays/{len(arrays)}"
        arrays.append(value)
        return {"$array": entry_name, "type": value.dtype.str, "shape": value.shape}

    header = {"format": "onetrunk", "version": FORMAT_VERSION, "model": document}
    text = json.dumps(header, default=encode_numpy_value)
    # Entries have no timestamp, and are not compressed: that would take longer than the fit.
    with (
        replace_atomically(path) as temporary_path,
        zipfile.ZipFile(temporary_path, "w") as archive,
    ):
        archive.writestr(zipfile.ZipInfo(_HEADER_ENTRY), text)
        for index, array in enumerate(arrays):
            archive.writestr(zipfile.ZipInfo(f"arrays/{index}"), array.tobytes())


def read_document[T](path: str | os.PathLike[str], build: Callable[[Document], T]) -> T:
    """Read a model file, and return `build(document)`.

    An `InvalidDocumentError` from `build` is reported as a damaged file. Other errors propagate.
    """
    name = os.fspath(path)
    try:
        return build(_parse_entries(_read_entries(name), name))
    except InvalidDocumentError as error:
        raise ModelFileError(f"{name} is damaged: {error}") from error


def _make_foreign_file_error(name: str) -> ModelFileError:
    return ModelFileError(f"{name} is not a onetrunk model")


def _read_entries(name: str) -> dict[str, bytes]:
    """Return the content of each entry of the archive, verified against its checksum."""
    try:
        with open(name, "rb") as file:
            if file.read(2) != b"PK":
                raise _make_foreign_file_error(name)
            return _read_archive(file, name)
    except OSError as error:
        raise ModelFileError(f"{name}: {error.strerror}") from error


def _read_archive(file: io.BufferedReader, name: str) -> dict[str, bytes]:
    try:
        if not zipfile.is_zipfile(file):
            raise zipfile.BadZipFile("the archive is truncated")
        with zipfile.ZipFile(file) as archive:
            if _HEADER_ENTRY in archive.namelist():
                entries = archive.infolist()
                # Neither compressed nor overlapping entries, so a small file cannot exhaust memory.
                if any(entry.compress_type != zipfile.ZIP_STORED for entry in entries):
                    raise zipfile.BadZipFile("its entries are compressed")
                if sum(entry.compress_size for entry in entries) > os.fstat(file.fileno()).st_size:
                    raise zipfile.BadZipFile("its entries are larger than the file")
                return {entry.filename: archive.read(entry) for entry in entries}
    except _ZIP_ERRORS as error:
        raise InvalidDocumentError(str(error)) from error
    raise _make_foreign_file_error(name)


def _parse_json(text: bytes, object_hook: Callable[[Document], Any] | None = None) -> Any:
    try:
        return json.loads(text, object_hook=object_hook)
    except (ValueError, RecursionError) as error:
        raise InvalidDocumentError(str(error)) from error


def _parse_entries(entries: dict[str, bytes], name: str) -> Document:
    """Check the format and version, and return the document with its arrays resolved."""
    text = entries.pop(_HEADER_ENTRY)
    header = _parse_json(text)
    if not isinstance(header, dict) or header.get("format") != "onetrunk":
        raise _make_foreign_file_error(name)
    if (version := get_value(header, "version", int)) > FORMAT_VERSION:
        raise ModelFileError(
            f"{name} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}: upgrade onetrunk"
        )

    def resolve_array(reference: Document) -> Any:
        if "$array" not in reference:
            return reference
        entry_name, dtype = get_value(reference, "$array", str), get_value(reference, "type", str)
        shape = get_list(reference, "shape", int)
        require(dtype in _ARRAY_DTYPES, f"array type {dtype!r}")
        require(entry_name in entries, f"array reference {entry_name!r}")
        data = entries.pop(entry_name)  # one use each, so a small file cannot exhaust memory
        require(len(data) == math.prod(shape) * np.dtype(dtype).itemsize, f"array shape {shape}")
        return np.frombuffer(data, dtype).reshape(shape).copy()

    return get_value(_parse_json(text, resolve_array), "model", dict)
