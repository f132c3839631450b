"""Typed access to the untrusted document in a model file.

A loader reads every value through these functions. Invalid content then raises
`InvalidDocumentError`, and any other exception is a defect of the loader.
"""

from types import UnionType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from onetrunk.utils.typing import Array

type Document = dict[str, Any]

NUMBER = int | float


class InvalidDocumentError(ValueError):
    """The content of a model file violates the format."""


def require(condition: Any, subject: str) -> None:
    """Raise `InvalidDocumentError` about `subject` unless `condition` is true."""
    if not condition:
        raise InvalidDocumentError(f"invalid {subject}")


def is_of_type(value: Any, expected_type: type | UnionType) -> bool:
    """Return whether `value` is an `expected_type`. A JSON boolean is not a number."""
    allowed_types = expected_type.__args__ if isinstance(expected_type, UnionType) else ()
    return type(value) in (expected_type, *allowed_types)


def get_value(document: Document, key: str, expected_type: type | UnionType) -> Any:
    """Return `document[key]`, which must be an `expected_type`."""
    if key not in document:
        raise InvalidDocumentError(f"{key!r} is missing")
    require(is_of_type(document[key], expected_type), f"type of {key!r}")
    return document[key]


def get_list(document: Document, key: str, item_type: type | UnionType) -> list[Any]:
    """Return `document[key]`, which must be a list of `item_type`."""
    items = get_value(document, key, list)
    require(all(is_of_type(item, item_type) for item in items), f"item of {key!r}")
    return items


def get_index(document: Document, key: str, length: int) -> int:
    """Return `document[key]`, which must be an index into a sequence of `length` items."""
    index = get_value(document, key, int)
    require(0 <= index < length, f"index {index} in {key!r}")
    return index


def get_array(document: Document, key: str, dtype: DTypeLike, *shape: int | None) -> Array:
    """Return `document[key]`, which must have `dtype` and `shape`. None matches any length."""
    array = get_value(document, key, np.ndarray)
    has_shape = array.ndim == len(shape) and all(
        expected in (None, actual) for expected, actual in zip(shape, array.shape, strict=True)
    )
    require(has_shape and array.dtype == dtype, f"shape or dtype of {key!r}")
    return array
