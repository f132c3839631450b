"""Convert an estimator's class and parameters to a document and back."""

import datetime
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from onetrunk.exceptions import ModelFileError
from onetrunk.model.serialization.document import (
    Document,
    get_list,
    get_value,
    require,
)
from onetrunk.model.tree import Tree

type ClassLookup = Callable[[str], Any]  # an estimator class by its name, or None


def join_estimator_document(
    estimator: Any, find_class: ClassLookup, get_state: Callable[[], Document]
) -> Document:
    """Return the document of `estimator`: its class name, its parameters and its fitted state.

    `get_state` is called only if `find_class` knows the estimator's class.
    """
    return _parameter_to_document(estimator, find_class) | {"fitted": get_state()}


def split_estimator_document(document: Document, find_class: ClassLookup) -> tuple[Any, Document]:
    """Return the unfitted estimator that `document` describes, and the document of its state."""
    return _construct_estimator(document, find_class), get_value(document, "fitted", dict)


def _parameter_to_document(value: Any, find_class: ClassLookup) -> Any:
    """Convert a parameter value to JSON, which has no tuples, estimators or non-string keys."""

    def convert(item: Any) -> Any:
        return _parameter_to_document(item, find_class)

    match value:
        case BaseEstimator():
            class_name = type(value).__name__
            if find_class(class_name) is not type(value):
                raise ModelFileError(
                    f"a model file stores only onetrunk's own estimators, not {class_name}: "
                    "use pickle for this model"
                )
            parameters = {name: convert(v) for name, v in value.get_params(deep=False).items()}
            return {"learner": class_name, "settings": parameters}
        case Mapping():
            return {"pairs": [[convert(key), convert(item)] for key, item in value.items()]}
        case tuple():
            return {"tuple": list(map(convert, value))}
        case np.random.RandomState():
            return None  # its state has advanced since the fit
        case Tree() | datetime.date() | np.datetime64():
            return str(value)
        case datetime.timedelta() | np.timedelta64():
            return pd.Timedelta(value).total_seconds()
        case Decimal():
            return float(value)
    is_sequence = isinstance(value, list | set | range) or np.ndim(value) == 1
    return list(map(convert, value)) if is_sequence else value


def _parameter_from_document(value: Any, find_class: ClassLookup) -> Any:
    def convert(item: Any) -> Any:
        return _parameter_from_document(item, find_class)

    match value:
        case list():
            return list(map(convert, value))
        case {"pairs": _}:
            pairs = convert(get_list(value, "pairs", list))
            require(all(len(pair) == 2 and _is_dict_key(pair[0]) for pair in pairs), "'pairs'")
            return dict(pairs)
        case {"tuple": _}:
            return tuple(convert(get_value(value, "tuple", list)))
        case dict():
            return _construct_estimator(value, find_class)
    return value


def _is_dict_key(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_dict_key, value))
    return isinstance(value, str | int | float | None)


def _construct_estimator(document: Document, find_class: ClassLookup) -> Any:
    class_name = get_value(document, "learner", str)
    require(estimator_class := find_class(class_name), f"estimator class {class_name!r}")
    parameters = get_value(document, "settings", dict)
    unknown_names = parameters.keys() - estimator_class().get_params(deep=False).keys()
    require(not unknown_names, f"parameters {sorted(unknown_names)} of {class_name}")
    return estimator_class(
        **{name: _parameter_from_document(value, find_class) for name, value in parameters.items()}
    )
