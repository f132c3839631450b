"""The base class of the classifiers for tables, with one target or several."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from onetrunk.data.encoding import encode_column
from onetrunk.data.sample_weights import validate_sample_weight
from onetrunk.estimators.base import TabularEstimator, copy_row_index, create_model_property
from onetrunk.estimators.method_docs import document_arguments
from onetrunk.model.class_labels import ClassDecoder, make_prediction_frame
from onetrunk.utils.typing import Array


def _unwrap_single(arrays: list[Array]) -> Any:
    """Return the array of a single target, or else the list, as scikit-learn does."""
    return arrays if len(arrays) > 1 else arrays[0]


class BaseClassifier(ClassifierMixin, TabularEstimator):
    """Predicts classes and probabilities from the scores of any `FittedModel`."""

    decision_ = create_model_property(
        "decision_rule",
        """DecisionRule: Converts scores to classes; `decision_.cutoff` is the cutoff in effect.
        Only estimators with a `cutoff` parameter have it.""",
    )

    @property
    def classes_(self) -> Any:
        """ndarray of shape (n_classes,): The sorted labels; for several targets, a list of them."""
        return _unwrap_single([decoder.classes for decoder in self.model_.class_decoders])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = self._supports_multi_target
        return tags

    def _split_scores(self, scores: Array) -> list[tuple[ClassDecoder, Array]]:
        """Return the decoder and the scores of each target."""
        model = self.model_
        pairs = zip(model.class_decoders, model.schema.output_slices, strict=True)
        return [(decoder, scores[:, output_slice]) for decoder, output_slice in pairs]

    @document_arguments
    def predict_proba(self, X: Any) -> Any:
        """Predict the class probabilities of each row.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            In the order of `classes_`. For several targets, a list of such arrays.
        """
        pairs = self._split_scores(self._compute_scores(X))
        return _unwrap_single(
            [decoder.compute_probabilities(scores, out=scores) for decoder, scores in pairs]
        )

    @document_arguments
    def predict(self, X: Any) -> Array:
        """Predict the class of each row.

        Returns
        -------
        y_pred : ndarray of shape (n_samples,) or (n_samples, n_targets)
            The most probable class, and the first declared class on a tie, unless a cutoff or
            restored priors move the decision boundary.
        """
        pairs = self._split_scores(self._compute_scores(X))
        labels = [decoder.select_labels(scores) for decoder, scores in pairs]
        if len({array.dtype for array in labels}) > 1:
            labels = [array.astype(object) for array in labels]
        return np.column_stack(labels) if len(labels) > 1 else labels[0]

    @document_arguments
    def predict_frame(self, X: Any) -> pd.DataFrame:
        """Predict the class and the class probabilities of each row.

        Returns
        -------
        predictions : DataFrame
            The columns `prediction` and `p_<class>`, with the index of `X` if it has one. For
            several targets, `prediction_<target>` and `p_<target>_<class>`.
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
        frames = []
        pairs = self._split_scores(scores)
        for (decoder, scores), suffix in zip(pairs, self.model_.schema.suffixes, strict=True):
            labels = decoder.select_labels(scores)
            probabilities = decoder.compute_probabilities(scores)
            frames.append(
                make_prediction_frame(labels, probabilities, decoder.classes, None, suffix)
            )
        return pd.concat(frames, axis=1)

    @document_arguments
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute the accuracy of the predictions for `X`.

        Returns
        -------
        accuracy : float
            The weighted fraction of the values of `y` that are predicted correctly. Multi-target
            estimators ignore missing values of `y`; the others require every value.
        """
        if not self._supports_multi_target:
            return super().score(X, y, sample_weight)
        pairs = self._split_scores(self._compute_scores(X))
        y_true = self._match_targets(y, len(pairs[0][1]))
        weights = validate_sample_weight(sample_weight, len(y_true))
        correct_weight = sum(
            weights
            @ (encode_column(target, series) == decoder.decision_rule.select_classes(scores))
            for target, (_, series), (decoder, scores) in zip(
                self.model_.schema.targets, y_true.items(), pairs, strict=True
            )
        )
        return float(correct_weight / (weights @ y_true.notna().to_numpy()).sum())
