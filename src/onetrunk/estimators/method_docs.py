"""The documentation of the arguments that the methods of tabular estimators share."""

import inspect
from collections.abc import Callable
from typing import Any

from onetrunk.utils.docstrings import format_entry, insert_section

# Argument name -> type and description.
_ARGUMENT_DOCS = {
    "X": (
        "table of shape (n_samples, n_features)",
        """A pandas, polars or pyarrow table, or a 2-D array. Any value may be missing. After the
        fit, columns match by name if both tables have names, and an unseen category counts as a
        missing value.""",
    ),
    "X_encoded": ("ndarray of shape (n_samples, n_features)", "The result of `encode`."),
    "y": (
        "array-like of shape (n_samples,) or (n_samples, n_targets)",
        """The target values; 2-D for a multi-target estimator. Rows without any target value are
        ignored.""",
    ),
    "sample_weight": (
        "array-like of shape (n_samples,)",
        """Non-negative row weights. In a fit, a weight acts like that many copies of the row, so
        weights with a mean below 1 are scaled up to a mean of 1.""",
    ),
    "samples": (
        "array-like of shape (n_resamples, n_samples)",
        "The multiplicity of each row in each resample. By default the resamples are drawn.",
    ),
    "validation": (
        "tuple (X, y)",
        """The rows to prune on, in place of a holdout of `validation_fraction`. It requires
        `pruning` to be "reduced_error", "min_error" or "best_pruned".""",
    ),
    "top": ("int", "The number of columns to report for each row, from 1 to 1000."),
    "label": (
        "class label or dict",
        """The class to explain. The default is the predicted class of each row, or `classes_[1]`
        for a scorecard or trunk boosting with two classes. For several targets, a dict of classes
        by target name.""",
    ),
    "method": (
        '{"shap", "path"} or None',
        """"shap" gives exact Shapley values, for every model but a rule list. "path" attributes
        each step down a tree to the split's column, for every model but a scorecard and trunk
        boosting. None selects "path" if the model has it.""",
    ),
    "below_trunk": ("bool", "Whether to exclude the contributions of the trunk's own splits."),
    "base_trees": (
        "int or None",
        "The number of base trees to append, or None for all. It applies only to ensembles.",
    ),
}


def document_arguments[F: Callable[..., Any]](method: F) -> F:
    """Insert a Parameters section for the arguments of `method` into its docstring."""
    entries = []
    for name, argument in list(inspect.signature(method).parameters.items())[1:]:
        type_text, description = _ARGUMENT_DOCS[name]
        if argument.default is not argument.empty:
            type_text += f", default={argument.default!r}"
        entries.append(format_entry(name, type_text, description))
    if method.__doc__:
        method.__doc__ = insert_section(method.__doc__, "Parameters", entries)
    return method
