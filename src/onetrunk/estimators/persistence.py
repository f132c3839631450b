"""Save a fitted estimator with its parameters to a model file, and load it."""

import os
from typing import Any

from onetrunk.estimators.registry import find_estimator_class
from onetrunk.exceptions import ParameterError
from onetrunk.model.serialization.archive import read_document, write_document
from onetrunk.model.serialization.document import Document, InvalidDocumentError
from onetrunk.model.serialization.parameters import (
    join_estimator_document,
    split_estimator_document,
)
from onetrunk.utils.param_validation import validate_parameters


def estimator_to_document(estimator: Any) -> Document:
    """Return the document of a fitted estimator: its class, parameters and state."""
    return join_estimator_document(
        estimator, find_estimator_class, lambda: estimator._to_document()
    )


def estimator_from_document(document: Document) -> Any:
    """Return the fitted estimator in `document`."""
    estimator, state = split_estimator_document(document, find_estimator_class)
    try:
        validate_parameters(estimator)
        estimator._from_document(state)
    except ParameterError as error:
        raise InvalidDocumentError(str(error)) from error
    return estimator


def save_estimator(estimator: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator to `path`. Invalid parameters are an error, as in `load`."""
    validate_parameters(estimator)
    write_document(path, estimator_to_document(estimator))


def load(path: str | os.PathLike[str]) -> Any:
    """Load an estimator from a model file of this release or an earlier one.

    A model file contains no code, and its content is validated before use.

    Parameters
    ----------
    path : str or path-like
        A file that an estimator's `save` method or `onetrunk train` wrote.

    Returns
    -------
    estimator : estimator
        The fitted estimator, with the class and the parameters that it was saved with.

    Raises
    ------
    ModelFileError
        If the file is unreadable, is not a model file, is damaged, or has a newer format version.

    Examples
    --------
    >>> import tempfile
    >>> import onetrunk
    >>> X = onetrunk.read_table("examples/credit.csv")
    >>> y = X.pop("class")
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     onetrunk.C45Classifier(max_depth=2).fit(X, y).save(f"{directory}/credit.onetrunk")
    ...     onetrunk.load(f"{directory}/credit.onetrunk")
    C45Classifier(max_depth=2)
    """
    return read_document(path, estimator_from_document)
