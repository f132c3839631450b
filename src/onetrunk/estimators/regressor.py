"""The base class of the regressors for tables, with one target or several."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from onetrunk.data.sample_weights import validate_sample_weight
from onetrunk.data.targets import encode_numeric_targets
from onetrunk.estimators.base import TabularEstimator, copy_row_index
from onetrunk.estimators.method_docs import document_arguments
from onetrunk.utils.typing import Array


class BaseRegressor(RegressorMixin, TabularEstimator):
    """Predicts numbers from the scores of any `FittedModel`."""

    @document_arguments
    def predict(self, X: Any) -> Array:
        """Predict the target values of each row.

        Returns
        -------
        y_pred : ndarray of shape (n_samples,) or (n_samples, n_targets)
            1-D for a single target.
        """
        y_pred = self._compute_scores(X)
        return y_pred if self.n_outputs_ > 1 else y_pred[:, 0]

    @document_arguments
    def predict_frame(self, X: Any) -> pd.DataFrame:
        """Predict the target values of each row, as a frame.

        Returns
        -------
        predictions : DataFrame
            The column `prediction`, or `prediction_<target>` for each of several targets, with the
            index of `X` if it has one.
        """
        return copy_row_index(X, self.tabulate_scores(self._compute_scores(X)))

    def tabulate_scores(self, scores: Array) -> pd.DataFrame:
        """Convert scores that are already computed to the result of `predict_frame`.

        Parameters
        ----------
        scores : ndarray of shape (n_samples, n_scores)
            The `scores` of an explainer from `create_explainer`.

        Returns
        -------
        predictions : DataFrame
            The columns of `predict_frame`, with a default index.
        """
        names = [f"prediction{suffix}" for suffix in self.model_.schema.suffixes]
        return pd.DataFrame(scores, columns=names)

    @document_arguments
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute the coefficient of determination of the predictions for `X`.

        Returns
        -------
        r2 : float
            The mean R² of the targets, each on the rows where it is not missing.
        """
        y_pred = self._compute_scores(X)
        y_true = encode_numeric_targets(self._match_targets(y, len(y_pred)))
        weights = validate_sample_weight(sample_weight, len(y_true))
        target_scores = [
            r2_score(y_true[rows, index], y_pred[rows, index], sample_weight=weights[rows])
            for index, rows in enumerate(~np.isnan(y_true.T))
            if rows.any()
        ]
        return float(np.mean(target_scores))
