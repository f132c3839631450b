"""The inputs of an ONNX graph: their encoding in the graph, and their values for a table."""

from typing import Any

import numpy as np

from onetrunk.data.category_keys import list_spellings
from onetrunk.data.encoding_rule import MISSING_CODE
from onetrunk.data.schema import Column
from onetrunk.estimators.base import TabularEstimator
from onetrunk.exceptions import ParameterError
from onetrunk.export.ir import get_exportable_model
from onetrunk.export.onnx.graph import ML_DOMAIN, GraphBuilder


def make_onnx_feed(model: TabularEstimator, X: Any) -> dict[str, np.ndarray]:
    """Convert a table to the inputs of the graph that `to_onnx` exports.

    Parameters
    ----------
    model : estimator
        A fitted onetrunk estimator for tabular data.
    X : DataFrame or array-like of shape (n_samples, n_features)
        The rows to score, in any form that `predict` accepts.

    Returns
    -------
    dict of str to ndarray
        A vector for each input of the graph, as `onnxruntime.InferenceSession.run` takes them.

    Examples
    --------
    >>> import pandas as pd
    >>> from onetrunk import C45Classifier, make_onnx_feed
    >>> X = pd.DataFrame({"age": [20, 45] * 6, "owner": ["No"] * 6 + ["Yes"] * 6})
    >>> model = C45Classifier().fit(X, ["low"] * 6 + ["high"] * 6)
    >>> make_onnx_feed(model, pd.DataFrame({"age": [42], "owner": [True]}))
    {'age': array([42.]), 'owner': array(['Yes'], dtype=object)}
    """
    feed, columns = {}, get_exportable_model(model).schema.columns
    for column, values in zip(columns, model.encode(X).T, strict=True):
        if column.has_categories:
            codes = np.nan_to_num(values, nan=column.code_count).astype(np.intp)
            feed[column.name] = np.array([*column.labels, ""], object)[codes]
        else:
            feed[column.name] = np.array(values)
    return feed


def add_encoded_column(graph: GraphBuilder, column: Column) -> str:
    """Return the input vector of `column`, encoded as in `X_encoded`."""
    if not column.has_categories:
        vector = column.name
        for value in column.rule.missing_values:
            vector = graph("Where", graph("Equal", vector, value), np.nan, vector)
        return vector
    if "" in column.codes:
        raise ParameterError(
            f"column {column.name!r} has the empty string as a category, but in ONNX that is a "
            "missing value: rename the category and refit, or export to SQL or Python"
        )
    missing_index = column.code_count
    indices_by_text = {
        text: missing_index if code == MISSING_CODE else code
        for text, _, code in list_spellings(column.codes, column.rule.key_tables)
    }
    indices_by_text |= {label: code for code, label in enumerate([*column.labels, ""])}
    indices = graph(
        "LabelEncoder",
        column.name,
        domain=ML_DOMAIN,
        keys_strings=[*indices_by_text],
        values_int64s=[*indices_by_text.values()],
        default_int64=len(column.categories),  # "other" if the column has it, or else missing
    )
    return graph("GatherElements", [*range(column.code_count), np.nan], indices)
