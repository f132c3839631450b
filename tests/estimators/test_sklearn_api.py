"""The scikit-learn contract of every tabular estimator."""

import dataclasses
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks
from support.helpers import load_credit, make_table

import onetrunk
from onetrunk.estimators.registry import LEARNERS, create_estimator, get_learner_tags


def create_small_estimator(name, is_regression):
    estimator = create_estimator(name, is_regression=is_regression, random_state=0)
    if name == "scorecard":  # scikit-learn checks that a weight acts like that many copies
        return estimator.set_params(weights_are_counts=True)
    has_fixed_count = estimator.get_params().get("n_estimators")
    return estimator.set_params(n_estimators=8) if has_fixed_count else estimator


TABULAR_LEARNERS = [name for name in LEARNERS if not get_learner_tags(name).is_time_series]
CLASSIFIERS = [create_small_estimator(name, False) for name in TABULAR_LEARNERS]
ESTIMATORS = CLASSIFIERS + [
    create_small_estimator(name, True)
    for name in TABULAR_LEARNERS
    if get_learner_tags(name).supports_regression
]


def parametrize_estimators(estimators):
    return pytest.mark.parametrize("estimator", estimators, ids=lambda e: type(e).__name__)


def make_training_data(estimator):
    X, y = make_table(missing_fraction=0.1)
    return X, y if is_classifier(estimator) else y.cat.codes * 0.5


def get_expected_failures(estimator):
    failures = {}
    if hasattr(estimator, "draw_samples") or hasattr(estimator, "subsample"):
        reason = "resampling draws a row of weight 2 with the probability of one row, not of two"
        failures["check_sample_weight_equivalence_on_dense_data"] = reason
    if hasattr(estimator, "predict_interval"):
        reason = "decision_function gives the raw score, which a scorecard's lines add up to"
        failures["check_regressors_no_decision_function"] = reason
    return failures


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=get_expected_failures)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@parametrize_estimators(CLASSIFIERS)
def test_classifier_works_in_pipeline_and_grid_search(estimator):
    X, y = load_credit()
    pipeline = make_pipeline(FunctionTransformer(), estimator)
    assert cross_val_score(pipeline, X, y, cv=2, scoring="roc_auc").min() > 0.55
    name, sizes = (
        ("max_lines", [1, 20]) if hasattr(estimator, "max_lines") else ("max_depth", [0, 3])
    )
    if hasattr(estimator, "init"):  # trees without a split, and no scorecard, predict a constant
        estimator = clone(estimator).set_params(init="constant")
        name, sizes = "min_samples_leaf", [1000, 5]
    search = GridSearchCV(estimator, {name: sizes}, cv=2, scoring="roc_auc").fit(X, y)
    assert search.best_params_ == {name: sizes[1]}


@parametrize_estimators(ESTIMATORS)
def test_saved_and_pickled_estimators_equal_original(estimator, tmp_path):
    X, y = make_training_data(estimator)
    original = clone(estimator).fit(X, y)
    original.save(tmp_path / "model")
    for copy in onetrunk.load(tmp_path / "model"), pickle.loads(pickle.dumps(original)):
        pd.testing.assert_frame_equal(
            copy.predict_frame(X), original.predict_frame(X), check_exact=True
        )
        np.testing.assert_array_equal(copy.feature_importances_, original.feature_importances_)
        np.testing.assert_equal(copy.measures(), original.measures())
        assert copy.export_text() == original.export_text()
        assert copy.get_params() == original.get_params()


@parametrize_estimators(ESTIMATORS)
def test_fit_assigns_only_model(estimator):
    fitted = clone(estimator).fit(*make_training_data(estimator))
    assert vars(fitted).keys() - vars(estimator).keys() == {"model_"}


@parametrize_estimators(ESTIMATORS)
def test_fitted_attributes_raise_before_fit(estimator):
    names = [name for name in dir(type(estimator)) if name.endswith("_") and name[0] != "_"]
    assert {"model_", "n_features_in_"} <= set(names)
    for name in names:
        with pytest.raises(NotFittedError, match="not fitted yet"):
            getattr(estimator, name)


def test_failed_fit_keeps_previous_model():
    X, y = make_table()
    estimator = onetrunk.BaggedTreesClassifier(n_estimators=2, oob_score=True).fit(X, y)
    model = estimator.model_
    with pytest.raises(onetrunk.DataError, match="oob_score"):
        estimator.fit(X, y, samples=np.ones((2, len(y))))
    assert estimator.model_ is model


@parametrize_estimators(ESTIMATORS)
def test_defaults_are_independent_of_base_class_order(estimator):
    for cls in type(estimator).__mro__:
        inherited_fields = {}
        for base in filter(dataclasses.is_dataclass, cls.__bases__):
            for field in dataclasses.fields(base):
                assert inherited_fields.setdefault(field.name, field) is field


@pytest.mark.parametrize("name", LEARNERS)
def test_learner_tags_match_estimator_tags(name):
    tags, estimator_tags = get_learner_tags(name), get_tags(create_estimator(name))
    assert tags.supports_multi_target == estimator_tags.target_tags.multi_output
    assert tags.is_time_series == estimator_tags.input_tags.three_d_array


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("c46", {}, "no learner is called 'c46'"),
        ("c45", {"is_regression": True}, "'c45' does not support regression"),
        ("c45", {"depth": 3}, "C45Classifier has no parameter 'depth'"),
    ],
)
def test_create_estimator_rejects_invalid_arguments(name, arguments, message):
    with pytest.raises(onetrunk.ParameterError, match=message):
        create_estimator(name, **arguments)


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas, pd.DataFrame.to_numpy])
def test_all_table_types_give_same_model(convert):
    X, y = load_credit()
    is_missing = np.random.default_rng(0).random(X.shape) < 0.1
    X = X.mask(is_missing).assign(is_large_credit=X["credit_amount"] > 4000)
    expected = onetrunk.C45Classifier().fit(X, y).predict_proba(X)
    table = convert(X)
    actual = onetrunk.C45Classifier().fit(table, y).predict_proba(table)
    np.testing.assert_array_equal(actual, expected)


def test_columns_are_matched_by_name():
    X, y = load_credit()
    model = onetrunk.C45Classifier().fit(X, y)
    np.testing.assert_array_equal(model.predict(X.iloc[:, ::-1].assign(extra=1)), model.predict(X))
    with pytest.raises(onetrunk.DataError, match="'age'"):
        model.predict(X.drop(columns="age"))


def test_feature_names_require_string_column_labels():
    X, y = make_table(categorical_count=0)
    estimator = onetrunk.C45Classifier()
    assert estimator.fit(X, y).feature_names_in_.tolist() == ["n0", "n1", "n2"]
    for table in X.to_numpy(), X.set_axis([0, 1, 2], axis=1):
        assert not hasattr(estimator.fit(table, y), "feature_names_in_")
