"""Shapley values as the `Explanation` object that the plots of the shap package read."""

from typing import Any

import numpy as np
import pandas as pd

from onetrunk.data.encoding import Tabular, as_tabular, get_column_names
from onetrunk.data.schema import Schema, format_category
from onetrunk.estimators.base import TabularEstimator, get_fitted_model
from onetrunk.exceptions import ParameterError
from onetrunk.explain.explainers import create_explainer
from onetrunk.model.fitted_model import FittedModel
from onetrunk.utils.optional_imports import import_optional
from onetrunk.utils.typing import Array


def to_shap_explanation(model: TabularEstimator, X: Any) -> Any:
    """Compute exact Shapley values, as an object for the plots of the shap package.

    It requires the `shap` extra.

    Parameters
    ----------
    model : estimator
        A fitted estimator for tables, other than a rule list.
    X : table of shape (n_samples, n_features)
        The rows to explain.

    Returns
    -------
    shap.Explanation
        The values of `contributions(X, method="shap")`, of shape (n_samples, n_features). With two
        classes, they are those of `classes_[1]`. More classes or several targets add a last axis,
        named by `output_names`. `data` has the encoded rows, and `display_data` has text for
        categories and dates.

    Examples
    --------
    >>> import onetrunk
    >>> X = onetrunk.read_table("examples/credit.csv")
    >>> y = X.pop("class")
    >>> model = onetrunk.C45Classifier().fit(X, y)
    >>> onetrunk.to_shap_explanation(model, X).shape
    (1000, 20)
    """
    fitted = get_fitted_model(model, "explained by Shapley values")
    if fitted.rules:
        raise ParameterError(
            f"a {type(model).__name__} has no Shapley values: use contributions(method='path')"
        )
    shap, table = import_optional("shap", "shap", "shap"), as_tabular(X)
    X_encoded, outputs = model.encode(table), _select_outputs(fitted)
    explainer = create_explainer(fitted, X_encoded, model.workers, prefer_shap=True)
    rows = np.arange(len(X_encoded))
    values = np.empty((*X_encoded.shape, len(outputs)))
    for index, output in enumerate(outputs):
        output_indices = np.full((len(rows), 1), output)
        values[:, :, index] = explainer.compute_contributions(rows, output_indices)[:, 0]
    base_values = np.tile(explainer.base_values[list(outputs)], (len(rows), 1))
    is_single_output = len(outputs) == 1
    return shap.Explanation(
        values[:, :, 0] if is_single_output else values,
        base_values[:, 0] if is_single_output else base_values,
        data=X_encoded.copy(),
        display_data=_make_display_values(table, X_encoded, fitted.schema),
        feature_names=fitted.schema.names,
        output_names=None if is_single_output else list(outputs.values()),
    )


def _select_outputs(model: FittedModel) -> dict[int, str]:
    """Return the name of each output to explain, by its index in `Schema.output_slices`."""
    schema, outputs = model.schema, {}
    for index, target in enumerate(schema.targets):
        offset = schema.output_slices[index].start
        if not target.has_categories:
            outputs[offset] = target.name
            continue
        codes = model.class_decoders[index].class_indices.tolist()
        prefix = f"{target.name} = " if len(schema.targets) > 1 else ""
        for code in codes[1:] if len(codes) == 2 else codes:
            outputs[offset + code] = prefix + target.format_value(code)
    return outputs


def _make_display_values(table: Tabular, X_encoded: Array, schema: Schema) -> Array:
    """Return the numbers of `X_encoded`, with text for categories and dates.

    Categories come from `table`, because the schema lacks the rare and the unused ones.
    """
    values, frame = X_encoded.astype(object), pd.DataFrame(table, copy=False)
    if isinstance(table, pd.DataFrame) and schema.has_names:
        frame = frame.set_axis(get_column_names(table), axis=1)[schema.names]
    for index, column in enumerate(schema.columns):
        if column.kind == "numeric":
            continue
        codes, unique_values = pd.factorize(
            frame.iloc[:, index] if column.has_categories else X_encoded[:, index]
        )
        format_value = format_category if column.has_categories else column.format_value
        # Matplotlib parses the text between two unescaped dollar signs as a formula.
        texts = [format_value(value).replace("$", r"\$") for value in unique_values.tolist()]
        values[:, index] = np.array([*texts, "missing"], object)[codes]
    return values
