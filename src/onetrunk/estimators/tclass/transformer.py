"""The scikit-learn transformer from time series to TClass's features."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import TransformerMixin

from onetrunk.estimators.tclass.base import PUBLISHED_TRIAL_COUNT, TRIAL_COUNT, BaseTClassEstimator
from onetrunk.exceptions import ModelFileError
from onetrunk.utils.param_validation import parameter, with_parameters
from onetrunk.utils.typing import Array


@with_parameters
class TClassTransformer(TransformerMixin, BaseTClassEstimator):
    """Convert time series to a table of global features and event-region features.

    For each channel and kind of event, `fit` selects centroids among the training events. Each
    centroid's region is one feature: the maximum of ln(d2 / d1) over the series' events in that
    region, where d1 and d2 are an event's distances to its two nearest centroids, or 0 if it has
    no such event. The selection uses `y`, so fit the transformer inside cross-validation.

    Attributes
    ----------
    n_channels_in_ : int
        Number of channels seen during `fit`.

    See Also
    --------
    TClassClassifier : Fits classifiers on these features and combines their votes.

    Examples
    --------
    >>> from onetrunk import TClassTransformer, make_cylinder_bell_funnel
    >>> X, y = make_cylinder_bell_funnel(10, random_state=0)
    >>> transformer = TClassTransformer(events="local maximum", global_columns="mean")
    >>> len(transformer.fit_transform(X, y))
    30
    >>> transformer.get_feature_names_out()[:3].tolist()
    ['mean of x', 'local maximum 1 of x', 'local maximum 2 of x']
    """

    n_trials: int = parameter(
        PUBLISHED_TRIAL_COUNT,
        TRIAL_COUNT,
        doc="Number of random sets of centroids to evaluate for each channel and kind of event.",
    )

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Select the regions.

        Parameters
        ----------
        X : array-like or list of array-like
            The series, in any format that `TClassClassifier.fit` accepts.
        y : array-like of shape (n_series,)
            Class labels. Series with a missing label are ignored.
        sample_weight : array-like of shape (n_series,), default=None
            Weight of each series. Series with a weight of 0 are ignored.

        Returns
        -------
        self : TClassTransformer
            The fitted transformer.
        """
        builder = self._make_segmentation_builder(X, y, sample_weight)
        self.segmentation_ = builder.build_segmentation(self.n_trials, self._create_rng())
        self._region_descriptions = [
            feature.format_condition(feature.select_events(builder.extraction).compute_bounds())
            for feature in self.segmentation_.region_features.values()
        ]
        self._set_input_attributes(builder.extractor, builder.classes.column.name)
        return self

    def transform(self, X: Any) -> Array:
        """Compute the features of series.

        Parameters
        ----------
        X : array-like or list of array-like
            The series, in any format that `fit` accepts.

        Returns
        -------
        features : ndarray of shape (n_series, n_features_out)
            The global features, then one feature for each region.
        """
        extraction = self.extract_events(X)
        return self.segmentation_.transform(extraction)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the names of the output features.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Ignored; present for compatibility with scikit-learn.

        Returns
        -------
        names : ndarray of str
            Names such as "mean of x" and "local maximum 2 of x".
        """
        self.check_fitted()
        return np.array(self.segmentation_.feature_names, object)

    def describe(self) -> pd.Series:
        """Describe each region by the parameter ranges of the training events in it.

        Returns
        -------
        descriptions : pandas.Series of str
            One sentence for each region, indexed by feature name.
        """
        names = self.get_feature_names_out()[len(self.segmentation_.global_indices) :]
        return pd.Series(self._region_descriptions, names, dtype=str)

    def _to_document(self) -> dict[str, Any]:
        raise ModelFileError("a model file cannot store a TClassTransformer: use pickle")
